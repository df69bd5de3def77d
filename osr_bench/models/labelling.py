"""Label new samples, whether a fitted method or an exported graph scores them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import rejected
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.method import Prediction
from osr_bench.models.card import Card
from osr_bench.models.guards import joined
from osr_bench.models.readers import reader_for

if TYPE_CHECKING:
    from torch import nn

UNKNOWN = "unknown"


class Model(ABC):
    """A fitted model, as `osr_bench.load_model` returns it.

    Attributes:
        classes: The names of the known classes.
        shape: The shape of one sample: (height, width, channels), (features,), or () for a text.
        threshold: The score above which the calibrated decision rejects, at the model's own rate.
    """

    def __init__(self, card: Card, tokenizer: TextTokenizer | None) -> None:
        data = card.spec.dataset
        self.classes = data.classes
        self.shape = data.shape
        self.features = data.features
        self.threshold = card.threshold
        self.card = card
        self.tokenizer = tokenizer
        self.reader = reader_for(card.spec)
        self._announced_points: set[OperatingPoint] = set()

    def predict(
        self,
        samples: Any,
        decision: str | None = None,
        accept: Rate = None,
        confidence: Rate = None,
    ) -> pd.DataFrame:
        """Label samples. Their scores are those of the evaluation, up to rounding.

        Args:
            samples: A file, a folder, a PIL image, an array or a tensor, or a list of those.
                Images may have any size, and their channels first or last. Their values are
                integers from 0 to 255 or floats from 0 to 1, with no normalisation. A model of
                given outputs takes a dict of "logits" and "embeddings". A model of a table takes
                a data frame, or a dict for each row. A model of texts takes a `str` as a text, and
                a file as a `Path`.
            decision: "native" for the method's own rule, or "calibrated" or "conformal" for a
                threshold. The default is native, or the decision that the model was exported with.
            accept: The share of known samples that a threshold is to accept. Without a
                `decision`, it asks for a threshold.
            confidence: The probability with which the threshold must accept that share.

        Returns:
            A row for each sample: its `label` (a class or "unknown"), its `score` (higher is more
            unknown) and the `nearest` known class.
        """
        point, threshold = self.rule_for(decision, accept, confidence)
        names, prediction = self.score_samples(samples)
        nearest = np.array(self.classes)[prediction.label]
        label = np.where(rejected(prediction, point.decision, threshold), UNKNOWN, nearest)
        return pd.DataFrame({"label": label, "score": prediction.score, "nearest": nearest}, names)

    @abstractmethod
    def as_module(
        self, decision: str | None = None, accept: Rate = None, confidence: Rate = None
    ) -> nn.Module:
        """Return the whole detector as a torch module, with an exported graph's inputs.

        The module returns a dict of "label", "score" and "reject". The arguments are as for
        `predict`.
        """

    def rule_for(
        self, decision: str | None, accept: Rate, confidence: Rate
    ) -> tuple[OperatingPoint, float]:
        """Return the operating point that the arguments of `predict` ask for, and its threshold."""
        point = self.card.operating_point(decision, accept, confidence)
        threshold = self.card.threshold_at(point)
        if threshold == self.card.threshold:
            threshold = self.threshold  # The user may have changed this attribute.
        if point not in self._announced_points:
            self._announced_points.add(point)
            if point == self.card.point:
                self.card.warn_of(point)
            else:
                self.card.announce(point)
        return point, threshold

    def score_samples(self, samples: Any) -> tuple[list[str] | None, Prediction]:
        """Return the samples' names, if every sample has a name, and their prediction."""
        names: list[str] = []

        def pieces() -> Iterable[Array]:
            for piece_names, x in self.reader.pieces(samples):
                names.extend(piece_names or ())
                yield x

        prediction = self.score_pieces(pieces())
        return (names if len(names) == len(prediction.score) else None), prediction

    def score_pieces(self, pieces: Iterable[Array]) -> Prediction:
        """Return one prediction for arrays of samples that have the form of the model's data."""
        predictions, cut = [], 0
        try:
            with progress.only_on_a_terminal():
                for x in pieces:
                    predictions.append(self.score_array(x))
                    cut += self.tokenizer.count_cut(x) if self.tokenizer else 0
        except FloatingPointError as error:
            raise UsageError(f"{error} A sample may hold values far too large.") from error
        prediction = joined(predictions)
        if self.tokenizer and cut:
            progress.warn(self.tokenizer.report_of_cuts(cut, len(prediction.score)))
        return prediction

    @abstractmethod
    def score_array(self, x: Array) -> Prediction:
        """Predict samples that have the form of the model's data. No threshold is applied."""
