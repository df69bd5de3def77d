"""Make a plan, and carry it out with the executor that the matrix names."""

from collections.abc import Sequence
from pathlib import Path

from osr_bench import progress
from osr_bench.errors import RunFailed, Unavailable, UsageError
from osr_bench.files import publishing
from osr_bench.runs import pool, slots, slurm
from osr_bench.runs.matrix import Matrix
from osr_bench.runs.plan import Plan, Planner
from osr_bench.runs.status import Board
from osr_bench.runs.view import View
from osr_bench.runs.worker import attempt


def prepare(matrices: Sequence[Matrix], *, record: Path | None = None, dry: bool = False) -> Plan:
    """One plan for matrices that run in the same place. A dry run downloads nothing."""
    _check(matrices[0])
    planners = [Planner(matrix, download=not dry) for matrix in matrices]
    try:
        first, *others = (p.repeat(record) if record else p.plan() for p in planners)
    except Unavailable as error:
        if dry:
            raise Unavailable(
                f"Runs are identified by their data, which a dry run does not download. Start with "
                f"`osr-bench data fetch NAME`.\n{error}"
            ) from None
        raise
    for plan in others:
        first.jobs += plan.jobs
        first.todo += plan.todo
        first.failed_before |= plan.failed_before
    return first


def raise_if_any(failed: Sequence[str]) -> None:
    if failed:
        listed = "; ".join(failed[:5]) + "; ..." * (len(failed) > 5)
        raise RunFailed(f"Failed: {listed}. The same command tries again, and keeps what is done.")


def _check(matrix: Matrix) -> None:
    """Refuse an executor that cannot work, before any data is fetched."""
    if matrix.executor == "slurm":
        slurm.check(matrix)
    elif matrix.detach:
        raise UsageError("--detach needs --executor slurm.")
    elif matrix.executor == "inline" and (matrix.jobs or len(matrix.device)) > 1:
        raise UsageError("--executor inline runs one job at a time, on one device.")


def carry_out(plan: Plan, matrix: Matrix) -> list[str]:
    """Returns the labels of the runs that failed."""
    places = [] if matrix.executor == "slurm" else slots.places(matrix, plan.place)
    if not plan.todo:
        progress.say(f"Nothing to do: {len(plan.jobs)} of {len(plan.jobs)} runs are done.")
        return []
    probe = plan.place.cache / ".writable"
    with publishing(probe) as partial:
        partial.write_text("yes")
    board = Board.create(plan.place.results, plan.jobs, plan.todo)
    if matrix.executor == "slurm":
        ids = slurm.submit(plan.todo, plan.place, matrix, board)
        if matrix.detach:
            return []
    with View(board, plan.jobs, plan.todo) as view:
        if matrix.executor == "slurm":
            slurm.wait(plan.todo, ids, plan.place, board, view)
        elif matrix.executor == "inline":
            for job in plan.todo:
                view.start(job)
                view.finish(job, attempt(job, places[0], board))
        else:
            pool.run(plan.todo, places, board, view)
    return [job.label for job in plan.todo if view.reports[job.key].state == "failed"]
