"""Run jobs as Slurm arrays, through submitit."""

import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Mapping, Sequence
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
from osr_bench.executors.slurm_advice import Wait, advice_on_refusal, explain_waits
from osr_bench.executors.slurm_queue import QueuedJob
from osr_bench.executors.status import REPORT_INTERVAL, StatusFolder
from osr_bench.executors.view import LiveView, wait_line
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job
from osr_bench.storage import cache

ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001.
SIGNAL_LEAD = 90  # A job requeues itself this many seconds before its time limit.
FIRST_POLL = 2.0  # The seconds between two questions to Slurm grow from this number,
LONGEST_POLL = 30.0  # up to this number.
SCHEDULING_DELAY = 4.0  # By default, Slurm looks at a new job within 3 seconds.


@dataclass
class _Task:
    """The work of one Slurm job: a whole run, or only the training of a shared network."""

    job: Job
    workspace: Workspace
    status_folder: Path
    network_only: bool = False

    def __call__(self) -> None:
        statuses = StatusFolder(self.status_folder)
        if self.network_only:
            from osr_bench.pipeline.execute import train_only

            with statuses.reporting(self.job.key):
                train_only(self.job, self.workspace)
        else:
            attempt(self.job, self.workspace, statuses, may_exit=True)

    def checkpoint(self) -> Any:
        """Tell submitit to requeue this same task, which resumes from the last saved epoch."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def check(execution: Execution) -> None:
    """Refuse an execution that Slurm cannot carry out from this machine."""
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
    """Submit the networks that several runs share, and then the runs.

    Returns:
        The id of each run's Slurm job, by the run's key.
    """
    workspace = _node_workspace(workspace, execution)
    trainers = _trainers_of_shared_networks(jobs, workspace)
    independent = [job for job in jobs if job.first_key not in trainers]
    dependent = [job for job in jobs if job.first_key in trainers]
    logs = statuses.folder / "slurm"
    submitted: list[str] = []

    def submit_arrays(
        group: Sequence[Job], after: Sequence[str] = (), network_only: bool = False
    ) -> list[str]:
        """Submit a group of jobs in as many arrays as it needs, and return the jobs' ids."""
        tasks = [_Task(job, workspace, statuses.folder, network_only) for job in group]
        earlier_count = len(submitted)
        for start in range(0, len(tasks), ARRAY_SIZE):
            array = tasks[start : start + ARRAY_SIZE]
            submitted.extend(_submit_array(array, execution.slurm, logs, after))
        return submitted[earlier_count:]

    try:
        network_ids = submit_arrays(list(trainers.values()), network_only=True)
        run_ids = submit_arrays(independent)
        run_ids += submit_arrays(dependent, after=_array_ids(network_ids))
    except BaseException:
        _cancel(submitted)
        raise
    run_keys = [job.key for job in (*independent, *dependent)]
    id_by_key = dict(zip(run_keys, run_ids, strict=True))
    statuses.note_slurm_jobs(id_by_key | {f"network {job_id}": job_id for job_id in network_ids})
    progress.say(f"Submitted Slurm jobs {', '.join(_array_ids(submitted))}. Logs: {logs}")
    if execution.detach:
        _check_before_detaching(statuses)
    return id_by_key


def wait(
    jobs: Sequence[Job],
    id_by_key: dict[str, str],
    workspace: Workspace,
    statuses: StatusFolder,
    view: LiveView,
) -> None:
    """Follow the jobs to their end. They are cancelled on an interrupt, or if none can start."""
    unfinished = {job.key: job for job in jobs}
    polls_absent = Counter[str]()  # It counts the polls since each job was last in the queue.
    pause = FIRST_POLL
    next_poll = time.monotonic() + pause
    for job in jobs:
        view.start(job)
    try:
        while unfinished:
            time.sleep(REPORT_INTERVAL)
            if time.monotonic() >= next_poll:
                if (queue := _poll(statuses)) is not None:
                    waits = _waits_unless_endless(queue, statuses)
                    ids = {key: id_by_key[key] for key in unfinished}
                    view.show_waits({key: str(waits[ids[key]]) for key in ids if ids[key] in waits})
                    for key, job_id in ids.items():
                        polls_absent[key] = 0 if job_id in queue else polls_absent[key] + 1
                pause = min(pause * 1.15, LONGEST_POLL)
                next_poll = time.monotonic() + pause
            for key, job in list(unfinished.items()):
                job_id = id_by_key[key]
                status = statuses.read(key)
                if status and status.is_final:
                    view.finish(unfinished.pop(key), status)
                elif polls_absent[key] > 3:  # A shared file system may show the status late.
                    message = f"Slurm job {job_id} ended without a result."
                    status = fail(job, workspace, statuses, message, _end_of_log(statuses, job_id))
                    view.finish(unfinished.pop(key), status)
    except KeyboardInterrupt:
        _cancel(list(statuses.roster.slurm_jobs.values()))
        raise


