"""Score a sample by its distance to the nearest class centre, in radii of that class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction

if TYPE_CHECKING:
    from torch import Tensor


class Adb(method.Method):
    """Adaptive decision boundary (Zhang, Xu and Lin, 2021): each class is a ball.

    Formula: the centre c of a class is its mean training embedding. Its radius r minimises the
    mean of | ‖z − c‖ − r |, and so is the class's median distance. The nearest centre gives the
    label, and the score is ‖z − c‖ / r.

    Departures: the paper rejects a score of 1 or more, which is half of the known samples. Its
    authors avoid that by fitting with dropout on, and by keeping the epoch with the best validation
    F1. Here the calibrated threshold stretches all radii by one factor instead. `boundary=median`
    applies the paper's rule as it is written.
    """

    class Params(method.Params):
        boundary: Literal["calibrated", "median"] = Field(
            "calibrated", description="stretch the radii on validation samples, or keep the medians"
        )

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        centres, radii = [], []
        for label in range(self.task.n_classes):
            members = train.embeddings[train.y == label].astype(np.float64)
            centres.append(members.mean(axis=0))
            radii.append(np.median(np.linalg.norm(members - centres[-1], axis=1)))
        self.centres = np.array(centres)
        # A class whose samples are all equal has no radius, so it borrows the usual one.
        is_point = np.array(radii) <= 1e-9 * np.abs(self.centres).max()
        usual_radius = 1.0 if is_point.all() else np.median(np.array(radii)[~is_point])
        self.radii = np.where(is_point, usual_radius, radii)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        z, centres = batch.embeddings.double(), batch.tensor(self.centres)
        label = (2 * z @ centres.T - centres.square().sum(1)).argmax(1)
        distance = (z - centres[label]).square().sum(1).sqrt()
        score = distance / batch.tensor(self.radii)[label]
        return Prediction(label, score, score >= 1 if self.params.boundary == "median" else None)
