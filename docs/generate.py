"""Rewrite the generated blocks of the README and the docs: `make docs`."""

import inspect
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tabulate import tabulate

import osr_bench
from benchmarks.measure import Figure
from osr_bench import registry
from osr_bench.evaluation.definitions import METRICS
from osr_bench.plugins.describe import parameters
from osr_bench.report.escaping import markdown
from osr_bench.runs.matrix import PAPER_METHODS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = tabulate(list(rows), header, "github", disable_numparse=True)
    return re.sub(r"-{4,}", "---", re.sub(r" +", " ", lines))


def _table(folder: str, *settings: str) -> str:
    options = {name: value or True for name, _, value in (s.partition("=") for s in settings)}
    return str(osr_bench.table(ROOT / "results" / folder, **options))


def _metrics() -> str:
    rows = ((f"`{name}`", metric.meaning) for name, metric in METRICS.items())
    return _grid(("`--metric`", "Meaning"), rows)


def _methods() -> str:
    parts = []
    for name in PAPER_METHODS:
        cls = registry.methods.load(name).cls
        rows = ((f"`{field}`", *map(markdown, rest)) for field, *rest in parameters(cls.Params))
        parts += [
            f"## {name}",
            inspect.getdoc(cls) or "",
            _grid(("Parameter", "Default", "Meaning"), rows),
        ]
    return "\n\n".join(parts)


def _speed(device: str) -> str:
    report = json.loads(
        (ROOT / "benchmarks/figures" / f"{device}.json").read_text(encoding="utf-8")
    )
    rows = (Figure(**figure).row() for suite in report["suites"].values() for figure in suite)
    machine = "Measured on {name}, {threads} threads, in {precision}, with torch {torch}."
    grid = _grid(("Work", "Against", "Median (range)", "Target", "In absolute terms"), rows)
    return f"{machine.format(**report['machine'])}\n\n{grid}"


def filled(text: str) -> str:
    def block(match: re.Match[str]) -> str:
        name, *arguments = match[2].split()
        content = globals()[f"_{name}"](*arguments)
        return f"{match[1]}\n{content.strip()}\n\n{match[3]}"

    return _BLOCK.sub(block, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
