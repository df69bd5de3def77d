"""Give a backbone a new head: a linear probe on its embeddings, or a head made of prompts."""

import copy
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from osr_bench.backbones import prompts
from osr_bench.backbones.adapter import Adapter
from osr_bench.core import progress
from osr_bench.data import split
from osr_bench.dataset import Array, Part
from osr_bench.pipeline import outputs
from osr_bench.pipeline.context import JobContext
from osr_bench.training.inference import FrozenNetwork

HELD_OUT = 0.2  # This share of the training samples chooses the probe's penalty.
Embed = Callable[[Part, str], Array]  # It takes a part, and its title for the progress bar.


def encoder_key(network: Adapter) -> str:
    """Return the key of the network without its head, which is the same for any set of classes."""
    head_prefixes = tuple(f"{name}." for name in network.anatomy.heads)
    state = {
        name: tensor
        for name, tensor in network.model.state_dict().items()
        if not name.startswith(head_prefixes)
    }
    # No order of classes is (-1,), so these embeddings never share a key with stored logits.
    return outputs.key_of(network.recipe, state, (-1,))


def embeddings_by(context: JobContext, network: Adapter, key: str) -> Embed:
    """Return the function that gives a part's embeddings. `key` is the network's `encoder_key`."""
    mirror = network.recipe.averages_mirrors(context.data.known.kind)

    @cache
    def frozen_copy() -> FrozenNetwork:
        return FrozenNetwork(copy.deepcopy(network), context.hardware, mirror_average=mirror)

    return lambda part, title: outputs.of_fixed(context, key, frozen_copy, part, title)[
        "embeddings"
    ]


def fit_probe(context: JobContext, network: Adapter, embed: Embed) -> tuple[dict[str, Any], float]:
    """Fit the network's probe, and return notes for the record and the fit's seconds."""
    from osr_bench.backbones import probe  # Importing scikit-learn takes a second.

    def embeddings_and_labels(part: Part, title: str) -> tuple[Array, Array]:
        return embed(part, title), context.data.labels(part)

    x, y = embeddings_and_labels(context.train, "the training set")
    validation_x, validation_y = embeddings_and_labels(context.validation, "the validation set")
    started = time.perf_counter()
    with progress.track("fitting the probe"):
        fitted = probe.fit(x, y, split.hold_out(y, HELD_OUT, context.train.group_numbers()))
    accuracy = float((fitted.logits(validation_x).argmax(axis=1) == validation_y).mean())
    assert network.probe is not None
    network.probe.load_state_dict(
        {"weight": torch.from_numpy(fitted.weight), "bias": torch.from_numpy(fitted.bias)}
    )
    notes = {"probe_c": fitted.c, "probe_validation_accuracy": round(accuracy, 6)}
    return notes, time.perf_counter() - started


def set_zero_shot_head(context: JobContext, network: Adapter) -> float:
    """Fill the network's probe with the embeddings of the prompts, and return the seconds taken."""
    from osr_bench.backbones.dual_encoder import zero_shot_head

    job = context.job
    assert job.design and job.start_file and network.probe
    started = time.perf_counter()
    texts = prompts.texts_by_class(job.spec.recipe, job.spec.dataset.classes)
    head = zero_shot_head(
        job.design.config["dual_encoder"], job.start_file, texts, context.hardware.device
    )
    network.probe.load_state_dict(head)
    return time.perf_counter() - started