def _poll(statuses: StatusFolder) -> dict[str, QueuedJob] | None:
    """Return the command's unfinished jobs, or warn and return None if Slurm does not answer."""
    try:
        return statuses.queued_jobs()
    except OsrBenchError as error:  # The controller may be busy, and the jobs go on.
        progress.warn(str(error))
        return None


def _check_before_detaching(statuses: StatusFolder) -> None:
    """Say why the new jobs wait, and cancel them if they can never start."""
    queue = _poll(statuses) or {}
    if any(job.state == "PENDING" and job.reason == "None" for job in queue.values()):
        time.sleep(SCHEDULING_DELAY)
        queue = _poll(statuses) or {}
    waits = _waits_unless_endless(queue, statuses)
    for wait, count in Counter(waits.values()).items():
        progress.say(wait_line(str(wait), count))


def _waits_unless_endless(
    queue: Mapping[str, QueuedJob], statuses: StatusFolder
) -> dict[str, Wait]:
    """Return why each pending job waits, by its id. Cancel the jobs if they can never start.

    Slurm's first reason for a job is provisional, so a second look must confirm an endless wait.
    Jobs that are running may finish first.
    """
    waits = explain_waits(queue)
    if not _endless_wait(queue, waits):
        return waits
    time.sleep(SCHEDULING_DELAY)
    queue = _poll(statuses) or {}
    waits = explain_waits(queue)
    if endless := _endless_wait(queue, waits):
        _cancel(list(queue))
        raise UsageError(
            f"Slurm can never start the jobs ({endless.reason}), so they are cancelled. "
            f"{endless.advice}"
        )
    return waits


def _endless_wait(queue: Mapping[str, QueuedJob], waits: Mapping[str, Wait]) -> Wait | None:
    """Return the wait of a job that can never start, provided that every job is waiting."""
    if len(waits) < len(queue):
        return None
    # A dependent job only repeats the wait of its network's job.
    own_waits = (wait for job_id, wait in waits.items() if queue[job_id].reason != "Dependency")
    return next((wait for wait in own_waits if wait.is_endless), None)


def _node_workspace(workspace: Workspace, execution: Execution) -> Workspace:
    """Return the workspace with the device and the threads that a job has on its node."""
    device = execution.device[0]
    if execution.slurm.has_gpu and execution.device == ("auto",):
        device = "cuda"
    threads = workspace.threads or execution.slurm.cpus
    return workspace.model_copy(update={"device": device, "threads": threads})


def _trainers_of_shared_networks(jobs: Sequence[Job], workspace: Workspace) -> dict[str, Job]:
    """Return the first job of each untrained network that several jobs need, by its key."""
    job_counts = Counter(job.first_key for job in jobs)
    return {
        job.first_key: job
        for job in reversed(jobs)
        if job_counts[job.first_key] > 1
        and not cache.weights_manifest(workspace.cache, job.first_key).exists()
    }


def _submit_array(tasks: list[_Task], config: Slurm, logs: Path, after: Sequence[str]) -> list[str]:
    """Submit one array that starts once the arrays `after` have ended, and return its jobs' ids."""
    import submitit
    from submitit.core.utils import FailedJobError

    executor = submitit.SlurmExecutor(logs, max_num_timeout=config.requeues)
    exports = [f"export {name}={value}" for name, value in ALLOCATOR.items()]
    # The names get underscores, so that an option replaces submitit's parameter of that name.
    user_options = {name.replace("-", "_"): value for name, value in config.options.items()}
    options = {
        **config.model_dump(include={"partition", "account", "qos", "constraint", "time"}),
        "job_name": "osr-bench",
        "cpus_per_task": config.cpus,
        "gres": config.resources,
        "mem": config.memory,
        "array_parallelism": config.parallel,
        "setup": [*exports, *config.setup],
        "signal_delay_s": min(SIGNAL_LEAD, config.time * 10),
        "stderr_to_stdout": True,
        "wckey": None,  # submitit's default is its own name, which some clusters refuse.
        "additional_parameters": user_options,
        # With afterany, the runs start even if their network's job dies, and resume its training.
        "dependency": f"afterany:{':'.join(after)}" if after else None,
    }
    executor.update_parameters(**options)
    try:
        return [job.job_id for job in executor.submit_array(tasks)]
    except FailedJobError as error:
        message = f"Slurm refused the jobs: {str(error).strip()}\n{advice_on_refusal(str(error))}"
        raise UsageError(message.strip()) from None


def _array_ids(ids: Sequence[str]) -> list[str]:
    """Return the ids of the arrays that hold these jobs, whose ids have the form ARRAY_INDEX."""
    return list(dict.fromkeys(job_id.partition("_")[0] for job_id in ids))


def _cancel(ids: Sequence[str]) -> None:
    if ids:
        subprocess.run(["scancel", *_array_ids(ids)], check=False)


def _end_of_log(statuses: StatusFolder, job_id: str) -> str:
    log = statuses.folder / "slurm" / f"{job_id}_0_log.out"
    with suppress(OSError):
        return log.read_text(errors="replace")[-4000:]
    return ""
