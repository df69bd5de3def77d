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
from osr_bench.report.tables import USUAL, Options
from osr_bench.results.folder import ResultsFolder
from osr_bench.settings import DEFAULT_RESULTS

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

Names = str | Sequence[str]


def sheets_in(results: str | Path, dataset: Names, unknown: Names) -> list[Sheet]:
    return sheets(ResultsFolder(Path(results)).require(), _split(dataset), _split(unknown))


def _split(names: Names) -> list[str]:
    given = [names] if isinstance(names, str) else names
    return [name.strip() for text in given for name in text.split(",") if name.strip()]


def load_results(results: str | Path = DEFAULT_RESULTS) -> pd.DataFrame:
    """Read all the records in a folder and its subfolders.

    Args:
        results: The folder of records.

    Returns:
        A row for each run, unknown set and decision, with a column for each metric. Failed runs
        and unknown sets without data have rows too, with a `reason` and no figures.
    """
    from osr_bench.report.frames import frame

    return frame(ResultsFolder(Path(results)).require())


def table(
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    metric: str | None = None,
    decision: str = "native",
    published: bool = False,
    select: str | None = None,
    details: bool = False,
    format: str = "markdown",
    terminal: Console | None = None,
) -> str:
    """Make the tables that `osr-bench table` prints: methods by unknown sets, over seeds.

    Args:
        results: The folder of records.
        dataset: Only these data sets, as a list or with commas between them.
        unknown: Only these unknown sets, in this order.
        metric: One of those that `osr-bench table --help` lists. By default it is macro_f1, or
            what is usual for a benchmark.
        decision: "native" for each method's own rule, or "calibrated" for the common one.
        published: Add the figures that papers report. They are marked, and never ranked.
        select: Add the best point of each parameter grid, by "holdout", "outliers" or "oracle".
        details: Add the recall of known and of unknown samples.
        format: "markdown", "latex", "csv", "json", or "rich" for a terminal.
        terminal: The console whose width and colours the rich format uses.

    Returns:
        The text.
    """
    options = Options(metric or USUAL, decision, published, select, details).checked()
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
    """Subtract one method's figures from another's, seed by seed.

    Args:
        a: A method, as the table names it.
        b: The method to subtract.
        results: The folder of records.
        dataset: Only these data sets, as a list or with commas between them.
        unknown: Only these unknown sets, in this order.
        metric: One of those that `osr-bench table --help` lists.
        decision: "native" for each method's own rule, or "calibrated" for the common one.

    Returns:
        A row for each unknown set, with the mean difference, its 95% interval and a verdict.
    """
    import pandas as pd

    options = Options(metric or "macro_f1", decision).checked()
    return pd.DataFrame(differences(sheets_in(results, dataset, unknown), a, b, options))


def leaderboard(
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    images: bool = False,
) -> Path:
    """Write the leaderboard, as a static site and in Markdown.

    Records are verified against their predictions, and left out with a warning if they fail. Those
    that have no predictions are marked as unchecked.

    Args:
        out: A new or empty folder, or an earlier leaderboard.
        results: The folder of records.
        dataset: Only these data sets, as a list or with commas between them.
        unknown: Only these unknown sets, in this order.
        images: Copy the most confidently accepted unknown images into the site.

    Returns:
        The path of the front page.
    """
    from osr_bench.report import site
    from osr_bench.results.verification import faults_where_checkable

    sound = ResultsFolder(Path(results)).require(faults_where_checkable)
    found = sheets(sound, _split(dataset), _split(unknown))
    return site.write(found, Path(out), refused=len(sound.refused), images=images)


def plot(
    run: str | Path,
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    format: str = "pdf",
    decision: str = "native",
    training: bool = False,
) -> list[Path]:
    """Draw a run's scores, curves and confusion matrices.

    Args:
        run: DATASET/METHOD/SEED, a record's path, or the start of its key.
        out: The folder to write them to.
        results: The folder of records.
        format: "pdf", "png" or "svg".
        decision: The rule of the confusion matrices: "native" or "calibrated".
        training: Also draw the loss and the validation accuracy by epoch, as the command does.

    Returns:
        The paths of the figures.
    """
    from osr_bench.report import figures
    from osr_bench.results import predictions

    format = choose("format", format, ("pdf", "png", "svg"))
    decision = choose("decision", decision, DECISIONS)
    files: dict[Path, bytes] = {}
    for stored in ResultsFolder(Path(results)).find(str(run)):
        record, path = stored.content, stored.path
        if record.cells:
            saved = predictions.load(record, path)
            drawn = figures.draw(record, saved, format, decision, training=training)
            files |= {Path(out) / f"{path.stem}-{n}.{format}": data for n, data in drawn.items()}
    if not files:
        raise UsageError(f"{run} holds no results to draw.")
    for file, content in files.items():
        publish(file, content)
    return list(files)


def verify(*paths: str | Path) -> dict[Path, list[str]]:
    """Compute records again from their per-sample predictions.

    Args:
        *paths: Records, or folders of them. The default is `results/local`.

    Returns:
        The faults of each record. A record that holds has none.
    """
    from osr_bench.results.verification import faults

    found: list[Path] = []
    for path in map(Path, paths or [DEFAULT_RESULTS]):
        files = ResultsFolder(path).record_files() if path.is_dir() else [path]
        if not files or not path.exists():
            raise UsageError(f"There are no records at {path}.")
        found += files
    return {path: faults(path) for path in found}
