"""A job's trained network and its outputs: from the cache, or made and put there."""

import hashlib
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from osr_bench import cache, progress
from osr_bench.data.split import labels
from osr_bench.dataset import Array, Part
from osr_bench.errors import OsrBenchError
from osr_bench.files import locked, publish
from osr_bench.models.files import decode_arrays, encode_arrays
from osr_bench.pipeline.context import JobContext
from osr_bench.planning.resolve import start_digest
from osr_bench.schema import Checksummed
from osr_bench.training import assembly
from osr_bench.training.inference import FrozenNetwork, extract

ABOUT, RESUME = "about.json", "checkpoint.safetensors"


class About(Checksummed):
    """Written last, so a network without it is unfinished."""

    label: str
    digest: str  # of the network's file
    seconds: float
    hardware: dict[str, Any]


class CachedNetwork:
    def __init__(self, context: JobContext, key: str, about: About, content: bytes) -> None:
        self.context, self.key, self.about, self._content = context, key, about, content
        self.folder = cache.network_folder(context.workspace.cache, key)

    @cached_property
    def frozen(self) -> FrozenNetwork:
        context = self.context
        method, recipe = context.new_method(), context.job.spec.recipe
        return assembly.frozen(method, recipe, self._content, context.hardware)

    def outputs(self, part: Part, name: str) -> dict[str, Array]:
        # Named after the network's digest too, so that a retrained one never meets old outputs.
        path = self.folder / f"outputs-{self.about.digest[:12]}-{part.digest}.safetensors"
        with locked(path):
            if content := cache.read_checked(path):
                return decode_arrays(content)
            with self.context.timing("features"):
                x = self.context.data.checked(part).x
                outputs = extract(self.frozen, x, f"features of {name}")
            cache.write_checked(path, partial(encode_arrays, outputs))
        return outputs


def trained_network(context: JobContext) -> CachedNetwork:
    key = context.job.network_key
    with locked(cache.network_folder(context.workspace.cache, key)):
        return cached_network(context, key) or _train(context, key)


def cached_network(context: JobContext, key: str) -> CachedNetwork | None:
    path = cache.network_file(context.workspace.cache, key)
    if not (path.parent / ABOUT).exists():
        return None
    with suppress(OSError, ValueError):
        about = About.model_validate_json((path.parent / ABOUT).read_bytes())
        if hashlib.sha256(content := path.read_bytes()).hexdigest() == about.digest:
            cache.note_use(path.parent)
            return CachedNetwork(context, key, about, content)
    progress.warn(f"The cached network {path.parent} is damaged, and is trained again.")
    return None


def _train(context: JobContext, key: str) -> CachedNetwork:
    job, spec = context.job, context.job.spec
    if job.start_file and start_digest(job.start_file) != spec.recipe.weights:
        raise OsrBenchError(f"{job.start_file} changed after this run was planned. Run again.")
    path = cache.network_file(context.workspace.cache, key)
    name = spec.method if spec.own_network else "backbone"
    samples = context.data.checked(context.train, labelled=True)
    trained = assembly.trained(
        context.new_method(),
        spec.recipe,
        (samples.x, labels(samples)),
        context.hardware,
        start_file=job.start_file,
        resume_file=path.parent / RESUME,
        label=f"training {name}",
    )
    about = About(
        label=f"{name} ({spec.recipe.network}) on {spec.dataset.name}, seed {spec.seed}",
        digest=hashlib.sha256(trained.content).hexdigest(),
        seconds=trained.seconds,
        hardware=context.hardware.describe() | {"compiled": trained.compiled},
    )
    publish(path, trained.content)
    publish(path.parent / ABOUT, about.to_json())
    (path.parent / RESUME).unlink(missing_ok=True)
    return CachedNetwork(context, key, about, trained.content)
