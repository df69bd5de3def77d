"""Give a backbone a new head: a linear probe on its embeddings of the known samples."""

import copy
import time
from functools import cache, partial
from typing import Any

import torch

from osr_bench.backbones import probe
from osr_bench.backbones.adapter import Adapter
from osr_bench.core import progress
from osr_bench.pipeline import outputs
from osr_bench.pipeline.context import JobContext
from osr_bench.training.inference import FrozenNetwork


def encoder_key(network: Adapter) -> str:
    """Of all that comes before the head, which is the same for any set of classes."""
    heads = tuple(f"{name}." for name in network.anatomy.heads)
    state = {k: t for k, t in network.model.state_dict().items() if not k.startswith(heads)}
    return outputs.key_of(network.recipe, state, (-1,))


def fit_probe(context: JobContext, network: Adapter, key: str) -> tuple[dict[str, Any], float]:
    """Returns notes on the probe, for the record, and the seconds that its fit took."""
    mirror = network.recipe.averages_mirrors(context.data.known.kind)
    frozen = cache(
        lambda: FrozenNetwork(copy.deepcopy(network), context.hardware, mirror_average=mirror)
    )
    of = partial(outputs.of_fixed, context, key, frozen)
    parts = {"the training set": context.train, "the validation set": context.validation}
    train, validation = (
        (of(part, name)["embeddings"], context.data.labels(part)) for name, part in parts.items()
    )
    started = time.perf_counter()
    with progress.track("fitting the probe"):
        fitted = probe.fit(train, validation)
    assert network.probe is not None
    network.probe.load_state_dict(
        {"weight": torch.from_numpy(fitted.weight), "bias": torch.from_numpy(fitted.bias)}
    )
    notes = {"probe_c": fitted.c, "probe_validation_accuracy": round(fitted.accuracy, 6)}
    return notes, time.perf_counter() - started
