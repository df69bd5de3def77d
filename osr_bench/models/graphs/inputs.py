"""Name the inputs of an exported graph, and turn a model's samples into them."""

import math
from dataclasses import dataclass

import numpy as np

from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.data.categories import code_of
from osr_bench.data.spec import DataSpec
from osr_bench.dataset import Array
from osr_bench.models.card import Card
from osr_bench.samples import OUTPUTS, outputs

OUTPUT_NAMES = ("label", "score", "reject")
CATEGORIES = "categories"  # the input that holds a table's categories
BATCH_VALUES = 1 << 21  # A graph gets about this many input values at once,
MAX_BATCH = 256  # and at most this many samples,
MAX_TEXTS = 16  # or this many texts, which are padded to the longest.


@dataclass(frozen=True)
class GraphInputs:
    """The inputs of one model's graph. A model of texts needs its tokenizer."""

    card: Card
    tokenizer: TextTokenizer | None

    @property
    def free_axes(self) -> tuple[int, ...]:
        """Return the axes of the inputs that may have any length."""
        return (0, 1) if self.tokenizer else (0,)

    @property
    def batch_size(self) -> int:
        if self.tokenizer:
            return MAX_TEXTS
        side = self.card.spec.first_recipe.input_size
        sample_values = 3 * side**2 if side else math.prod(self.card.spec.dataset.shape)
        return min(max(BATCH_VALUES // sample_values, 1), MAX_BATCH)

    def feed(self, x: Array) -> dict[str, Array]:
        """Return the inputs by name, for samples that have the form of the model's data.

        A graph takes features as the user has them. If single precision would lose any feature,
        the graph takes float64. A category is its index among the encoding's words.
        """
        data = self.card.spec.dataset
        if self.tokenizer:
            return self.tokenizer.padded(x)
        if encoding := self.card.encoding:
            return _filled({"numbers": encoding.numbers(x), CATEGORIES: encoding.word_indices(x)})
        if data.sample_kind == OUTPUTS:
            widths = outputs.widths(data.features)
            parts = np.split(x, np.cumsum([*widths.values()]), 1)
            return _filled(dict(zip(widths, parts, strict=False)))
        if not data.rescaled:
            return {"x": np.array(x, order="C")}
        offsets, units = offsets_and_units(data)
        return {"x": x * units + offsets}

    def examples(self) -> dict[str, Array]:
        """Return the inputs for two samples that are no user's."""
        if self.tokenizer:
            return self.feed(self.made_up(2))
        data = self.card.spec.dataset
        return self.feed(np.zeros((2, *data.shape), data.sample_kind.dtype))

    def made_up(self, count: int) -> Array:
        """Return some different samples, which are the same in every call."""
        if self.tokenizer:
            return np.array([" ".join(map(str, range(n, 2 * n + 2))) for n in range(count)], object)
        random, data = np.random.default_rng(0), self.card.spec.dataset
        kind, shape = data.sample_kind, (count, *data.shape)
        x = random.integers(0, 256, shape) if kind.is_image else random.normal(size=shape)
        if encoding := self.card.encoding:
            numbers = list(encoding.number_columns)
            x[:, numbers] = x[:, numbers] * encoding.scales + encoding.means
            for column in encoding.category_columns:
                x[:, column] = random.choice(list(map(code_of, encoding.words)), count)
        return x.astype(kind.dtype)


def offsets_and_units(data: DataSpec) -> tuple[Array, Array]:
    """Return what is subtracted from each of the user's features, and what it is divided by."""
    offsets, units = np.zeros(data.shape), np.ones(data.shape)
    for index, offset, unit in data.rescaled:
        offsets[index], units[index] = offset, unit
    return offsets, units


def _filled(inputs: dict[str, Array]) -> dict[str, Array]:
    """Return copies of the inputs that have any columns."""
    return {name: np.array(values, order="C") for name, values in inputs.items() if values.shape[1]}
