"""What per-sample predictions show beyond a table: figures, openness and single classes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from osr_bench.api.reports import Names, Renaming, listed, picked, run_groups_in
from osr_bench.core import progress
from osr_bench.core.files import publish, slug
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.report.figures import overlays
from osr_bench.report.options import Options
from osr_bench.report.tables import classes
from osr_bench.report.tables.openness import OpennessSweep, sweeps
from osr_bench.results import measuring, predictions
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.grouping import RunGroup, group_runs
from osr_bench.results.labels import run_label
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
) -> list[Path]:
    """Draw one run's figures, or overlay the ROC, OSCR and F1 curves of several methods.

    Args:
        run: DATASET/METHOD/SEED, a record's path, or the start of its key. Several runs are
            overlaid. With none, all methods are, each as the mean over its seeds.
        out: The folder to write them to.
        results: The folder of records.
        format: "pdf", "png" or "svg".
        decision: The one that the figures mark, as for `table`.
        accept: As for `table`.
        unknown_share: As for `table`.
        dataset: Overlay only on these data sets.
        unknown: Overlay only on these unknown sets.
        method: Overlay only these methods, in this order.
        name: As for `table`.
        training: For one run, also draw the loss and the validation accuracy by epoch, as the
            command does.

    Returns:
        The paths of the figures.
    """
    from osr_bench.report.figures import drawing

    format = choose("format", format, drawing.FORMATS)
    options = Options(point=OperatingPoint.of(decision, accept, unknown_share))
    folder, runs = ResultsFolder(Path(results)), [run] if isinstance(run, str | Path) else run or []
    files = [file for one in runs for file in folder.find(str(one))]
    if len(runs) == 1 and not (dataset or unknown or method or name):
        drawn = _of_run(files, format, options.point, training)
    else:
        stored = Results.of(((f.path, f.content) for f in files), []) if runs else folder.require()
        wanted = listed(dataset) or [file.content.spec.dataset.name for file in files]
        drawn = _overlaid(
            *picked(group_runs(stored, wanted, listed(unknown)), options, method, name), format
        )
    if not drawn:
        raise UsageError("There is nothing to draw: curves need per-sample predictions.")
    paths = {Path(out) / f"{stem}.{format}": content for stem, content in drawn.items()}
    for path, content in paths.items():
        publish(path, content)
    return list(paths)


def _of_run(
    files: Sequence[File[Record]], format: str, point: OperatingPoint, training: bool
) -> dict[str, bytes]:
    from osr_bench.report.figures import drawing

    drawn: dict[str, bytes] = {}
    for file in (file for file in files if file.content.cells):
        saved = predictions.load(record := file.content, file.path)
        _warn_of_threshold(record, point, len(saved.validation.score))
        own = drawing.of_run(record, saved, format, point, training=training)
        drawn |= {f"{file.path.stem}-{name}": content for name, content in own.items()}
    return drawn


def _warn_of_threshold(record: Record, asked: OperatingPoint, count: int) -> None:
    point = asked.for_method(own_rule=record.own_rule)
    if reason := measuring.no_threshold(record, point, count):
        progress.warn(f"No decision is drawn. {measuring.as_sentence(reason)}")
    measuring.warn_of(measuring.doubts(record, point, count))


def _overlaid(found: Sequence[RunGroup], options: Options, format: str) -> dict[str, bytes]:
    from osr_bench.report.figures import drawing
    from osr_bench.report.tables import notes

    _check_legible(found)
    drawn: dict[str, bytes] = {}
    for run_group in found:
        for column, kind, chart in overlays.of_run_group(run_group, options):
            stem = f"{slug(run_group.title.replace(' preset', ''))}-{slug(column.title)}-{kind}"
            drawn[stem + f"-{len(drawn)}" * (stem in drawn)] = drawing.draw([chart], format)
        for note in notes.of_doubts(run_group.rows, options):
            progress.warn(note)
    return drawn


def _check_legible(found: Sequence[RunGroup]) -> None:
    from osr_bench.report.figures.drawing import MAX_TRACES

    if crowded := next(
        (run_group for run_group in found if len(run_group.rows) > MAX_TRACES), None
    ):
        raise UsageError(
            f"{crowded.title} has {len(crowded.rows)} rows, and a figure can tell {MAX_TRACES} "
            "apart. Choose some with --method."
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
        unknown_share: Hold the unknowns at this share of all samples. Else they grow with their
            classes.
        name: As for `table`.

    Returns:
        A row for each unknown set, method and number of classes, with the mean over seeds.
    """
    import pandas as pd

    options = Options(point=OperatingPoint.of(decision, accept, unknown_share))
    found, options = picked(run_groups_in(results, dataset, unknown), options, method, name)
    made = swept(found, options, Path(out) if out else None)
    return pd.DataFrame([entry for sweep in made for entry in sweep.entries(options)])


def swept(found: Sequence[RunGroup], options: Options, out: Path | None) -> list[OpennessSweep]:
    """The figure has a panel for each."""
    made = sweeps(found, options.point)
    if out:
        from osr_bench.report.figures import drawing

        if (format := out.suffix.lower()[1:]) not in drawing.FORMATS:
            raise UsageError(f"The figure's name must end in .pdf, .png or .svg, unlike {out}.")
        _check_legible([sweep.run_group for sweep in made])
        publish(out, drawing.draw([sweep.as_chart(options) for sweep in made], format))
    return made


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
        `count` and its `share` of the class. Known samples have no set, and rejected ones are
        taken for none.
    """
    import pandas as pd

    _, found = fates_of(run, results, unknown, OperatingPoint.of(decision, accept))
    return pd.DataFrame([entry for fate in found for entry in fate.entries()])


def fates_of(
    run: str | Path, results: str | Path, unknown: Names, point: OperatingPoint
) -> tuple[str, list[classes.Fate]]:
    """With a title for their tables."""
    files, found = ResultsFolder(Path(results)).find(str(run)), dict[str | None, classes.Fate]()
    for file in reversed(files):  # the newest counts
        saved = predictions.load(record := file.content, file.path)
        found |= {fate.name: fate for fate in classes.fates(record, saved, point)}
    _warn_of_threshold(record, point, len(saved.validation.score))
    offered = [name for name in found if name is not None]
    names = [choose("unknown set", name, offered) for name in listed(unknown)] or offered
    rule = point.for_method(own_rule=record.own_rule).rule
    return f"{run_label(record.spec, record.request)}, {rule}", [found[n] for n in (*names, None)]
