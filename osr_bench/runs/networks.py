"""A run's trained network and its outputs: from the cache, or made and put there."""

import json
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from osr_bench import progress
from osr_bench.data.split import labels
from osr_bench.dataset import Array, Part
from osr_bench.errors import OsrBenchError
from osr_bench.files import file_digest, locked, publish
from osr_bench.method import Method, NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.runs import cache
from osr_bench.runs.job import Job
from osr_bench.runs.problems import Problem
from osr_bench.runs.resolve import weights_digest
from osr_bench.training import backbone, loop, weights
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract


def untrained(method: Method, recipe: Recipe, published: Path | None = None) -> nn.Module:
    if isinstance(method, NetworkMethod):
        return method.build(recipe)
    return backbone.build(method.task, published)


def restored(method: Method, recipe: Recipe, path: Path, hardware: Hardware) -> FrozenNetwork:
    state = weights.load(path)
    if state is None:
        raise OsrBenchError(f"The weights {path} are missing or damaged.")
    network = untrained(method, recipe)
    network.load_state_dict(state)
    return FrozenNetwork(network, hardware, mirror_average=recipe.mirror_average)


class CachedNetwork:
    def __init__(self, job: Job, method: Method, problem: Problem, root: Path, hardware: Hardware):
        self.job, self.method, self.problem, self.hardware = job, method, problem, hardware
        self.folder = cache.network_folder(root, job.network_key)
        self.path = cache.weights_path(root, job.network_key)
        self.about: dict[str, Any] = {}  # label, digest, seconds and hardware of the training
        self.extraction_seconds = 0.0

    def ensure(self, train: Part, *, afresh: bool = False) -> None:
        with locked(self.folder):
            if afresh or not self._intact():
                self._train(train, afresh)
        cache.touch(self.folder)

    @cached_property
    def frozen(self) -> FrozenNetwork:
        return restored(self.method, self.job.spec.recipe, self.path, self.hardware)

    def outputs(self, part: Part, name: str) -> dict[str, Array]:
        # Named after the weights too, so that a retrained network never meets old outputs.
        path = self.folder / f"outputs-{self.about['digest'][:12]}-{part.digest}.safetensors"
        with locked(path):
            outputs = cache.load_arrays(path)
            if outputs is None:
                started = time.perf_counter()
                outputs = extract(self.frozen, self.problem.checked(part).x, f"features of {name}")
                self.extraction_seconds += time.perf_counter() - started
                cache.save_arrays(path, outputs)
        return outputs

    def _intact(self) -> bool:
        try:
            self.about = json.loads((self.folder / "about.json").read_bytes())
            if self.about["digest"] == file_digest(self.path):
                return True
        except (FileNotFoundError, ValueError):
            if not self.path.exists():
                return False
        progress.warn(f"The cached network {self.folder} is damaged. Training it again.")
        return False

    def _train(self, part: Part, afresh: bool) -> None:
        spec, method, start = self.job.spec, self.method, self.job.weights
        recipe, checkpoint = spec.recipe, self.folder / "checkpoint.safetensors"
        if afresh:
            checkpoint.unlink(missing_ok=True)
        if start and weights_digest(start) != recipe.weights:
            raise OsrBenchError(f"{start} changed after this run was planned. Run again.")
        samples = self.problem.checked(part, labelled=True)
        loop.reseed(spec.seed)
        network = untrained(method, recipe, start if recipe.pretrained else None)
        loop.prepare(network, samples.x)
        if start and not recipe.pretrained:
            backbone.load_checkpoint(network, start, will_train=recipe.epochs > 0)
        name = spec.method if spec.own_network else "backbone"
        loss = method.loss if isinstance(method, NetworkMethod) else backbone.loss
        data = samples.x, labels(samples)
        seconds = loop.train(
            network, loss, data, recipe, spec.seed, self.hardware, checkpoint, f"training {name}"
        )
        weights.save(self.path, network.state_dict())
        self.about = {
            "label": f"{name} ({recipe.network}) on {spec.dataset.name}, seed {spec.seed}",
            "digest": file_digest(self.path),
            "seconds": seconds,
            "hardware": self.hardware.describe(),
        }
        publish(self.folder / "about.json", json.dumps(self.about))
        checkpoint.unlink(missing_ok=True)
