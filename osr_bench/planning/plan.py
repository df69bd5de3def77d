"""A plan: the jobs of a command, set against the records that exist."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from osr_bench.core import registry
from osr_bench.core.options.declarations import Execution, Experiment
from osr_bench.core.user_code import trust
from osr_bench.data.published.store import DataStore
from osr_bench.errors import Unavailable, exits_refused
from osr_bench.planning import layer_sharing, planner
from osr_bench.planning.job import Job
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.runs import Results


@dataclass(frozen=True)
class Plan:
    folder: Path  # of the results
    jobs: list[Job]
    todo: list[Job]
    failed_before: set[str]  # keys

    def results(self) -> Results:
        """What is stored of these jobs now."""
        return ResultsFolder(self.folder).load_keys(job.key for job in self.jobs)


def make(
    experiments: Sequence[Experiment],
    execution: Execution,
    *,
    record: Path | None = None,
    dry: bool = False,
    trust_code: bool = False,
) -> Plan:
    """Plan the runs of some experiments, or the run of a record.

    A dry run downloads nothing. `trust_code` allows the record to name Python files to run.
    """
    store = DataStore(offline=execution.offline or dry)
    try:
        with exits_refused():
            if record:
                jobs = [_job_of_record(record, given, store, trust_code) for given in experiments]
            else:
                jobs = [job for given in experiments for job in planner.jobs_of(given, store)]
    except Unavailable as error:
        if dry and "offline" in error.reason:  # missing weights have a remedy of their own
            raise Unavailable(
                f"Runs are identified by their data, which a dry run does not download. Start with "
                f"`osr-bench data fetch NAME`.\n{error}"
            ) from None
        raise
    return against_records(jobs, execution)


def _job_of_record(record: Path, given: Experiment, store: DataStore, trust_code: bool) -> Job:
    named = registry.files_named([*given.methods, *given.datasets, given.backbone])
    remedy = f"{trust.ADD_THE_FLAG} Or name the file with --method, --dataset or --backbone."
    with trust.only(named, f"The record {record}", remedy, trust_code=trust_code):
        return planner.job_of_record(record, given, store)


def against_records(jobs: Sequence[Job], execution: Execution) -> Plan:
    folder, force = execution.results.expanduser().absolute(), execution.force
    unique = {job.key: job for job in jobs}
    stored = ResultsFolder(folder).load_keys(unique)
    plan = Plan(folder, [], [], set(stored.failures))
    for job in unique.values():
        if run := stored.runs.get(job.key):
            job = job.model_copy(update={"earlier": tuple(file.path for file in run.files)})
        plan.jobs.append(job)
        if force or not run or not job.is_done(run):
            plan.todo.append(job)
    return replace(plan, todo=layer_sharing.arranged(plan.todo))
