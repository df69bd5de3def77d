"""Read results: as data frames, tables and the leaderboard. No torch is imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from osr_bench.core import progress
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.report.latex_names import LatexNames
from osr_bench.report.options import Options
from osr_bench.report.tables import formats
from osr_bench.report.tables.comparison import differences
from osr_bench.results import backbone_groups, row_filter
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.grouping import RunGroup, group_runs

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

Names = str | Sequence[str]
Renaming = Mapping[str, str] | Names


def run_groups_in(results: str | Path, dataset: Names, unknown: Names) -> list[RunGroup]:
    """Read a results folder into run groups, and warn if none fits the data and unknown sets."""
    stored = ResultsFolder(Path(results)).require()
    run_groups = group_runs(stored, split_names(dataset), split_names(unknown))
    if not run_groups:
        warning = "No run here has such an unknown set."
        datasets = (record.spec.dataset for record in stored.records)
        if held_out := {data.name for data in datasets if data.holdout_of}:
            warning += f" For those on held-out classes, add --dataset {min(held_out)}."
        progress.warn(warning)
    return run_groups


def pick_and_rename(
    run_groups: Sequence[RunGroup],
    options: Options,
    method: Names,
    name: Renaming,
    latex_name: Renaming = (),
) -> tuple[list[RunGroup], Options]:
    """Return the groups with only the rows of `--method`, and the options with the user's names."""
    wanted = [method] if isinstance(method, str) else method
    further: set[str] = set()
    if options.by_backbone:
        run_groups = backbone_groups.with_score_names(run_groups)
    narrowed = row_filter.rows(run_groups, wanted)
    if options.by_backbone:
        further = backbone_groups.all_names(narrowed)
    names, latex_names = (
        row_filter.display_names([*run_groups, *narrowed], renaming, further)
        for renaming in (name, latex_name)
    )
    return narrowed, replace(options, names=names, latex_names=LatexNames(latex_names))


def split_names(names: Names | None) -> list[str]:
    """Return the names in a text or in a list of texts, each of which may hold commas."""
    if isinstance(names, str):
        names = [names]
    return [name.strip() for text in names or () for name in text.split(",") if name.strip()]


def load_results(
    results: str | Path = DEFAULT_RESULTS, *, accept: Rate = None, unknown_share: Rate = None
) -> pd.DataFrame:
    """Read all the records in a folder and its subfolders.

    Args:
        results: The folder of records.
        accept: The share of known samples that the calibrated decision accepts, if not 0.95.
        unknown_share: Weight the unknowns as this share of all samples.

    Returns:
        A row for each run, unknown set and decision, with a column for each metric. Failed runs
        and unknown sets without data have rows too, with a `reason` and no figures.
    """
    from osr_bench.report.tables.frames import frame

    return frame(ResultsFolder(Path(results)).require(), accept, unknown_share)


