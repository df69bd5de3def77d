"""Try a chosen backbone on known samples before any run. The cache remembers the outcome."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from osr_bench.backbones.design import Design
from osr_bench.core import settings
from osr_bench.data.opened import OpenedDataset
from osr_bench.dataset import Array, Part
from osr_bench.errors import Unavailable, UsageError
from osr_bench.recipe import Architecture, Identity, ImageInput, NamedParts, Recipe, fields_of
from osr_bench.storage.cache_entry import CacheEntry

ROUND = 4  # the number of samples of one class that follow each other
# These fields of a recipe can change the outcome of a trial.
_KEY_FIELDS = fields_of(Identity, Architecture, ImageInput, NamedParts)
_KEY_FIELDS -= {"layers", "prompts", "class_names"}


def try_out(
    recipe: Recipe,
    design: Design,
    start_file: Path | None,
    data: OpenedDataset,
    *,
    normalisation_is_given: bool,
) -> str:
    """Refuse a backbone that is plainly misused, and return a warning or an empty string."""
    known = data.encoded
    use = recipe.model_dump(mode="json", include=_KEY_FIELDS), recipe.probed, recipe.has_own_head
    # Only a network's own head depends on the classes, so the folds of `select` share one trial.
    samples = (known.train.digest, known.classes) if recipe.has_own_head else data.request.reference

    def try_backbone() -> dict[str, str]:
        from osr_bench.training import backbone_trial

        warning = backbone_trial.check(
            recipe,
            design,
            start_file,
            known,
            partial(_samples, data),
            normalisation_is_given=normalisation_is_given,
        )
        return {"label": f"the trial of {recipe.network}", "warning": warning}

    identity = ["trial", use, samples, known.shape, normalisation_is_given]
    notes = CacheEntry.notes_on_network(settings.cache_dir(), identity, try_backbone)
    return str(notes["warning"])


def _samples(data: OpenedDataset, count: int) -> tuple[Array, Array]:
    """Return `count` training samples, with their labels.

    A benchmark's training images may be absent, and then its validation samples stand in.
    """

    def draw_from(part: Part) -> tuple[Array, Array]:
        y = data.labels(part)
        chosen = _in_rounds(y)[:count]
        return np.concatenate(list(data.encoded_rows(part).take(chosen).batches())), y[chosen]

    train, validation = data.splits(None)
    with suppress(Unavailable, UsageError, OSError):
        if len(train.labels()):
            return draw_from(train)
    return draw_from(validation)


def _in_rounds(y: Array) -> Array:
    """Return all rows in a random order, in which the classes take turns with `ROUND` rows each."""
    shuffled = np.random.RandomState(0).permutation(len(y))
    rows = shuffled[np.argsort(y[shuffled], kind="stable")]
    place_in_class = np.arange(len(y)) - np.searchsorted(y[rows], y[rows])
    return rows[np.argsort(place_in_class // ROUND, kind="stable")]
