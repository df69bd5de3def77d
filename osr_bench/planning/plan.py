"""A plan: the jobs of a command, set against the records that exist."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from osr_bench import progress
from osr_bench.data.store import DataStore
from osr_bench.errors import Unavailable, exits_refused
from osr_bench.planning import layer_sharing, planner
from osr_bench.planning.execution import Execution
from osr_bench.planning.experiment import Experiment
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
) -> Plan:
    """`record` is one whose run is to be repeated. A dry run downloads nothing."""
    store = DataStore(offline=execution.offline or dry)
    try:
        with exits_refused():
            if record:
                jobs = [planner.job_of_record(record, given, store) for given in experiments]
            else:
                jobs = [job for given in experiments for job in planner.jobs_of(given, store)]
    except Unavailable as error:
        if dry:
            raise Unavailable(
                f"Runs are identified by their data, which a dry run does not download. Start with "
                f"`osr-bench data fetch NAME`.\n{error}"
            ) from None
        raise
    return against_records(jobs, execution)


def against_records(jobs: Sequence[Job], execution: Execution) -> Plan:
    folder, force = execution.results.expanduser().absolute(), execution.force
    unique = {job.key: job for job in jobs}
    stored = ResultsFolder(folder).load_keys(unique)
    plan, changed = Plan(folder, [], [], set(stored.failures)), set()
    for job in unique.values():
        if run := stored.runs.get(job.key):
            job = job.model_copy(update={"earlier": tuple(file.path for file in run.files)})
        plan.jobs.append(job)
        if force or not run or not job.is_done(run):
            plan.todo.append(job)
        elif not all(job.has_code_of(file.content) for file in run.files):
            changed.add(job.spec.method)
    for method in sorted(changed):
        progress.warn(
            f"The code of {method} has changed since its records were made, but not its "
            "version. They are kept: raise `version`, or run with --force."
        )
    return replace(plan, todo=layer_sharing.arranged(plan.todo))
