"""Run one job in this process, and contain its failure."""

import time
import traceback
from contextlib import nullcontext, suppress

from osr_bench.core import progress
from osr_bench.errors import OsrBenchError, exits_refused
from osr_bench.executors.status import JobStatus, StatusFolder
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job
from osr_bench.results.folder import ResultsFolder


def attempt(
    job: Job, workspace: Workspace, statuses: StatusFolder, *, may_exit: bool = False
) -> JobStatus:
    """Run a job, and post and return its final status. An exception becomes a failed status.

    `may_exit` lets `sys.exit` through, which is how submitit ends a job that it has requeued.
    """
    exit_guard = nullcontext() if may_exit else exits_refused()
    started = time.monotonic()
    try:
        with statuses.reporting(job.key), exit_guard:
            from osr_bench.pipeline.execute import execute

            device, warnings = execute(job, workspace)
    except Exception as error:
        is_expected = isinstance(error, OsrBenchError)
        message = str(error) if is_expected else f"{type(error).__name__}: {error}"
        return fail(job, workspace, statuses, message, traceback.format_exc())
    duration = progress.duration(time.monotonic() - started)
    status = JobStatus(state="done", detail=f"{duration} on {device}", warnings=warnings)
    statuses.post(job.key, status)
    return status


def fail(
    job: Job, workspace: Workspace, statuses: StatusFolder, error: str, trace: str
) -> JobStatus:
    """Write a job's failure to the results folder if possible, and post and return its status."""
    folder = ResultsFolder(workspace.results)
    detail = error
    with suppress(OsrBenchError):
        folder.write_failure(job.failure(error, trace))
        detail += f"\n  The details are in {folder.failure_path(job.spec)}"
    status = JobStatus(state="failed", detail=detail)
    statuses.post(job.key, status)
    return status
