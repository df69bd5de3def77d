"""Label new samples with an exported graph."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.method import Prediction
from osr_bench.models.card import Card
from osr_bench.models.graphs import formats, tokenizer_file
from osr_bench.models.graphs.graph import Graph
from osr_bench.models.graphs.inputs import GraphInputs
from osr_bench.models.guards import joined
from osr_bench.models.labelling import Model

if TYPE_CHECKING:
    from torch import nn


class GraphModel(Model):
    """A model that scores with an exported graph, on the CPU."""

    def __init__(self, graph: Graph, card: Card, tokenizer: TextTokenizer | None) -> None:
        super().__init__(card, tokenizer)
        self.inputs = GraphInputs(card, tokenizer)
        self.graph = graph

    @classmethod
    def read(cls, path: Path, *, trust_code: bool) -> GraphModel:
        if not path.is_file():
            raise UsageError(f"There is no file {path}.")
        graph, card = formats.format_of(path).read(path, trust_code=trust_code)
        return cls(graph, card, tokenizer_file.read(card, path))

    def rule_for(
        self, decision: str | None, accept: Rate, confidence: Rate
    ) -> tuple[OperatingPoint, float]:
        point = self.card.operating_point(decision, accept, confidence)
        if point.decision == "native" and self.card.decision != "native":
            raise UsageError("This graph was exported with a threshold, and has no native rule.")
        return super().rule_for(decision, accept, confidence)

    def score_array(self, x: Array) -> Prediction:
        prediction = self.run(x)
        if not np.isfinite(prediction.score).all():
            raise FloatingPointError("The graph's scores are not all finite.")
        if self.card.own_rule and self.card.decision == "native":
            return prediction
        return Prediction(prediction.label, prediction.score)

    def run(self, x: Array) -> Prediction:
        """Return the graph's three outputs, as a client gets them."""
        size = self.inputs.batch_size
        batches = (self.inputs.feed(x[start : start + size]) for start in range(0, len(x), size))
        return joined([Prediction(**self.graph.run(batch)) for batch in batches])

    def as_module(
        self, decision: str | None = None, accept: Rate = None, confidence: Rate = None
    ) -> nn.Module:
        module = self.graph.module()
        from osr_bench.models.detector_module import Thresholded

        point, threshold = self.rule_for(decision, accept, confidence)
        if point.decision == "native" and self.card.own_rule:
            return module
        return Thresholded(module, threshold)
