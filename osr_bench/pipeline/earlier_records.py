"""A job's earlier records: find them, and put a new record in their place with nothing lost."""

from contextlib import suppress

from osr_bench.dataset import Part
from osr_bench.errors import Unavailable
from osr_bench.pipeline.context import JobContext
from osr_bench.planning.job import Job
from osr_bench.results.folder import ResultsFolder, read_all, record_name
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record, predictions_path
from osr_bench.results.runs import Run


def find(job: Job, folder: ResultsFolder) -> Run | None:
    """Those that the plan found, and one that a command like ours has written since."""
    name = record_name(job.spec, job.unknown.digests, job.unknown.defaults)
    paths = dict.fromkeys([*job.earlier, folder.folder_of(job.spec) / name])
    return read_all((p for p in paths if p.exists()), strict=True, quiet=True).runs.get(job.key)


def sets_to_measure(context: JobContext, earlier: Run | None) -> dict[str, Part]:
    """Those asked for, and the earlier ones too, so that all of a run's columns have one model.

    An earlier set that is not on this machine keeps its record.
    """
    job = context.job
    parts = {name: context.data.unknown(name) for name in job.unknown.digests}
    for old in earlier.measurements if earlier else ():
        if old.name in parts or job.unknown.is_former_name(old.name, old.cell.digest):
            continue
        with suppress(Unavailable):
            parts[old.name] = context.data.unknown(old.name)
    return parts


def replace(
    job: Job, folder: ResultsFolder, earlier: Run | None, record: Record, saved: Predictions
) -> None:
    """Write the record beside the newest earlier one. Those there that it covers are removed."""
    files = earlier.files if earlier else []
    home = files[0].path.parent if files else folder.folder_of(job.spec)
    covered = [f for f in files if f.path.parent == home and _covers(job, record, f.content)]
    digests = {name: cell.digest for name, cell in record.cells.items()}
    path = home / record_name(job.spec, digests, job.unknown.defaults)
    if earlier:
        record = _with_reasons(job, record, earlier)
    saved.save(path)
    folder.write(record, path)
    in_use = path, predictions_path(path, record.predictions)
    for file in covered:
        for old in (file.path, predictions_path(file.path, file.content.predictions)):
            if old not in in_use:
                old.unlink(missing_ok=True)


def _covers(job: Job, new: Record, old: Record) -> bool:
    return all(
        name in new.cells or job.unknown.is_former_name(name, cell.digest)
        for name, cell in old.cells.items()
    )


def _with_reasons(job: Job, record: Record, earlier: Run) -> Record:
    """An empty column keeps its reason while the data set has that set. An exposed one stays so."""
    missing = {
        name: why
        for name, why in earlier.missing.items()
        if name in job.unknown.offered and name not in record.cells
    } | record.missing
    columns = job.unknown.in_order([*record.cells, *missing])
    doubted = {*record.exposed, *(name for file in earlier.files for name in file.content.exposed)}
    exposed = tuple(name for name in record.cells if name in doubted)
    return record.model_copy(update={"missing": missing, "columns": columns, "exposed": exposed})
