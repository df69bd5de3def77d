"""Check a bundle, and carry out its runs again from nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from osr_bench.authoring.bundles import originals, references
from osr_bench.authoring.bundles.agreement import Repeated
from osr_bench.authoring.bundles.contents import CODE, README, BundleMatrix, read_matrix
from osr_bench.authoring.bundles.departures import Departure, planned_again
from osr_bench.core import progress, settings
from osr_bench.core.files import publish, writing
from osr_bench.core.options.declarations import Execution
from osr_bench.core.source_code import syntax
from osr_bench.core.user_code import trust
from osr_bench.data.published.store import DataStore
from osr_bench.errors import UsageError, exits_refused
from osr_bench.executors import dispatch
from osr_bench.planning.job import Job
from osr_bench.planning.plan import plan_for_jobs
from osr_bench.planning.repeating import Repeater
from osr_bench.results.folder import ResultsFolder, read_all
from osr_bench.results.labels import run_label
from osr_bench.results.record import Record
from osr_bench.results.runs import Results
from osr_bench.results.verification import faults_where_checkable

MARKER = ".osr-bench-repeat"  # This file shows that a folder's records are those of a repeat.
PRIVATE_CACHE = ".cache"

PlannedRun = list[tuple[Record, Job]]  # each record of a run, with the job that repeats it


@dataclass(frozen=True)
class Repetition:
    """The outcome of repeating a bundle.

    Attributes:
        stored: The bundle's runs, without those that came from given scores.
        repeated: The new results.
        failed: The labels of the runs that failed.
        out: The folder of the new records.
    """

    stored: Results
    repeated: Repeated
    failed: list[str]
    out: Path


def repeat(
    bundle: Path,
    out: Path | None,
    execution: Execution,
    *,
    trust_code: bool,
    anyway: bool,
    dry_run: bool,
) -> Repetition:
    """Repeat a bundle's runs in the folder `out`. A dry run stops after the checks."""
    bundle = bundle.expanduser().resolve()
    matrix = read_matrix(bundle)
    if matrix.code and not trust_code:
        raise trust.UntrustedCode(
            f"This bundle would run its Python files {', '.join(matrix.code)}. {trust.ADD_THE_FLAG}"
        )
    stored = _stored_runs(bundle, matrix)
    _refuse_missing_inputs(bundle, matrix)
    _stop_unless(anyway, list(_changed_code(bundle, matrix)))
    dispatch.check(execution)
    out = _claimed(out or bundle.with_name(f"{bundle.name}-repeated"), bundle)
    tensorboard = execution.tensorboard and execution.tensorboard.expanduser().absolute()
    execution = execution.model_copy(update={"results": out, "tensorboard": tensorboard})

    # A worker can import from its working folder, which so must not be an untrusted bundle's.
    working_folder = bundle / CODE if matrix.code else settings.cache_dir()
    with _set_apart(working_folder, out / PRIVATE_CACHE):
        with trust.only((), "This bundle", trust_code=trust_code), exits_refused():
            planned = _plan(bundle, stored, DataStore(offline=execution.offline or dry_run), anyway)
        failed = [] if dry_run else _carry_out(planned, execution)
    return Repetition(stored, _new_results(planned, out), failed, out)


def _stored_runs(bundle: Path, matrix: BundleMatrix) -> Results:
    """Return the verified runs of the matrix that can be repeated."""
    paths = [bundle / run.record for run in matrix.runs]
    if lost := [path for path in paths if not path.is_file()]:
        raise UsageError(f"The bundle has lost the record {lost[0]}. Get a new copy.")
    stored = read_all(paths, faults_where_checkable, strict=True)
    if sum(len(run.files) for run in stored.runs.values()) < len(paths):
        raise UsageError("Some records of the bundle fail their checks. Get a new copy.")
    runs = {key: run for key, run in stored.runs.items() if originals.is_repeatable(run.record)}
    if not runs:
        raise UsageError("All records of this bundle came from given scores, so none has a run.")
    if n_others := len(stored.runs) - len(runs):
        progress.warn(f"{n_others:,} records came from given scores, and are not repeated.")
    return Results(runs)


