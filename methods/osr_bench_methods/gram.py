"""Deviations of the inner layers' Gram matrices from their training range."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction

if TYPE_CHECKING:
    from torch import Tensor

CHUNK = 4096  # samples whose statistics are held at once


def row_sums(layer: Tensor, orders: int) -> Tensor:
    """For p = 1 to `orders`, the p-th root of each row sum of Fᵖ Fᵖᵀ, with F channels by pixels.

    Row i sums to Σ over pixels of Fᵖ_i · (Σ_j Fᵖ_j), so the matrix itself is never made.
    """
    import torch

    pixels = layer.permute(0, 2, 3, 1).flatten(1, 2) if layer.ndim == 4 else layer
    scale = pixels.abs().amax((1, 2), keepdim=True).clamp(min=1e-12)  # against overflow
    base = pixels / scale
    power, sums = base.clone(), []
    for order in range(1, orders + 1):
        rows = (power.sum(2)[:, None] @ power)[:, 0]
        sums.append(rows.sign() * rows.abs() ** (1 / order))
        power *= base
    return torch.cat(sums, 1) * scale[:, 0] ** 2


class Gram(method.Method):
    """Gram matrices (Sastry and Oore, 2020).

    Formula: for each inner layer and order p, take the row sums of the Gram matrix of its p-th
    powers, and their lowest and highest values over the training samples predicted as each class.
    A layer's deviation adds up how far, relatively, a sample lies outside the ranges of its
    predicted class. score = Σ over layers of deviation / mean deviation on the validation samples.
    It has no rule of its own.

    Departures: the normalising samples are validation samples, and never tested ones. Only each
    block's output is read, not every convolution and activation.
    """

    class Params(method.Params):
        orders: int = Field(10, ge=1, le=20, description="highest power p")

    images_only = True
    needs = ("layers",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        predicted, low, high = train.logits.argmax(axis=1), None, None
        for rows, values in self._statistics(train):
            if low is None or high is None:
                low = np.full((self.task.n_classes, values.shape[1]), np.inf, np.float32)
                high = -low
            for label in np.unique(predicted[rows]):
                members = values[predicted[rows] == label]
                low[label] = np.minimum(low[label], members.min(axis=0))
                high[label] = np.maximum(high[label], members.max(axis=0))
        assert low is not None and high is not None
        seen = np.isfinite(low)  # a class that is never predicted takes the range of all
        self.low, self.high = (
            np.where(seen, low, low.min(axis=0)),
            np.where(seen, high, high.max(axis=0)),
        )
        usual = self.deviations(validation).mean(axis=0)
        self.usual = np.where(usual > 0, usual, 1)

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(
            inputs.logits.argmax(axis=1), (self.deviations(inputs) / self.usual).sum(axis=1)
        )

    def deviations(self, inputs: Inputs) -> Array:
        """Of each sample in each layer."""
        predicted, result = inputs.logits.argmax(axis=1), []
        for rows, values in self._statistics(inputs):
            low, high = self.low[predicted[rows]], self.high[predicted[rows]]
            below, above = (
                (low - values) / (np.abs(low) + 1e-6),
                (values - high) / (np.abs(high) + 1e-6),
            )
            outside = np.maximum(np.maximum(below, above), 0)
            result.append(np.add.reduceat(outside, self.starts, axis=1, dtype=np.float64))
        return np.concatenate(result)

    def _statistics(self, inputs: Inputs) -> Iterator[tuple[slice, Array]]:
        import torch

        def reduce(layers: list[Tensor]) -> Tensor:
            sums = [row_sums(layer, self.params.orders) for layer in layers]
            self.starts = np.cumsum([0, *(one.shape[1] for one in sums[:-1])])
            return torch.cat(sums, 1)

        for start in range(0, len(inputs.logits), CHUNK):
            rows = slice(start, start + CHUNK)
            yield rows, self.layer_statistics(inputs.rows.take(rows), reduce)
