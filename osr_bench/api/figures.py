"""Show what per-sample predictions hold beyond a table: curves, openness and single classes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from osr_bench.api.reports import Names, Renaming, pick_and_rename, run_groups_in, split_names
from osr_bench.core import progress
from osr_bench.core.files import publish, slug
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.report.figures import overlays, parameters
from osr_bench.report.options import Options
from osr_bench.report.tables import classes, notes
from osr_bench.report.tables import openness as openness_table
from osr_bench.results import class_outcomes, measuring, predictions
from osr_bench.results.class_outcomes import ClassOutcomes
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.grouping import RunGroup, group_runs
from osr_bench.results.labels import run_label
from osr_bench.results.openness_sweeps import OpennessSweep, sweeps
from osr_bench.results.pooling import Column, Row
from osr_bench.results.record import Record
from osr_bench.results.runs import File, Results

if TYPE_CHECKING:
    import pandas as pd


def plot(
    run: str | Path | Sequence[str | Path] | None = None,
    out: str | Path = "figures",
    results: str | Path = DEFAULT_RESULTS,
    *,
    format: str = "pdf",
    decision: str | None = None,
    accept: Rate = None,
    unknown_share: Rate = None,
    dataset: Names = (),
    unknown: Names = (),
    method: Names = (),
    name: Renaming = (),
    training: bool = False,
    against: str | None = None,
    metric: Names = (),
) -> list[Path]:
    """Draw one run's figures, overlay several methods' curves, or draw a grid's results.

    Args:
        run: DATASET/METHOD/SEED, a record's path, or the start of its key. Several runs are
            overlaid. With None, all methods are overlaid, each as the mean over its seeds.
        out: The folder to write the figures to.
        results: The folder of records.
        format: "pdf", "png" or "svg".
        decision: The decision that the figures mark, as for `table`.
        accept: As for `table`.
        unknown_share: As for `table`.
        dataset: Overlay only on these data sets.
        unknown: Overlay only on these unknown sets.
        method: Overlay only these methods, in this order.
        name: As for `table`.
        training: For one run, also draw the loss and the validation accuracy by epoch, as the
            command does.
        against: Draw a metric against this setting of a grid, such as "knn.k", and no curves.
        metric: The metrics to draw against the setting. The default is that of `table`.

    Returns:
        The paths of the figures.
    """
    from osr_bench.report.figures import drawing

    format = choose("format", format, drawing.FORMATS)
    point = OperatingPoint.of(decision, accept, unknown_share)
    options = Options(tuple(split_names(metric)), point, mean=True).checked()
    if options.metrics and not against:
        raise UsageError("--metric needs --against, which names the setting on the other axis.")
    folder = ResultsFolder(Path(results))
    runs = [run] if isinstance(run, str | Path) else list(run or ())
    files = [file for reference in runs for file in folder.find(str(reference))]
    if len(runs) == 1 and not (dataset or unknown or method or name or against):
        figures = _figures_of_run(files, format, options.point, training)
    else:
        if runs:
            stored = Results.of(((file.path, file.content) for file in files), [])
        else:
            stored = folder.require()
        datasets = split_names(dataset) or [file.content.spec.dataset.name for file in files]
        run_groups = group_runs(stored, datasets, split_names(unknown))
        run_groups, options = pick_and_rename(run_groups, options, method, name)
        if against:
            figures = _grid_figures(run_groups, against, options, format)
        else:
            figures = _overlaid_figures(run_groups, options, format)
    if not figures:
        raise UsageError("There is nothing to draw: curves need per-sample predictions.")
    contents = {Path(out) / f"{stem}.{format}": content for stem, content in figures.items()}
    for path, content in contents.items():
        publish(path, content)
    return list(contents)


def _figures_of_run(
    files: Sequence[File[Record]], format: str, point: OperatingPoint, training: bool
) -> dict[str, bytes]:
    """Draw one run's figures, and return their contents by the stems of their files."""
    from osr_bench.report.figures import drawing

    figures = {}
    for file in files:
        record = file.content
        if not record.cells:
            continue
        saved = predictions.load(record, file.path)
        _warn_of_run(record, point, len(saved.validation.score))
        drawn = drawing.draw_run(record, saved, format, point, training=training)
        for name, content in drawn.items():
            figures[f"{file.path.stem}-{name}"] = content
    return figures


def _warn_of_run(record: Record, point: OperatingPoint, validation_count: int) -> None:
    for defect in record.defects:
        progress.warn(f"Do not report this run: {defect}.")
    point = point.for_method(own_rule=record.own_rule)
    if reason := measuring.no_threshold(record, point, validation_count):
        progress.warn(f"No decision is drawn. {measuring.as_sentence(reason)}")
    measuring.warn_of(measuring.doubts(record, point, validation_count))


def _overlaid_figures(
    run_groups: Sequence[RunGroup], options: Options, format: str
) -> dict[str, bytes]:
    """Overlay each group's methods, and return the figures' contents by their files' stems."""
    from osr_bench.report.figures import drawing

    _check_legible(run_groups)
    figures: dict[str, bytes] = {}
    for run_group in run_groups:
        for column, kind, chart in overlays.overlay_charts(run_group, options):
            figures[_new_stem(figures, run_group, column, kind)] = drawing.draw([chart], format)
        _warn_of_rows(run_group.rows, options)
    return figures