def _refuse_missing_inputs(bundle: Path, matrix: BundleMatrix) -> None:
    lines = [
        f"  {bundle / place}: {about}"
        for place, about in matrix.inputs.items()
        if not (bundle / place).exists()
    ]
    if lines:
        opening = f"These inputs are missing. Copy or link each to its place, as {README} says:"
        raise UsageError("\n".join([opening, *lines]))


def _changed_code(bundle: Path, matrix: BundleMatrix) -> Iterator[str]:
    for place, meaning in matrix.code.items():
        file = bundle / place
        if not file.is_file():
            raise UsageError(f"The bundle has lost the file {file}. Get a new copy.")
        if syntax.meaning(file.read_bytes()) != meaning:
            yield f"{file} is not the code that made the records."


def _stop_unless(anyway: bool, faults: Sequence[str]) -> None:
    if faults and not anyway:
        remedy = "Nothing was trained. To go on with these differences, add --anyway."
        raise UsageError("\n".join([*faults, remedy]))
    for fault in faults:
        progress.warn(fault)


def _claimed(out: Path, bundle: Path) -> Path:
    """Return the folder of the new records, in which no other command's records can count."""
    out = out.expanduser().resolve()
    if out.is_relative_to(bundle):
        raise UsageError(f"{out} lies within the bundle, which must stay as it is. Change --out.")
    is_new = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    if not (is_new or (out / MARKER).exists()):
        raise UsageError(f"{out} is neither empty nor an earlier repeat. Name another with --out.")
    publish(out / MARKER, "")
    return out


@contextmanager
def _set_apart(working_folder: Path, cache: Path) -> Iterator[None]:
    """Work in another folder, and with a cache that holds no network of any other command."""
    variables = {"OSR_BENCH_CACHE": str(cache), "OSR_BENCH_DATA": str(settings.data_dir())}
    before = {name: os.environ[name] for name in variables if name in os.environ}
    with writing(working_folder):
        working_folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(variables)
    try:
        with chdir(working_folder):
            yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _plan(bundle: Path, stored: Results, store: DataStore, anyway: bool) -> list[PlannedRun]:
    """Plan every run, and stop if an input is not the one that made the records."""
    repeater = Repeater(store)
    planned = []
    departures: list[Departure] = []
    for run in stored.runs.values():
        jobs = []
        for file in reversed(run.files):
            record = file.content
            request = references.with_paths(record.request, lambda named: str(bundle / named.path))
            try:
                job, its_departures = planned_again(repeater, record, request)
            except trust.UntrustedCode:
                raise
            except UsageError as error:
                label = run_label(record.spec, record.request)
                raise UsageError(
                    f"Cannot repeat {label}. Check its inputs against {README}.\n{error}"
                ) from error
            jobs.append((record, job))
            departures += its_departures
        planned.append(jobs)
    distinct = dict.fromkeys(departures)
    of_software = [departure for departure in distinct if departure.kind in ("code", "setting")]
    _stop_unless(anyway, [departure.text for departure in distinct if departure not in of_software])
    for departure in of_software:
        progress.warn(f"{departure.text} See the versions in {README}.")
    return planned


def _carry_out(planned: Sequence[PlannedRun], execution: Execution) -> list[str]:
    """Run the jobs, and return the labels of those that failed.

    A plan has one job for each run. A run that several commands have given unknown sets has several
    records, whose jobs therefore take turns.
    """
    failed = []
    for turn in zip_longest(*planned):
        jobs = [job for _, job in filter(None, turn)]
        failed += dispatch.carry_out(plan_for_jobs(jobs, execution), execution)
    return failed


def _new_results(planned: Sequence[PlannedRun], out: Path) -> Repeated:
    """Match each stored result with the new result on the set that was planned in its place."""
    pairs = [pair for run in planned for pair in run]
    new_runs = ResultsFolder(out).load_keys(job.key for _, job in pairs).runs
    repeated = Repeated({}, {})
    for record, job in pairs:
        if (run := new_runs.get(job.key)) is None:
            continue
        for new in run.measurements:
            if job.unknown.digests.get(new.name) == new.cell.digest:
                repeated.unknown[record.key, new.name, record.cells[new.name].digest] = new
        for shifted in run.shifted:
            old = record.shifted.get(shifted.name)
            if old and job.unknown.shifted.get(shifted.name) == shifted.cell.digest:
                repeated.shifted[record.key, shifted.name, old.digest] = shifted.cell
    return repeated
