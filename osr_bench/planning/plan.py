"""Make a plan, which sets the jobs of a command against the records that exist."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from osr_bench.backbones import method_network
from osr_bench.core import registry
from osr_bench.core.options.declarations import Execution, Experiment
from osr_bench.core.user_code import trust
from osr_bench.data.published.store import DataStore
from osr_bench.errors import Unavailable, exits_refused
from osr_bench.planning import layer_sharing, planner, repeating
from osr_bench.planning.job import Job
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.runs import Results


@dataclass(frozen=True)
class Plan:
    """All jobs of a command, and the jobs among them that are still to be run."""

    folder: Path  # the results folder
    jobs: list[Job]
    todo: list[Job]
    failed_before: set[str]  # the keys of the jobs that have a stored failure

    def results(self) -> Results:
        """Read the records and failures that these jobs have in the results folder now."""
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
    jobs = []
    try:
        with exits_refused():
            for experiment in experiments:
                if record:
                    jobs.append(_job_of_record(record, experiment, store, trust_code))
                else:
                    jobs += planner.jobs_of(experiment, store)
    except Unavailable as error:
        if dry and "offline" in error.reason:  # Missing weights have a remedy of their own.
            raise Unavailable(
                f"Runs are identified by their data, which a dry run does not download. Start with "
                f"`osr-bench data fetch NAME`.\n{error}"
            ) from None
        raise
    return plan_for_jobs(jobs, execution)


def _job_of_record(record: Path, moved: Experiment, store: DataStore, trust_code: bool) -> Job:
    """Return the record's job. Unless `trust_code` is true, only the user's named files may run."""
    backbone = (moved.backbone or "").removeprefix(method_network.PREFIX)
    named_files = registry.files_named([*moved.methods, *moved.datasets, backbone])
    remedy = f"{trust.ADD_THE_FLAG} Or name the file with --method, --dataset or --backbone."
    with trust.only(named_files, f"The record {record}", remedy, trust_code=trust_code):
        return repeating.job_of_record(record, moved, store)


def plan_for_jobs(jobs: Sequence[Job], execution: Execution) -> Plan:
    """Return the plan that runs each distinct job whose results are not stored yet."""
    folder = execution.results.expanduser().absolute()
    jobs_by_key = {job.key: job for job in jobs}
    stored = ResultsFolder(folder).load_keys(jobs_by_key)
    planned, todo = [], []
    for job in jobs_by_key.values():
        if run := stored.runs.get(job.key):
            job = job.model_copy(update={"earlier": tuple(file.path for file in run.files)})
        planned.append(job)
        if execution.force or not run or not job.is_done(run):
            todo.append(job)
    return Plan(folder, planned, layer_sharing.arrange(todo), set(stored.failures))
