"""Rewrite the generated blocks of the README and the docs: `make docs`."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

import osr_bench
from benchmarks.measure import Figure
from osr_bench.api.reports import run_groups_in
from osr_bench.authoring.describe import parameters
from osr_bench.core import registry
from osr_bench.evaluation.definitions import METRICS
from osr_bench.report import site
from osr_bench.report.escaping import markdown
from osr_bench.report.tables import audit, formats, theory
from osr_bench.results import record
from osr_bench.results.folder import ResultsFolder
from tools import folds, scores, verdict

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "results/reference/leaderboard.md",
]
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = tabulate(list(rows), header, "github", disable_numparse=True)
    return re.sub(r"-{4,}", "---", re.sub(r" +", " ", lines))


def _read(name: str) -> Any:
    return json.loads((ROOT / name).read_text(encoding="utf-8"))


def _scores(*settings: str) -> str:
    options = dict(setting.split("=") for setting in settings)
    folders = [ROOT / "results" / name for name in options.pop("folder", "reference").split(",")]
    return _grid(*scores.grid(folders, **options))


def _verdict(name: str) -> str:
    return _grid(*getattr(verdict, name)())


def _folds(folder: str, decision: str, shown: str, method: str, first: str = "") -> str:
    count = int(first) if first else None
    return _grid(*folds.grid(folder, decision, shown.split(","), method, count))


def _birds() -> str:
    runs = osr_bench.load_results(ROOT / "results/pretrained")
    runs = runs.query("decision == 'native' and method == 'softmax'")
    rows = []
    for path, sets in runs.groupby("path"):
        recipe = record.read(Path(str(path))).spec.recipe
        use = "from a probe" if recipe.probe_first else "from a new head"
        use = "frozen" if recipe.frozen else f"fine-tuned {use}"
        figures = (f"{value:.3f}" for value in (sets.accuracy.iloc[0], *sets.auroc))
        rows.append((f"`{recipe.network}`", use, str(recipe.input_size), *figures))
    rows.sort(key=lambda row: row[3], reverse=True)
    return _grid(("Backbone", "Use", "Pixels", "Accuracy", "AUROC, easy", "AUROC, hard"), rows)


def _rates() -> str:
    def means(**point: Any) -> dict[str, Any]:
        text = osr_bench.table(ROOT / "results/main/cifar10", format="json", mean=True, **point)
        return {cell["method"]: cell for cell in json.loads(text) if cell["unknown"] == "mean"}

    rates = 0.8, 0.9, 0.95, 0.99
    native, others = means(), [means(accept=rate) for rate in rates]
    rows = (
        (
            f"`{name}`",
            *(
                f"{v:.3f}"
                for v in (own["mean"], own["accepted"], *(o[name]["mean"] for o in others))
            ),
            str(own["n"]),
        )
        for name, own in native.items()
    )
    return _grid(
        ("Method", "native", "which accepts", *(f"at {r:.0%}" for r in rates), "seeds"), rows
    )


def _leaderboard() -> str:
    return site.markdown(run_groups_in(ROOT / "results/reference", (), ()))


def _metrics() -> str:
    rows = ((f"`{name}`", metric.meaning) for name, metric in METRICS.items())
    return _grid(("`--metric`", "Meaning"), rows)


def _methods() -> str:
    parts = []
    for name in registry.methods.names():
        cls = registry.methods.load(name).cls
        if cls.__module__.startswith("osr_bench_methods"):
            parts += [f"## {name}", inspect.getdoc(cls) or ""]
            rows = [(f"`{field}`", *map(markdown, rest)) for field, *rest in parameters(cls.Params)]
            parts += [_grid(("Parameter", "Default", "Meaning"), rows)] if rows else []
    return "\n\n".join(parts)


def _records(folder: str) -> list[record.Record]:
    return ResultsFolder(ROOT / "results" / folder).load().records


def _trials() -> str:
    found: dict[tuple[str, ...], dict[str, str]] = {}
    for one in (one for one in _records("trials") if "held-out" in one.cells):
        recipe, accuracy = one.spec.recipe, f"{one.curve[-1].accuracy:.3f}"
        pooling = "mean" if recipe.average else "maximum"
        row = pooling, str(recipe.embedding or recipe.widths[-1]), f"{recipe.weight_decay:g}"
        auroc = one.cells["held-out"].metrics["auroc"]
        found.setdefault((*row, accuracy), {})[one.spec.method] = f"{auroc:.3f}"
    methods = "mls", "knn", "mahalanobis"
    header = "Pooling", "Embedding", "Weight decay", "Validation accuracy"
    rows = ((*row, *(found[row][name] for name in methods)) for row in sorted(found))
    return _grid((*header, *(f"AUROC, `{name}`" for name in methods)), rows)


def _strong() -> str:
    rows = []
    trained = (one for one in _records("strong") if one.spec.recipe.epochs)
    for one in (one for one in trained if one.spec.method == "mls"):
        epochs = f"{one.spec.recipe.epochs}" + " (shortened)" * ("epochs" in one.request.recipe)
        accuracy = next(iter(one.cells.values())).metrics["accuracy"]
        minutes = f"{one.seconds['training'] / 60:.0f}"
        machine = one.trained_on["precision"], str(one.trained_on["threads"])
        rows.append((f"`{one.spec.dataset.name}`", epochs, *machine, minutes, f"{accuracy:.3f}"))
    header = "Data set", "Epochs", "Precision", "Cores", "Minutes of training", "Test accuracy"
    return _grid(header, sorted(rows))


def _speed_in_float32(*suites: str) -> str:
    return _speed(*suites, figures_of="cpu-float32")


def _speed(*suites: str, figures_of: str = "cpu") -> str:
    measured = _read(f"benchmarks/figures/{figures_of}.json")
    figures = (Figure(**figure) for suite in suites for figure in measured[suite]["figures"])
    rows = ((one.work, one.against, one.shown(), one.detail) for one in figures)
    text = "Measured on {name} with {threads} threads and {precision}, with torch {torch}."
    machines = dict.fromkeys(text.format(**measured[suite]["machine"]) for suite in suites)
    grid = _grid(("Work", "Against", "Median (range)", "In absolute terms"), rows)
    return "\n\n".join([grid, *machines])


def _tutorial() -> str:
    table = osr_bench.table(ROOT / "results/tutorial", format="rich")
    return textwrap.indent(table, "    ")


def _theory() -> str:
    return formats.markdown(theory.as_table(_read("docs/theory/theory.json")))


def _audit(name: str) -> str:
    found = [audit.Finding(**one) for one in _read(f"results/audit/{name}.json")]
    return formats.markdown(audit.as_table(name, found))


def filled(text: str) -> str:
    def block(match: re.Match[str]) -> str:
        name, *arguments = match[2].split()
        content = globals()[f"_{name}"](*arguments)
        return "\n".join([match[1], content.strip("\n"), "", match[3]])

    return _BLOCK.sub(block, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