def table(
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    method: Names = (),
    metric: Names | None = None,
    decision: str | None = None,
    accept: Rate = None,
    confidence: Rate = None,
    unknown_share: Rate = None,
    published: bool = False,
    select: str | None = None,
    details: bool = False,
    side_by_side: bool = False,
    by_backbone: bool = False,
    mean: bool = False,
    second: bool = False,
    significance: bool = False,
    percent: bool | None = None,
    digits: int | None = None,
    name: Renaming = (),
    latex_name: Renaming = (),
    format: str = "markdown",
    terminal: Console | None = None,
) -> str:
    """Make the tables that `osr-bench table` prints: methods by unknown sets, over seeds.

    Args:
        results: The folder of records.
        dataset: Only these data sets, as a list or with commas between them.
        unknown: Only these unknown sets, in this order.
        method: Only these methods or rows, in this order.
        metric: Metrics that `osr-bench table --help` lists, to stand side by side. The default is
            macro_f1, or what is usual for a benchmark.
        decision: "native" for each method's own rule, or "calibrated" or "conformal" for a common
            rule. The default is native, or calibrated if `accept` is given.
        accept: The share of known samples that a threshold accepts. The default is 0.95.
        confidence: The probability with which a threshold must accept that share.
        unknown_share: Weight the unknowns as this share of all samples.
        published: Add the figures that papers report. They are marked, and never ranked.
        select: Add the best point of each parameter grid, by "holdout", "outliers" or "oracle".
        details: Add each row's floor, and its recall of known and of unknown samples.
        side_by_side: Put all data sets in one table.
        by_backbone: Show post-hoc methods against backbones, on the mean over the unknown sets.
        mean: Add the mean over a data set's default unknown sets, or over those in `unknown`.
        second: Mark the second best too.
        significance: Mark what a test shows to be behind the best, and what could not be tested.
        percent: Show percentages. By default only the benchmarks that use them do.
        digits: How many decimals a figure has.
        name: Names to show for methods, unknown sets, data sets and metrics, by our names.
        latex_name: Such names as LaTeX code, which the LaTeX format prints unescaped.
        format: "markdown", "latex", "csv", "json", or "rich" for a terminal.
        terminal: The console whose width and colours the rich format uses.

    Returns:
        The text.
    """
    options = Options(
        tuple(split_names(metric)),
        OperatingPoint.of(decision, accept, unknown_share, confidence),
        published=published,
        select=select,
        details=details,
        side_by_side=side_by_side,
        by_backbone=by_backbone,
        mean=mean,
        second=second,
        significance=significance,
        percent=percent,
        digits=digits,
    ).checked()
    run_groups = run_groups_in(results, dataset, unknown)
    run_groups, options = pick_and_rename(run_groups, options, method, name, latex_name)
    return formats.render(run_groups, options, format, terminal)


def compare(
    a: str,
    b: str,
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    metric: Names | None = None,
    decision: str | None = None,
    accept: Rate = None,
    confidence: Rate = None,
    unknown_share: Rate = None,
    name: Renaming = (),
) -> pd.DataFrame:
    """Subtract one method's figures from another's, and test the difference.

    The test is over the seeds. On one network, it is a paired bootstrap of the test samples.

    Args:
        a: A method, as the table names it.
        b: The method to subtract.
        results: The folder of records.
        dataset: Only these data sets, as a list or with commas between them.
        unknown: Only these unknown sets, in this order.
        metric: As for `table`.
        decision: As for `table`.
        accept: As for `table`.
        confidence: As for `table`.
        unknown_share: As for `table`.
        name: As for `table`. `a` and `b` may be such names.

    Returns:
        A row for each unknown set, with the mean difference, its 95% interval and a verdict.
        `covers` is "seeds" or "test samples", and `reason` says why a pair was not tested.
    """
    import pandas as pd

    point = OperatingPoint.of(decision, accept, unknown_share, confidence)
    options = Options(tuple(split_names(metric)), point).checked()
    run_groups, options = pick_and_rename(
        run_groups_in(results, dataset, unknown), options, (), name
    )
    return pd.DataFrame(differences(run_groups, a, b, options))


def leaderboard(
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    dataset: Names = (),
    unknown: Names = (),
    images: bool = False,
) -> Path:
    """Write the leaderboard, as a static site and in Markdown.

    Records are verified against their predictions, and left out with a warning if they fail.
    Records that have no predictions are marked as unchecked.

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

    folder = ResultsFolder(Path(results))
    return site.write(folder, Path(out), split_names(dataset), split_names(unknown), images=images)


def verify(*paths: str | Path) -> dict[Path, list[str]]:
    """Compute records again from their per-sample predictions.

    Args:
        *paths: Records, or folders of them. The default is `results/local`.

    Returns:
        The faults of each record. A record that holds has none.
    """
    from osr_bench.results.verification import faults

    record_paths: list[Path] = []
    for path in map(Path, paths or [DEFAULT_RESULTS]):
        files = ResultsFolder(path).record_files() if path.is_dir() else [path]
        if not files or not path.exists():
            raise UsageError(f"There are no records at {path}.")
        record_paths += files
    return {path: faults(path) for path in record_paths}
