"""Read results: as data frames, tables, figures and the leaderboard. No torch is imported."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import DECISIONS
from osr_bench.files import publish
from osr_bench.report import formats
from osr_bench.report.comparison import differences
from osr_bench.report.sheets import Sheet, sheets
from osr_bench.report.tables import Options
from osr_bench.runs import record as records
from osr_bench.runs.results import ResultsFolder
from osr_bench.settings import DEFAULT_RESULTS

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

Names = str | Sequence[str]


def sheets_in(results: str | Path, dataset: Names, unknown: Names) -> list[Sheet]:
    def split(names: Names) -> list[str]:
        given = [names] if isinstance(names, str) else names
        return [name.strip() for text in given for name in text.split(",") if name.strip()]

    return sheets(ResultsFolder(Path(results)).require(), split(dataset), split(unknown))


def load_results(results: str | Path = DEFAULT_RESULTS) -> pd.DataFrame:
    """A row per run, unknown set and decision, with a column per metric.

    Failed runs and unknown sets without data have rows too, with a `reason` and no figures.
    """
    from osr_bench.report.frames import frame

    return frame(ResultsFolder(Path(results)).require())


def table(
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    metric: str = "macro_f1",
    decision: str = "native",
    published: bool = False,
    select: str | None = None,
    details: bool = False,
    format: str = "markdown",
    terminal: Console | None = None,
) -> str:
    """The text that `osr-bench table` prints."""
    options = Options(metric, decision, published, select, details).checked()
    return formats.render(sheets_in(results, dataset, unknown), options, format, terminal)


def compare(
    a: str,
    b: str,
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    metric: str = "macro_f1",
    decision: str = "native",
) -> pd.DataFrame:
    """`a` minus `b`, paired by seed, with a 95% interval and a verdict for each unknown set."""
    import pandas as pd

    options = Options(metric, decision).checked()
    return pd.DataFrame(differences(sheets_in(results, dataset, unknown), a, b, options))


def leaderboard(
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    images: bool = False,
) -> Path:
    """Write the static site, and return its front page. `images` copies test images into it."""
    from osr_bench.report import site

    paths = ResultsFolder(Path(results)).require().paths
    return site.write(paths, sheets_in(results, dataset, unknown), Path(out), images=images)


def plot(
    run: str | Path,
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    format: str = "pdf",
    decision: str = "native",
) -> list[Path]:
    """Write a run's figures into the folder `out`, and return their paths."""
    from osr_bench.report import figures
    from osr_bench.runs import predictions

    format = choose("format", format, ("pdf", "png", "svg"))
    decision = choose("decision", decision, DECISIONS)
    path = ResultsFolder(Path(results)).find(str(run))
    record = records.read(path)
    if isinstance(record, records.Failure) or not record.cells:
        raise UsageError(f"{path} holds no results to draw.")
    drawn = figures.draw(record, predictions.load(record, path), format, decision)
    files = {Path(out) / f"{path.stem}-{name}.{format}": content for name, content in drawn.items()}
    for file, content in files.items():
        publish(file, content)
    return list(files)


def verify(*paths: str | Path) -> dict[Path, list[str]]:
    """Recompute records, or folders of them. Returns each one's faults: none if it holds."""
    from osr_bench.runs.verification import problems

    found: list[Path] = []
    for path in map(Path, paths or [DEFAULT_RESULTS]):
        files = ResultsFolder(path).record_files() if path.is_dir() else [path]
        if not files or not path.exists():
            raise UsageError(f"There are no records at {path}.")
        found += files
    return {path: problems(path) for path in found}