def _grid_figures(
    run_groups: Sequence[RunGroup], against: str, options: Options, format: str
) -> dict[str, bytes]:
    """Draw metrics against a setting, and return the figures' contents by their files' stems."""
    from osr_bench.report.figures import drawing

    method, setting = parameters.setting_named(run_groups, against)
    figures: dict[str, bytes] = {}
    for run_group in run_groups:
        if lines := parameters.lines(run_group, method, setting, options):
            _check_trace_count(run_group, len(lines), "lines")
            for column, metric, chart in parameters.charts(run_group, lines, setting, options):
                stem = _new_stem(figures, run_group, column, f"{metric}-by-{slug(setting)}")
                figures[stem] = drawing.draw([chart], format)
            _warn_of_rows([row for line in lines for row in line.rows.values()], options)
    if not figures:
        raise UsageError(
            f"There is nothing to draw: no method has this metric at two values of {setting}."
        )
    return figures


def _new_stem(taken: Collection[str], run_group: RunGroup, column: Column, kind: str) -> str:
    stem = f"{slug(run_group.title.replace(' preset', ''))}-{slug(column.title)}-{kind}"
    return f"{stem}-{len(taken)}" if stem in taken else stem


def _warn_of_rows(rows: Sequence[Row], options: Options) -> None:
    for note in (*notes.of_defects(rows, options), *notes.of_doubts(rows, options)):
        progress.warn(note)


def _check_legible(run_groups: Sequence[RunGroup]) -> None:
    for run_group in run_groups:
        _check_trace_count(run_group, len(run_group.rows), "rows")


def _check_trace_count(run_group: RunGroup, count: int, kind: str) -> None:
    """Refuse a group that has more rows or lines than a figure can tell apart."""
    from osr_bench.report.figures.drawing import MAX_TRACES

    if count > MAX_TRACES:
        raise UsageError(
            f"{run_group.title} has {count} {kind}, and a figure can tell {MAX_TRACES} apart. "
            "Choose some with --method."
        )


def openness(
    results: str | Path = DEFAULT_RESULTS,
    *,
    out: str | Path | None = None,
    dataset: Names = (),
    unknown: Names = (),
    method: Names = (),
    decision: str | None = None,
    accept: Rate = None,
    unknown_share: Rate = None,
    name: Renaming = (),
) -> pd.DataFrame:
    """Measure macro-F1 against the number of unknown classes, with no new run.

    Args:
        results: The folder of records.
        out: The file of the figure, ending in .pdf, .png or .svg. With None there is no figure.
        dataset: As for `table`.
        unknown: As for `table`. Sets that do not name several classes are left out.
        method: As for `table`.
        decision: As for `table`.
        accept: As for `table`.
        unknown_share: Hold the unknowns at this share of all samples. By default their share grows
            with the number of their classes.
        name: As for `table`.

    Returns:
        A row for each unknown set, method and number of classes, with the mean over seeds.
    """
    import pandas as pd

    options = Options(point=OperatingPoint.of(decision, accept, unknown_share))
    run_groups = run_groups_in(results, dataset, unknown)
    run_groups, options = pick_and_rename(run_groups, options, method, name)
    entries: list[dict[str, object]] = []
    for sweep in sweep_openness(run_groups, options, Path(out) if out else None):
        entries += openness_table.entries(sweep, options)
    return pd.DataFrame(entries)


def sweep_openness(
    run_groups: Sequence[RunGroup], options: Options, out: Path | None
) -> list[OpennessSweep]:
    """Return the openness sweeps. If `out` is given, draw a panel for each sweep in that file."""
    all_sweeps = sweeps(run_groups, options.point)
    if out:
        from osr_bench.report.figures import drawing

        format = out.suffix.lower().removeprefix(".")
        if format not in drawing.FORMATS:
            raise UsageError(f"The figure's name must end in .pdf, .png or .svg, unlike {out}.")
        _check_legible([sweep.run_group for sweep in all_sweeps])
        charts = [openness_table.as_chart(sweep, options) for sweep in all_sweeps]
        publish(out, drawing.draw(charts, format))
    return all_sweeps


def per_class(
    run: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    unknown: Names = (),
    decision: str | None = None,
    accept: Rate = None,
) -> pd.DataFrame:
    """Count which classes a run takes for which known ones.

    Args:
        run: DATASET/METHOD/SEED, a record's path, or the start of its key.
        results: The folder of records.
        unknown: Only these unknown sets.
        decision: As for `table`.
        accept: As for `table`.

    Returns:
        A row for each `unknown` set, `class` and the known class that it is `taken_for`, with the
        `count` and its `share` of the class. Known samples have None as their set, and rejected
        samples are taken for None.
    """
    import pandas as pd

    _, sets = outcomes_by_class(run, results, unknown, OperatingPoint.of(decision, accept))
    return pd.DataFrame([entry for outcomes in sets for entry in classes.entries(outcomes)])


def outcomes_by_class(
    run: str | Path, results: str | Path, unknown: Names, point: OperatingPoint
) -> tuple[str, list[ClassOutcomes]]:
    """Return a title for a run's tables, and the outcomes of its unknown and known sets."""
    by_set: dict[str | None, ClassOutcomes] = {}
    files = ResultsFolder(Path(results)).find(str(run))
    for file in reversed(files):  # the newest record comes last, and replaces the others' results
        record = file.content
        saved = predictions.load(record, file.path)
        for outcomes in class_outcomes.of_run(record, saved, point):
            by_set[outcomes.name] = outcomes
    _warn_of_run(record, point, len(saved.validation.score))
    offered = [name for name in by_set if name is not None]
    names = [choose("unknown set", name, offered) for name in split_names(unknown)] or offered
    rule = point.for_method(own_rule=record.own_rule).rule
    title = f"{run_label(record.spec, record.request)}, {rule}"
    return title, [by_set[name] for name in (*names, None)]
