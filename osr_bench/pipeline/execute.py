"""Carry out one job. Executors call nothing else in the pipeline."""

from osr_bench.core.files import locked
from osr_bench.pipeline import context, earlier_records, extension, stages
from osr_bench.pipeline.network_training import trained_network
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job
from osr_bench.results.folder import ResultsFolder
from osr_bench.storage import cache


def execute(job: Job, workspace: Workspace) -> tuple[str, tuple[str, ...]]:
    """Write the job's record unless that exists, and return the device used and any warnings."""
    folder = ResultsFolder(workspace.results)
    with (
        context.opened(job, workspace) as job_context,
        locked(cache.model_folder(workspace.cache, job.key)),
    ):
        device = str(job_context.hardware.device)
        earlier = earlier_records.find(job, folder)
        outcome = None
        if earlier and not workspace.force:
            if job.is_done(earlier):
                return device, ()
            outcome = extension.extend(job_context, earlier)
        if outcome is None:
            unknown = earlier_records.sets_to_measure(job_context, earlier)
            shifted = earlier_records.shifted_sets_to_measure(job_context, earlier)
            outcome = stages.run(job_context, unknown, shifted)
        record, predictions = outcome
        earlier_records.replace(job, folder, earlier, record, predictions)
        return device, job_context.warnings()


def train_only(job: Job, workspace: Workspace) -> None:
    """Put the job's first network in the cache, for the several jobs that share that network."""
    with context.opened(job, workspace) as job_context:
        while job_context.job.earlier_training:
            job_context = job_context.for_earlier_training()
        trained_network(job_context)
