"""Run jobs as Slurm arrays, through submitit."""

import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osr_bench.core import progress
from osr_bench.core.options.declarations import Execution
from osr_bench.core.options.slurm import Slurm
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.executors.attempt import attempt, fail
from osr_bench.executors.slots import ALLOCATOR
from osr_bench.executors.status import StatusFolder, slurm_queue
from osr_bench.executors.view import LiveView
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job
from osr_bench.storage import cache

ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
SIGNAL_LEAD = 90  # seconds before the time limit at which a job requeues itself


@dataclass
class _Task:
    """What a node runs. Training saves every epoch, so the same task is also its continuation."""

    job: Job
    workspace: Workspace
    statuses: Path
    network_only: bool = False

    def __call__(self) -> None:
        if self.network_only:
            from osr_bench.pipeline.execute import train_only

            with StatusFolder(self.statuses).reporting(self.job.key):
                train_only(self.job, self.workspace)
        else:
            attempt(self.job, self.workspace, StatusFolder(self.statuses), may_exit=True)

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def check(execution: Execution) -> None:
    if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
        raise UsageError(
            f"--executor slurm needs Slurm, but {missing[0]} is not on the PATH. Run it on the "
            "cluster's login node, or leave the option out to run on this machine."
        )
    try:
        import submitit  # noqa: F401
    except ImportError:
        raise UsageError("--executor slurm needs the `slurm` extra: pip install submitit") from None
    if execution.jobs or len(execution.device) > 1:
        raise UsageError(
            "Under Slurm, set slurm.parallel and slurm.gpus, not jobs or several devices."
        )
    if set(str(execution.results.absolute())) & set("%\\\n"):
        raise UsageError(
            "Slurm gives % and \\ in a path a meaning. Choose another --results folder."
        )


def submit(
    jobs: Sequence[Job], workspace: Workspace, execution: Execution, statuses: StatusFolder
) -> dict[str, str]:
    """Submit networks that several runs share, then the runs. Returns each run's job id."""
    device = (
        "cuda" if execution.slurm.has_gpu and execution.device == ("auto",) else execution.device[0]
    )
    workspace = workspace.model_copy(
        update={"device": device, "threads": workspace.threads or execution.slurm.cpus}
    )
    users = Counter(job.first_key for job in jobs)
    shared = {
        job.first_key: job
        for job in reversed(jobs)
        if users[job.first_key] > 1
        and not cache.weights_manifest(workspace.cache, job.first_key).exists()
    }
    submitted: list[str] = []
    logs = statuses.folder / "slurm"

    def arrays(
        some: Sequence[Job], after: Sequence[str] = (), network_only: bool = False
    ) -> list[str]:
        first = len(submitted)
        for start in range(0, len(some), ARRAY_SIZE):
            tasks = [
                _Task(j, workspace, statuses.folder, network_only)
                for j in some[start : start + ARRAY_SIZE]
            ]
            submitted.extend(_array(tasks, execution.slurm, logs, after))
        return submitted[first:]

    free = [job for job in jobs if job.first_key not in shared]
    bound = [job for job in jobs if job.first_key in shared]
    try:
        networks = arrays(list(shared.values()), network_only=True)
        ids = [*arrays(free), *arrays(bound, after=_array_ids(networks))]
    except BaseException:
        _cancel(submitted)
        raise
    by_key = {job.key: id_ for job, id_ in zip([*free, *bound], ids, strict=True)}
    statuses.note_slurm_jobs(by_key | {f"network {id_}": id_ for id_ in networks})
    progress.say(f"Submitted Slurm jobs {', '.join(_array_ids(submitted))}. Logs: {logs}")
    return by_key


def wait(
    jobs: Sequence[Job],
    ids: dict[str, str],
    workspace: Workspace,
    statuses: StatusFolder,
    view: LiveView,
) -> None:
    """Follow the jobs to their end. An interrupt cancels them."""
    left, absent, pause = {job.key: job for job in jobs}, Counter[str](), 1.0
    for job in jobs:
        view.start(job)
    try:
        while left:
            time.sleep(pause)
            pause = min(pause * 1.05, 30)
            try:
                queue = slurm_queue()
            except OsrBenchError as error:  # a busy controller; the jobs go on
                progress.warn(str(error))
                continue
            for key, job in list(left.items()):
                status = statuses.read(key)
                absent[key] = 0 if ids[key] in queue else absent[key] + 1
                if status and status.state in ("done", "failed"):
                    view.finish(left.pop(key), status)
                elif absent[key] > 3:  # a shared file system may show the report late
                    error_text = f"Slurm job {ids[key]} ended without a result."
                    view.finish(
                        left.pop(key),
                        fail(job, workspace, statuses, error_text, _log(statuses, ids[key])),
                    )
    except KeyboardInterrupt:
        _cancel(list(statuses.roster.slurm_jobs.values()))
        raise


def _array(tasks: list[_Task], config: Slurm, folder: Path, after: Sequence[str]) -> list[str]:
    import submitit
    from submitit.core.utils import FailedJobError

    executor = submitit.SlurmExecutor(folder, max_num_timeout=config.requeues)
    options = {
        **config.model_dump(include={"partition", "account", "qos", "constraint", "time"}),
        "job_name": "osr-bench",
        "cpus_per_task": config.cpus,
        "gres": config.resources,
        "mem": config.memory,
        "array_parallelism": config.parallel,
        "setup": [*(f"export {k}={v}" for k, v in ALLOCATOR.items()), *config.setup],
        "signal_delay_s": min(SIGNAL_LEAD, config.time * 10),
        "stderr_to_stdout": True,
        "wckey": None,  # submitit's default is its own name, which some clusters refuse
        # With underscores, so that an option replaces submitit's parameter of that name.
        "additional_parameters": {k.replace("-", "_"): v for k, v in config.options.items()},
        # afterany: if a network's job dies, the runs that need it resume its training.
        "dependency": f"afterany:{':'.join(after)}" if after else None,
    }
    executor.update_parameters(**options)
    try:
        return [job.job_id for job in executor.submit_array(tasks)]
    except FailedJobError as error:
        raise UsageError(f"Slurm refused the jobs: {error}") from None


def _array_ids(ids: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(id_.partition("_")[0] for id_ in ids))


def _cancel(ids: Sequence[str]) -> None:
    if ids:
        subprocess.run(["scancel", *_array_ids(ids)], check=False)


def _log(statuses: StatusFolder, id_: str) -> str:
    with suppress(OSError):
        return (statuses.folder / "slurm" / f"{id_}_0_log.out").read_text(errors="replace")[-4000:]
    return ""
