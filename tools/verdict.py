"""The tables that compare the methods across backbones and data sets."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from itertools import product
from statistics import mean

from scipy.stats import spearmanr

from osr_bench.evaluation.operating import CALIBRATED, NATIVE, OperatingPoint
from osr_bench.report import published
from tools import trials
from tools.trials import Trial

Grid = tuple[list[str], list[list[str]]]
Figures = Mapping[str, Mapping[str, float]]  # by column, then by method

RANKED = {
    "`fast`, near": trials.FAST_NEAR,
    "`strong`, near": trials.STRONG_NEAR,
    "`fast`, far": trials.FAST_FAR,
    "`strong`, far": trials.STRONG_FAR,
    "MNIST, far": trials.MNIST,
    "birds, ResNet-18": trials.BIRDS_RESNET,
    "birds, DINOv2": trials.BIRDS_DINO,
}
AROUND_TAILS = (
    "aosr-tails",
    "aosr-tails (combine=sum)",
    "aosr-tails (scores=all)",
    "aosr-tails (scores=all, combine=sum)",
    "knn",
    "mls",
)


def _grid(columns: Figures, names: Iterable[str], unranked: Container[str] = ()) -> Grid:
    """Return a table in which the best figure of each column is bold, unless it is `unranked`."""
    rows = [
        [f"`{name}`", *(f"{own[name]:.3f}" if name in own else "" for own in columns.values())]
        for name in names
    ]
    for at, title in enumerate(columns, 1):
        if title in unranked:
            continue
        best = max(row[at] for row in rows)
        for row in rows:
            row[at] = f"**{best}**" if row[at] == best else row[at]
    return ["Method", *columns], rows


def ranking() -> Grid:
    """Sorted by the mean of the first column and the third, which every method has."""
    columns = {title: trial.figures("macro_f1") for title, trial in RANKED.items()}
    near, far = columns["`fast`, near"], columns["`fast`, far"]
    return _grid(columns, sorted(near, key=lambda name: -near[name] - far[name]))


def openood() -> Grid:
    columns = {
        **{name: replace(trials.RESNET20, sets=(name,)) for name in ("cifar100", "tin")},
        "near": trials.RESNET20,
        "near, `strong`": trials.STRONG_OPENOOD,
    }
    figures = {title: trial.figures("auroc") for title, trial in columns.items()}
    near = {name: value for name, value in figures["near"].items() if "(" not in name}
    return _grid(figures, sorted(near, key=near.__getitem__, reverse=True))


def _published(group: str) -> dict[str, float]:
    (sheet,) = trials.sheets_of("openood", "openood-cifar10")
    quotes = published.quotes(sheet, "auroc", NATIVE)
    return {quote.ours: quote.values[group] for quote in quotes if "ResNet18" in quote.method}


def agreement() -> Grid:
    """Spearman's ρ of the AUROCs, over the post-hoc methods that both sides have."""
    near = {
        "`fast`": trials.FAST_NEAR,
        "`strong`": trials.STRONG_OPENOOD,
        "ResNet-20": trials.RESNET20,
        "birds, ResNet-18": trials.BIRDS_RESNET,
        "birds, DINOv2": trials.BIRDS_DINO,
    }
    groups = {"near": near, "far": {"`fast`": trials.FAST_FAR, "`strong`": trials.STRONG_FAR}}
    post_hoc = {name for name in trials.RESNET20.figures("auroc") if "(" not in name}

    def rho(a: Mapping[str, float], b: Mapping[str, float]) -> str:
        shared = sorted(post_hoc & a.keys() & b.keys())
        value = spearmanr([a[name] for name in shared], [b[name] for name in shared]).statistic
        return f"{value:.2f} ({len(shared)})"

    rows = []
    for group, members in groups.items():
        own = {title: trial.figures("auroc") for title, trial in members.items()}
        others = own["`fast`"], own["`strong`"], _published(group)
        rows += [
            [group, title, *("" if other is one else rho(one, other) for other in others)]
            for title, one in own.items()
        ]
    return ["Unknowns", "Backbone", "`fast`", "`strong`", "OpenOOD's, published"], rows


def main_job() -> Grid:
    """Each figure is the mean over three seeds, and over the paper's sets that have results."""
    trial = Trial("main", "cifar10", trials.PAPER_SETS)
    columns = {
        "F1, own rule": trial.figures("macro_f1", NATIVE),
        "which accepts": trial.figures("known_recall", NATIVE),
        "F1 at 90%": trial.figures("macro_f1", OperatingPoint.of("calibrated", 0.9)),
        "F1 at 95%": trial.figures("macro_f1", CALIBRATED),
        "AUROC": trial.figures("auroc"),
        "accuracy": trial.figures("accuracy"),
    }
    return _grid(columns, ("aosr", "openmax", "mls"), unranked=("which accepts", "accuracy"))


def tails_in_view() -> Grid:
    columns = {
        "F1, own rule": trials.STRONG_FAR.figures("macro_f1", NATIVE),
        "which accepts": trials.STRONG_FAR.figures("known_recall", NATIVE),
        "F1 at 95%": trials.STRONG_FAR.figures("macro_f1", CALIBRATED),
        "accuracy": trials.STRONG_FAR.figures("accuracy"),
        "AUROC, OpenOOD's near sets": trials.STRONG_OPENOOD.figures("auroc"),
    }
    return _grid(columns, AROUND_TAILS, unranked=("which accepts", "accuracy"))


def tails_unseen() -> Grid:
    splits = "cifar10-split", "tinyimagenet-split"
    chosen = {
        "`tin`, `strong`": replace(trials.STRONG_OPENOOD, sets=("tin",)),
        "`tin`, ResNet-20": replace(trials.RESNET20, sets=("tin",)),
        "`mnist-split`": Trial("reference,splits", "mnist-split"),
        **{f"`{name}`": Trial("splits", name) for name in splits},
        "birds, ResNet-18": trials.BIRDS_RESNET,
        "birds, DINOv2": trials.BIRDS_DINO,
    }
    return _grid({title: trial.figures("auroc") for title, trial in chosen.items()}, AROUND_TAILS)


def cgdl() -> Grid:
    """A row for each change to the shortened run, and last the published figures."""
    rows = []
    for sheet, ending in product(trials.sheets_of("cgdl", "cifar10"), ("", "-unstandardised")):
        names = [name + ending for name in trials.PAPER_SETS]
        sets = [column for name in names for column in sheet.measured if column.name == name]
        for row in sheet.rows:
            f1, auroc, accuracy = (
                [value for one in sets for value in row.by_seed(one, metric, NATIVE).values()]
                for metric in ("macro_f1", "auroc", "accuracy")
            )
            change = trials.name_of(row).removeprefix("cgdl").strip(" ()")
            change = "--preset strong" if row.spec.preset == "strong" else change
            change = f"…{ending}" if ending else change
            if f1:
                figures = (f"{value:.3f}" for value in (*f1, mean(auroc), accuracy[0]))
                rows.append([f"`{change}`" if change else "none", *figures])
    rows.sort(key=lambda row: (row[0] != "none", row[0]))
    (quote,) = (q for q in published.quotes(sheet, "macro_f1", NATIVE) if q.ours == "cgdl")
    rows.append(["*published*", *(f"*{quote.values[n]:.3f}*" for n in trials.PAPER_SETS), "", ""])
    return ["Change", *trials.PAPER_SETS, "mean AUROC", "accuracy"], rows
