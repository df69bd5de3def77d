"""Carry out one job. This is all that executors call."""

from osr_bench.core.files import locked
from osr_bench.pipeline import context, earlier_records, extension, stages
from osr_bench.pipeline.network import trained_network
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job
from osr_bench.results.folder import ResultsFolder
from osr_bench.storage import cache


def execute(job: Job, workspace: Workspace) -> tuple[str, ...]:
    """Returns the warnings that came up."""
    folder = ResultsFolder(workspace.results)
    with (
        context.opened(job, workspace) as opened,
        locked(cache.model_folder(workspace.cache, job.key)),
    ):
        run, made = earlier_records.find(job, folder), None
        if run and not workspace.force:
            if job.is_done(run):
                return ()
            made = extension.extend(opened, run)
        made = made or stages.run(opened, earlier_records.sets_to_measure(opened, run))
        earlier_records.replace(job, folder, run, *made)
        return opened.warnings()


def train_only(job: Job, workspace: Workspace) -> None:
    """Put the job's first network in the cache, for the several jobs that share it."""
    with context.opened(job, workspace) as opened:
        trained_network(opened.of_backbone() if job.backbone_key else opened)
