"""Find a job's earlier records, and put a new record in their place with nothing lost."""

from contextlib import suppress

from osr_bench.dataset import Part
from osr_bench.errors import Unavailable
from osr_bench.pipeline.context import JobContext
from osr_bench.planning.job import Job
from osr_bench.results.folder import ResultsFolder, digests_of, read_all, record_name
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record
from osr_bench.results.runs import Run


def find(job: Job, folder: ResultsFolder) -> Run | None:
    """Return the job's stored run, if there is any.

    The run has the records that the plan found, and any that an equal command has written since.
    """
    name = record_name(job.spec, job.unknown.all_digests, job.unknown.defaults)
    candidates = dict.fromkeys([*job.earlier, folder.folder_of(job.spec) / name])
    paths = [path for path in candidates if path.exists()]
    return read_all(paths, strict=True, quiet=True).runs.get(job.key)


def sets_to_measure(context: JobContext, earlier: Run | None) -> dict[str, Part]:
    """Return the requested unknown sets, and the sets that the earlier run has measured.

    The earlier sets are measured again so that all of a run's columns come from one model. An
    earlier set that is not on this machine keeps its record.
    """
    job = context.job
    parts = {name: context.data.unknown(name) for name in job.unknown.digests}
    if earlier is None:
        return parts
    for old in earlier.measurements:
        if old.name in parts or job.unknown.is_former_name(old.name, old.cell.digest):
            continue
        with suppress(Unavailable):
            parts[old.name] = context.data.unknown(old.name)
    return parts


def shifted_sets_to_measure(context: JobContext, earlier: Run | None) -> dict[str, Part]:
    """Return what `sets_to_measure` returns, for the shifted known sets."""
    parts = dict(context.data.shifted)
    for old in earlier.shifted if earlier else ():
        if old.name not in parts:
            with suppress(Unavailable):
                parts[old.name] = context.data.shifted_sets.named(old.name)
    return parts


def replace(
    job: Job, folder: ResultsFolder, earlier: Run | None, record: Record, predictions: Predictions
) -> None:
    """Write a record beside the newest earlier record, and remove the records it covers there."""
    home = folder.folder_of(job.spec)
    covered = []
    if earlier:
        home = earlier.files[0].path.parent
        neighbours = [file for file in earlier.files if file.path.parent == home]
        covered = [file for file in neighbours if _covers(job, record, file.content)]
        record = _with_earlier_notes(job, record, earlier)
    path = home / record_name(job.spec, digests_of(record), job.unknown.defaults)
    predictions.save(path)
    folder.write(record, path, replacing=covered)


def _covers(job: Job, new: Record, old: Record) -> bool:
    """Return whether the new record has a result for every set of the old record."""
    return old.shifted.keys() <= new.shifted.keys() and all(
        name in new.cells or job.unknown.is_former_name(name, cell.digest)
        for name, cell in old.cells.items()
    )


def _with_earlier_notes(job: Job, record: Record, earlier: Run) -> Record:
    """Return the record with what the earlier records noted about their columns.

    An empty column keeps its reason as long as the data set offers that set. A column that was
    marked as resembling the auxiliary outliers keeps that mark.
    """
    still_missing = {
        name: reason
        for name, reason in earlier.missing.items()
        if name in job.unknown.offered and name not in record.cells
    }
    missing = still_missing | record.missing
    columns = job.unknown.in_order([*record.cells, *missing])
    ever_exposed = set(record.exposed)
    for file in earlier.files:
        ever_exposed.update(file.content.exposed)
    exposed = tuple(name for name in record.cells if name in ever_exposed)
    return record.model_copy(update={"missing": missing, "columns": columns, "exposed": exposed})
