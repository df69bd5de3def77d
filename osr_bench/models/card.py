"""Describe a fitted model, and derive its thresholds from the validation scores that it keeps."""

from pathlib import Path
from typing import Any

from osr_bench.backbones.design import Design
from osr_bench.backbones.text_model import TextModel
from osr_bench.core import progress
from osr_bench.core.schema import Frozen
from osr_bench.data.table_encoding import TableEncoding
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import NATIVE, USUAL_RATE, OperatingPoint, Rate, percent
from osr_bench.evaluation.rejection_rate import INTERVAL, RejectionRate
from osr_bench.method import Prediction
from osr_bench.models.training_sketch import TrainingSketch
from osr_bench.recipe import Recipe
from osr_bench.results import measuring, migrate
from osr_bench.results.record import damage_reported, parse_json
from osr_bench.results.spec import Spec

FORMAT = 3


class EncoderCard(Frozen):
    """The description of the text encoder that stands before a model's network."""

    key: str  # of its entry in the cache
    model: TextModel
    weights_sha256: str
    tokenizer_sha256: str


class Card(Frozen):
    """The description of a fitted model. A folder holds it as `model.json`, a graph as metadata."""

    format: int = FORMAT
    label: str
    spec: Spec
    backbone_recipe: Recipe
    design: Design | None = None
    method: str  # a registered name, or `file.py:Class`
    threshold: float
    fingerprint: str
    network_key: str
    network_sha256: str
    state_sha256: str
    encoder: EncoderCard | None = None  # if the samples are texts
    encoding: TableEncoding | None = None  # if the samples are table rows
    decision: str = "native"  # what `predict` uses unless it is told otherwise
    accept: float = USUAL_RATE  # the share of known samples that `threshold` accepts
    confidence: float | None = None  # the probability with which `threshold` accepts that share
    # For each decision, these are the reasons why its threshold may accept too few known samples.
    doubts: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    defects: tuple[str, ...] = ()  # what the release that fitted the model got wrong
    validation_scores: tuple[float, ...] = ()  # in rising order, for thresholds at other rates
    own_rule: bool = False  # whether the method is known to have a rule of its own
    own_rejections: int | None = None  # the number of validation samples that this rule rejects
    training_sketch: TrainingSketch | None = None
    code_sha256: dict[str, str] = {}  # noqa: RUF012  # the digest of each exported Python file

    @property
    def point(self) -> OperatingPoint:
        """The operating point that the model uses unless it is told otherwise."""
        return OperatingPoint(self.decision, self.accept, confidence=self.confidence)

    def operating_point(
        self, decision: str | None, accept: Rate, confidence: Rate = None
    ) -> OperatingPoint:
        """Return the user's operating point, completed by what the model was exported with."""
        if not decision:
            asks_for_threshold = accept is not None or confidence is not None
            if not (asks_for_threshold and self.decision == "native"):
                decision = self.decision
            if confidence is None:
                confidence = self.confidence
        accept = self.accept if accept is None else accept
        return OperatingPoint.of(decision, accept, confidence=confidence)

    def threshold_at(self, point: OperatingPoint) -> float:
        """Return the stored threshold if it is for `point`, or else derive the threshold."""
        if point.for_method(own_rule=False) == self.point.for_method(own_rule=False):
            return self.threshold
        return self._derived_threshold(point)

    def at(self, point: OperatingPoint) -> "Card":
        """Return the card of the same model, with `point` as its default decision and rate."""
        return self._with_point(point, self.threshold_at(point))

    def with_validation(self, validation: Prediction) -> "Card":
        """Return the card with the predictions of known samples that the model has not learnt."""
        reject = validation.reject
        update = {
            "validation_scores": tuple(sorted(validation.score.tolist())),
            "own_rule": reject is not None,
            "own_rejections": None if reject is None else int(reject.sum()),
        }
        return self.model_copy(update=update)

    def with_new_threshold(self, point: OperatingPoint) -> "Card":
        """Return the card at `point`, with the threshold that its validation scores give there."""
        return self._with_point(point, self._derived_threshold(point))

    def rejection_rate(self, point: OperatingPoint) -> RejectionRate | None:
        """Return the evidence on the false rejections at `point`, or None if the card has none."""
        count = len(self.validation_scores)
        if point.decision == "native" and self.own_rule:
            if self.own_rejections is None:
                return None
            return RejectionRate.of_own_rule(count, self.own_rejections)
        if not 0 < point.rank(count) <= count:
            return None
        return RejectionRate.of_threshold(self.validation_scores, point.rank(count))

    def warn_of(self, point: OperatingPoint) -> None:
        """Show any reason to doubt that the threshold at `point` accepts its rate."""
        count = len(self.validation_scores)
        doubts = list(self.doubts.get(point.decision, ()))
        if point != NATIVE and 0 < count < point.fewest:
            doubts.append(point.too_few(count))
        measuring.warn_of(doubts)

    def announce(self, point: OperatingPoint) -> None:
        """Show the range of the true rate of false rejections at `point`, and any doubts."""
        self.warn_of(point)
        if not (rate := self.rejection_rate(point)):
            return
        if rate.is_fixed:
            rule = f"The method's own rule rejects {rate.rejected:,} of {rate.count:,} validation "
            rule += "samples"
        else:
            rule = f"The threshold is set on {rate.count:,} samples to accept {point.promise}"
        low, high = rate.interval()
        decimals = 1 if high >= 0.02 else 3
        progress.say(
            f"{rule}. It will reject {low:.{decimals}%} to {high:.{decimals}%} of new known "
            f"samples (a {percent(INTERVAL)} interval)."
        )

    @classmethod
    def parse(cls, text: bytes, source: Path) -> "Card":
        """Read a stored card in today's form, and warn of the model's known defects."""
        content: dict[str, Any] = parse_json(text, source, "model", FORMAT)
        with damage_reported(str(source)):
            if content["format"] <= migrate.LAST_OLDER_FORMAT:
                content = migrate.card(content)
            card = cls.model_validate(content | {"format": FORMAT})
        for defect in card.defects:
            progress.warn(
                f"Do not rely on the model of {source}: {defect}. Run and export it again."
            )
        return card

    def to_json(self) -> str:
        return self.model_dump_json(indent=1)

    def _with_point(self, point: OperatingPoint, threshold: float) -> "Card":
        update = {"decision": point.decision, "accept": point.accept, "threshold": threshold}
        return self.model_copy(update=update | {"confidence": point.confidence})

    def _derived_threshold(self, point: OperatingPoint) -> float:
        if not (count := len(self.validation_scores)):
            raise UsageError(
                f"This model has no validation scores, so it accepts {percent(self.accept)} and "
                "no other rate. Export it again, from a run that has its per-sample predictions."
            )
        if point.rank(count) > count:
            raise UsageError(f"{point.too_few(count)}.")
        return self.validation_scores[point.rank(count) - 1]
