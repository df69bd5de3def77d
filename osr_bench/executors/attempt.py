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
    """`may_exit` lets `sys.exit` through, which is how submitit ends a job that it has requeued."""
    started = time.monotonic()
    try:
        with statuses.reporting(job.key), nullcontext() if may_exit else exits_refused():
            from osr_bench.pipeline.execute import execute

            warnings = execute(job, workspace)
    except Exception as error:
        kind = "" if isinstance(error, OsrBenchError) else f"{type(error).__name__}: "
        return fail(job, workspace, statuses, f"{kind}{error}", traceback.format_exc())
    took = progress.duration(time.monotonic() - started)
    statuses.post(job.key, status := JobStatus(state="done", detail=took, warnings=warnings))
    return status


def fail(
    job: Job, workspace: Workspace, statuses: StatusFolder, error: str, trace: str
) -> JobStatus:
    folder = ResultsFolder(workspace.results)
    detail = error
    with suppress(OsrBenchError):
        folder.write_failure(job.failure(error, trace))
        detail += f"\n  The details are in {folder.failure_path(job.spec)}"
    statuses.post(job.key, status := JobStatus(state="failed", detail=detail))
    return status
