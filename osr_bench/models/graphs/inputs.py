"""Name the inputs of an exported graph, and turn a model's samples into them."""

import numpy as np

from osr_bench.data.spec import DataSpec
from osr_bench.dataset import Array
from osr_bench.samples import OUTPUTS, outputs

OUTPUT_NAMES = ("label", "score", "reject")


def feed(data: DataSpec, x: Array) -> dict[str, Array]:
    """Return the graph's inputs by name, for samples that have the form of the model's data.

    A graph takes features as the user has them. If single precision would lose any feature, the
    graph takes float64.
    """
    if data.sample_kind == OUTPUTS:
        widths = outputs.widths(data.features)
        parts = dict(zip(widths, np.split(x, np.cumsum([*widths.values()]), 1), strict=False))
        return {name: np.array(part, order="C") for name, part in parts.items() if part.shape[1]}
    if not data.rescaled:
        return {"x": np.array(x, order="C")}
    offsets, units = offsets_and_units(data)
    return {"x": x * units + offsets}


def offsets_and_units(data: DataSpec) -> tuple[Array, Array]:
    """Return what is subtracted from each of the user's features, and what it is divided by."""
    offsets, units = np.zeros(data.shape), np.ones(data.shape)
    for index, offset, unit in data.rescaled:
        offsets[index], units[index] = offset, unit
    return offsets, units


def blank_samples(data: DataSpec, count: int) -> Array:
    return np.zeros((count, *data.shape), data.sample_kind.dtype)
