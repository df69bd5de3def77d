"""Carry out a plan with the executor that the user named."""

from collections.abc import Sequence
from pathlib import Path

from osr_bench.core import progress, settings
from osr_bench.core.files import publish
from osr_bench.core.options.declarations import Execution, Experiment, WorkerOptions
from osr_bench.core.user_code import held_objects
from osr_bench.errors import RunFailed, UsageError
from osr_bench.executors import local, slots, slurm
from osr_bench.executors.attempt import attempt
from osr_bench.executors.status import StatusFolder
from osr_bench.executors.view import LiveView
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.plan import Plan
from osr_bench.training import curve


def inline_if_needed(execution: Execution, experiments: Sequence[Experiment]) -> Execution:
    """Return the execution, changed to run inline if the experiments need that.

    An object that exists only in this process cannot reach a worker, so its runs stay here.
    """
    name = _first_held_object(experiments)
    if name is None or execution.executor == "inline":
        return execution
    remedy = "For workers, put it in a .py file and give it as FILE.py:NAME."
    if execution.executor == "slurm":
        raise UsageError(f"{name} exists in this process alone, and cannot go to Slurm. {remedy}")
    if slots.worker_count(execution) > 1:
        progress.warn(f"{name} exists in this process alone, so runs take turns here. {remedy}")
    inline = {"executor": "inline", "jobs": None, "device": execution.device[:1]}
    return execution.model_copy(update=inline)


def _first_held_object(experiments: Sequence[Experiment]) -> str | None:
    """Return the name of the first method, data set or backbone that exists only in memory."""
    for experiment in experiments:
        for reference in (*experiment.methods, *experiment.datasets, experiment.backbone or ""):
            if name := held_objects.name_in(reference):
                return name
    return None


def check(execution: Execution) -> None:
    """Refuse an executor that cannot work. Call this before planning, which fetches data."""
    if execution.tensorboard:
        curve.require_tensorboard()
    if execution.executor == "slurm":
        slurm.check(execution)
    elif execution.detach:
        raise UsageError("--detach needs --executor slurm.")
    elif execution.executor == "inline" and slots.worker_count(execution) > 1:
        raise UsageError("--executor inline runs one job at a time, on one device.")


def carry_out(plan: Plan, execution: Execution) -> list[str]:
    """Run the plan's unfinished jobs, and return the labels of the runs that failed."""
    tensorboard = None
    if execution.tensorboard:
        tensorboard = execution.tensorboard.expanduser().absolute()
        _write_finished_curves(plan, tensorboard)
    if not plan.todo:
        progress.say(f"Nothing to do: {len(plan.jobs)} of {len(plan.jobs)} runs are done.")
        return []
    worker_options = execution.model_dump(include=set(WorkerOptions.model_fields))
    worker_options["tensorboard"] = tensorboard
    workspace = Workspace(
        data=settings.data_dir(), cache=settings.cache_dir(), results=plan.folder, **worker_options
    )
    on_slurm = execution.executor == "slurm"
    workspaces = [] if on_slurm else slots.workspaces(execution, workspace)
    publish(workspace.cache / ".writable", "yes")  # A read-only cache fails before any training.
    statuses = StatusFolder.create(plan.folder, plan.jobs, plan.todo)
    if on_slurm:
        slurm_ids = slurm.submit(plan.todo, workspace, execution, statuses)
        if execution.detach:
            return []
    else:
        progress.say(f"Running on {slots.device_titles(workspaces)}.")
    with LiveView(statuses, plan.jobs, plan.todo) as view:
        if on_slurm:
            slurm.wait(plan.todo, slurm_ids, workspace, statuses, view)
        elif execution.executor == "inline":
            for job in plan.todo:
                view.start(job)
                view.finish(job, attempt(job, workspaces[0], statuses))
        else:
            local.run(plan.todo, workspaces, statuses, view)
    return [job.label for job in plan.todo if view.latest[job.key].state == "failed"]


def _write_finished_curves(plan: Plan, tensorboard: Path) -> None:
    """Write finished runs' training curves for TensorBoard. Other jobs do so as they train."""
    runs = plan.results().runs
    record_by_folder = {
        job.tensorboard_folder(tensorboard): runs[job.key].record
        for job in plan.jobs
        if job.key in runs
    }
    for folder, record in record_by_folder.items():
        if record.curve:
            curve.to_tensorboard(folder, record.curve)


def raise_if_failed(failed: Sequence[str]) -> None:
    """Raise `RunFailed` if `failed` holds the label of any run."""
    if not failed:
        return
    labels = "; ".join(failed[:5])
    if len(failed) > 5:
        labels += "; ..."
    raise RunFailed(f"Failed: {labels}. The same command tries again, and keeps what is done.")
