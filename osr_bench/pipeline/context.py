"""Set up what all stages of a job share."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import torch

from osr_bench.backbones import sources
from osr_bench.core import registry, source_code
from osr_bench.core.user_code import trust
from osr_bench.data import auxiliary
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Part
from osr_bench.errors import OsrBenchError
from osr_bench.method import Method, NetworkMethod
from osr_bench.models.files import task_of
from osr_bench.pipeline.embeddings import CachedEncoder
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job
from osr_bench.samples.rows import Rows
from osr_bench.training import hardware
from osr_bench.training.building import PlaceholderMethod
from osr_bench.training.hardware import Hardware


class JobContext:
    """A job with its opened data, its method, its hardware, and its times and warnings so far."""

    def __init__(
        self,
        job: Job,
        workspace: Workspace,
        machine: Hardware,
        caught_warnings: list[warnings.WarningMessage],
    ) -> None:
        self.job, self.workspace = job, workspace
        self._machine = machine
        self._caught_warnings = caught_warnings
        self.hardware = machine.for_samples(job.spec.dataset.shape, job.spec.recipe)
        store = DataStore(workspace.data, offline=True, cache=workspace.cache)
        self.data = OpenedDataset.open(job.request.data, store)
        plugin = registry.methods.load(job.request.method)
        self._cls = plugin.cls
        self._check_unchanged(source_code.hash_of(plugin.cls, plugin.file))
        self.train, self.validation = self.data.splits(job.spec.recipe.max_samples)
        self.seconds = {"fit": 0.0, "predict": 0.0, "features": 0.0}
        self._embeddings: dict[object, Rows] = {}

    def new_method(self, network: Callable[[], torch.nn.Module] | None = None) -> Method:
        """Return an unfitted method. `network` returns the trained network when that is needed."""
        spec = self.job.spec
        task = task_of(spec, self.job.backbone_recipe, str(self.hardware.device))
        if issubclass(self._cls, NetworkMethod) and not spec.own_network:
            return PlaceholderMethod(task)
        return self._cls(self._cls.Params.model_validate(spec.params), task, network)

    @cached_property
    def published_encoder(self) -> CachedEncoder:
        published, recipe = self.job.encoder, self.job.spec.encoder
        assert published and recipe
        return CachedEncoder.of_published(
            self.workspace.cache, published, recipe, self.hardware.device
        )

    def rows(self, part: Part, encoder: CachedEncoder | None = None) -> Rows:
        """Return a part's samples as a network takes them. `encoder` replaces the published one."""
        if not self.job.encoder:
            return self.data.encoded_rows(part)
        encoder = encoder or self.published_encoder
        key = encoder.folder, part.digest
        if key not in self._embeddings:
            with self.timing("features"):
                self._embeddings[key] = Rows.of(encoder.embeddings(self.data.rows(part)))
        return self._embeddings[key]

    def for_earlier_training(self) -> "JobContext":
        """Return the context of the job's `earlier_training`."""
        job = self.job.earlier_training
        assert job
        return JobContext(job, self.workspace, self._machine, self._caught_warnings)

    @cached_property
    def auxiliary(self) -> Part | None:
        """Return the auxiliary outliers, or None if the method does not learn from outliers."""
        reference, planned = self.job.request.auxiliary, self.job.spec.auxiliary
        if not (reference and planned):
            return None
        outliers = auxiliary.open_outliers(reference, self.data)
        if outliers.spec != planned:
            raise OsrBenchError(f"{reference} changed after this run was planned. Run again.")
        return outliers.part

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Add the time that the block takes to the seconds of a stage."""
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started

    def warnings(self) -> tuple[str, ...]:
        """Return each distinct warning for the user that the job has raised so far."""
        messages = [
            str(warning.message)
            for warning in self._caught_warnings
            if issubclass(warning.category, UserWarning | RuntimeWarning)
        ]
        return tuple(dict.fromkeys(messages))

    def _check_unchanged(self, method_code: str) -> None:
        job = self.job
        shifted = {name: part.digest for name, part in self.data.shifted.items()}
        data_changed = self.data.spec != job.spec.dataset or shifted != job.unknown.shifted
        if data_changed or method_code != job.spec.code:
            raise OsrBenchError(
                "The data or the method changed after this run was planned. Run again."
            )
        design, code = job.design, job.backbone_recipe.code
        if design and sources.find(design.origin).digest(design.config) != code:
            raise OsrBenchError("The backbone changed after this run was planned. Run again.")


@contextmanager
def opened(job: Job, workspace: Workspace) -> Iterator[JobContext]:
    """Yield a job's context, with its device selected and its warnings caught.

    Of the user's Python files, only those that the job's request names may run.
    """
    if workspace.threads:
        torch.set_num_threads(workspace.threads)
    machine = hardware.detect(
        workspace.device, compile=workspace.compile, deterministic=workspace.deterministic
    )
    machine = replace(machine, prefers_fused=workspace.fused)
    request = job.request
    planned_files = registry.files_named([request.method, request.data.reference, request.backbone])
    with (
        trust.only(planned_files, "This run's recipe", "Name a network with --backbone."),
        warnings.catch_warnings(record=True) as caught_warnings,
    ):
        warnings.simplefilter("always", UserWarning)
        context = JobContext(job, workspace, machine, caught_warnings)
        # The user's files have now run, so any switches that they set cannot overrule ours.
        with machine.selected():
            yield context
