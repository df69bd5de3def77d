"""Make the tables that compare the methods across backbones and data sets."""

from collections.abc import Iterable, Mapping

from scipy.stats import spearmanr

from osr_bench.evaluation.operating import NATIVE
from osr_bench.report import published
from tools import committed_results as committed
from tools import markdown

ByMethod = Mapping[str, float]
BASELINES = "mls", "softmax"


def paper_sets(count: str) -> str:
    """Return the mean macro-F1 on the paper's CIFAR-10 sets, for each network's `count` leaders."""
    subsets = {
        "`fast`": committed.FAST_FAR,
        "`strong`": committed.STRONG_FAR,
        "DenseNet": committed.DENSENET_FAR,
    }
    columns = {title: subset.means("macro_f1") for title, subset in subsets.items()}
    shown = (_leaders_and_baselines(figures, int(count)) for figures in columns.values())
    methods = {method for listed in shown for method in listed}

    def best_figure(method: str) -> float:
        return max(figures.get(method, 0) for figures in columns.values())

    return _by_method(columns, sorted(methods, key=best_figure, reverse=True))


def openood(count: str) -> str:
    """Return the near AUROC of the baselines, and of the `count` methods that lead on ResNet-20."""
    columns = {
        "ResNet-20": committed.RESNET20_OPENOOD.means("auroc"),
        "`strong`": committed.STRONG_OPENOOD.means("auroc"),
    }
    return _by_method(columns, _leaders_and_baselines(columns["ResNet-20"], int(count)))


def aosr_tails() -> str:
    """Return the figures of `aosr-tails`, its variants and its two scores on a `strong` network."""
    columns = {
        "Macro-F1 at 95%, the paper's sets": committed.STRONG_FAR.means("macro_f1"),
        "AUROC, OpenOOD's near sets": committed.STRONG_OPENOOD.means("auroc"),
    }
    variants = "aosr-tails", "aosr-tails (combine=sum)", "aosr-tails (scores=all)"
    return _by_method(columns, (*variants, "knn", "mls"))


def agreement() -> str:
    """Return Spearman's ρ between each backbone's ranking on near unknowns and two others."""
    subsets = {
        "`fast`": committed.FAST_NEAR,
        "`strong`": committed.STRONG_OPENOOD,
        "ResNet-20": committed.RESNET20_OPENOOD,
        "DenseNet": committed.DENSENET_NEAR,
        "birds, ResNet-18": committed.BIRDS_RESNET18,
        "birds, DINOv2": committed.BIRDS_DINOV2,
    }
    aurocs = {title: subset.means("auroc") for title, subset in subsets.items()}
    post_hoc = aurocs["ResNet-20"].keys()  # no other kind of method runs on a checkpoint

    def correlation(first: ByMethod, second: ByMethod) -> str:
        if first is second:
            return ""
        methods = sorted(post_hoc & first.keys() & second.keys())
        test = spearmanr([first[name] for name in methods], [second[name] for name in methods])
        return f"{test.statistic:.2f} ({len(methods)})"

    references = {"`fast`": aurocs["`fast`"], "*OpenOOD's, published*": _published_near_aurocs()}
    rows = (
        [title, *(correlation(by_method, reference) for reference in references.values())]
        for title, by_method in aurocs.items()
    )
    return markdown.table(["Backbone", *references], rows)


def birds() -> str:
    """Return the figures of `softmax` for each use of a pretrained network on the birds."""
    rows = []
    for record in committed.records_in("pretrained"):
        if record.spec.method != "softmax" or record.spec.recipe.is_zero_shot:
            continue
        recipe = record.spec.recipe
        use = "frozen" if recipe.frozen else "fine-tuned"
        easy, hard = (record.cells[name].metrics for name in ("easy", "hard"))
        figures = map(markdown.figure, (easy["accuracy"], easy["auroc"], hard["auroc"]))
        rows.append((f"`{recipe.network}`", use, str(recipe.input_size), *figures))
    header = "Backbone", "Use", "Pixels", "Accuracy", "AUROC, easy", "AUROC, hard"
    rows.sort(key=lambda row: row[header.index("Accuracy")], reverse=True)
    return markdown.table(header, rows)


def zero_shot() -> str:
    """Return the figures of each method that ran zero-shot on the birds."""
    rows = []
    for record in committed.records_in("pretrained"):
        if record.spec.recipe.is_zero_shot:
            easy, hard = (record.cells[name].metrics for name in ("easy", "hard"))
            figures = map(markdown.figure, (easy["accuracy"], easy["auroc"], hard["auroc"]))
            rows.append((f"`{record.spec.method}`", *figures))
    rows.sort(key=lambda row: row[2:], reverse=True)
    return markdown.table(("Method", "Accuracy", "AUROC, easy", "AUROC, hard"), rows)


def _leaders_and_baselines(figures: ByMethod, count: int) -> list[str]:
    ranked = sorted(figures, key=lambda method: figures[method], reverse=True)
    return [method for place, method in enumerate(ranked) if place < count or method in BASELINES]


def _by_method(columns: Mapping[str, ByMethod], methods: Iterable[str]) -> str:
    """Return a row for each method. Bold marks a column's best figure among all its methods."""
    rows = []
    for method in methods:
        row = [f"`{method}`"]
        for figures in columns.values():
            if method in figures:
                row.append(markdown.figure(figures[method], best=max(figures.values())))
            else:
                row.append("")
        rows.append(row)
    return markdown.table(["Method", *columns], rows)


def _published_near_aurocs() -> ByMethod:
    (group,) = committed.groups_in("openood", "openood-cifar10")
    quotes = published.quotes(group, "auroc", NATIVE)
    return {quote.our_name: quote.values["near"] for quote in quotes if "ResNet18" in quote.method}
