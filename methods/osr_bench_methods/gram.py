"""Score a sample by how far the inner layers' Gram matrices leave their training range."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Batch, Inputs, Prediction

if TYPE_CHECKING:
    from torch import Tensor

CHUNK = 4096  # The statistics of this many samples are held at once.


def row_sums(layer: Tensor, orders: int) -> Tensor:
    """Return the p-th root of each row sum of Fᵖ Fᵖᵀ, for p from 1 to `orders`.

    F is a sample's feature map, as a matrix of channels by pixels. The sum of row i equals the sum
    over the pixels of Fᵖ_i · (Σ_j Fᵖ_j), so the Gram matrix itself is never built.
    """
    import torch

    pixels = layer.permute(0, 2, 3, 1).flatten(1, 2) if layer.ndim == 4 else layer
    # The values are scaled to at most 1, so that their powers cannot overflow.
    scale = pixels.abs().amax((1, 2), keepdim=True).clamp(min=1e-12)
    base = pixels / scale
    power = base.clone()
    roots = []
    for order in range(1, orders + 1):
        sums = (power.sum(2)[:, None] @ power)[:, 0]
        roots.append(sums.sign() * sums.abs() ** (1 / order))
        power *= base
    return torch.cat(roots, 1) * scale[:, 0] ** 2


class Gram(method.Method):
    """Gram matrices (Sastry and Oore, 2020).

    Formula: for each inner layer and each order p, take the row sums of the Gram matrix of the
    layer's p-th powers. A class's range for a row sum runs from the lowest to the highest value
    among the training samples that are predicted as that class. A layer's deviation adds up how
    far, relatively, a sample lies outside the ranges of its predicted class. The score is the sum
    over the layers of the deviation divided by its mean on the validation samples. The method has
    no rejection rule of its own.

    Departures: the deviations are normalised on validation samples, and never on test samples. Only
    each block's output is read, not every convolution and activation.
    """

    class Params(method.Params):
        orders: int = Field(10, ge=1, le=20, description="highest power p")

    images_only = True
    needs = ("layers",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        low, high = self._class_ranges(train)
        # A class that is never predicted takes the range of all classes together.
        has_range = np.isfinite(low)
        self.low = np.where(has_range, low, low.min(axis=0))
        self.high = np.where(has_range, high, high.max(axis=0))
        mean_deviations = self.map_outputs(validation, self._deviations).mean(axis=0)
        self.usual = np.where(mean_deviations > 0, mean_deviations, 1)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        score = (self._deviations(batch) / batch.tensor(self.usual)).sum(1)
        return Prediction(batch.logits.argmax(1), score)

    def _class_ranges(self, train: Inputs) -> tuple[Array, Array]:
        """Return each statistic's lowest and highest value, with a row for each predicted class."""
        predicted = train.logits.argmax(axis=1)
        low = high = None
        for start in range(0, len(predicted), CHUNK):
            rows = slice(start, start + CHUNK)
            values = self.layer_statistics(train.rows.take(rows), self._statistics)
            if low is None or high is None:  # The first chunk tells how many statistics there are.
                low = np.full((self.task.n_classes, values.shape[1]), np.inf, np.float32)
                high = -low
            for label in np.unique(predicted[rows]):
                members = values[predicted[rows] == label]
                low[label] = np.minimum(low[label], members.min(axis=0))
                high[label] = np.maximum(high[label], members.max(axis=0))
        assert low is not None and high is not None
        return low, high

    def _deviations(self, batch: Batch) -> Tensor:
        """Return the deviations, with a row for each sample and a column for each layer."""
        import torch

        predicted = batch.logits.argmax(1)
        values = batch.layer_statistics(self._statistics)
        low, high = batch.tensor(self.low)[predicted], batch.tensor(self.high)[predicted]
        below = (low - values) / (low.abs() + 1e-6)
        above = (values - high) / (high.abs() + 1e-6)
        outside = below.maximum(above).clamp(min=0)
        widths = np.diff([*self.starts, values.shape[1]]).tolist()
        return torch.stack([layer.double().sum(1) for layer in outside.split(widths, 1)], 1)

    def _statistics(self, layers: list[Tensor]) -> Tensor:
        """Return the row sums of all layers side by side.

        This also sets `starts`, the column at which each layer's row sums begin.
        """
        import torch

        sums = [row_sums(layer, self.params.orders) for layer in layers]
        widths = [layer_sums.shape[1] for layer_sums in sums]
        self.starts = np.cumsum([0, *widths[:-1]])
        return torch.cat(sums, 1)
