"""Test whether a model rejects as many of its new samples as its validation samples promise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import rejected
from osr_bench.models.labelling import Model


@dataclass(frozen=True)
class Suspect:
    """A sample that deserves a look.

    Attributes:
        sample: The sample's file or name, or else its index.
        nearest: The known class that the sample is most like.
    """

    sample: str | int
    score: float
    nearest: str
    rejected: bool


@dataclass(frozen=True)
class TrafficReport:
    """What `monitor` found.

    Attributes:
        changed: Whether the number of rejections lies outside the expected range.
        verdict: The finding, in sentences.
        count: The number of samples.
        rejected: The number of samples that the model rejects.
        expected_low: The fewest rejections that raise no alarm.
        expected_high: The most rejections that raise no alarm.
        false_alarms: The probability of an alarm on unchanged traffic, or a bound on it.
        suspects: The samples with the highest scores, the rejected ones first.
    """

    changed: bool
    verdict: str
    count: int
    rejected: int
    expected_low: int
    expected_high: int
    false_alarms: float
    suspects: list[Suspect]


def report_on(model: Model, samples: Any, false_alarms: float, n_suspects: int) -> TrafficReport:
    """Compare the rejections among `samples` with those that unchanged traffic would have."""
    point, threshold = model.rule_for(None, None, None)
    names, prediction = model.score_samples(samples)
    card = model.card.model_copy(update={"own_rule": prediction.reject is not None})
    if not (rate := card.rejection_rate(point)):
        raise UsageError(
            "This model does not say how its validation samples fared, so there is nothing to "
            "compare with. Export it again, or `calibrate` it."
        )
    is_rejected = rejected(prediction, point.decision, threshold)
    count, n_rejected = len(is_rejected), int(is_rejected.sum())
    expected = rate.expected(count, false_alarms)
    if expected.fewest == 0 and expected.most == count:
        raise UsageError(
            f"Too few samples ({count:,}): even if all were rejected, that could be chance."
        )

    if n_rejected > expected.most:
        finding = "has changed: it holds more unknown samples, or the known ones look different"
    elif n_rejected < expected.fewest:
        finding = "has changed: it is more typical than the samples that set the model's rule"
    else:
        finding = "shows no change"
    verdict = (
        f"The traffic {finding}. The model rejects {n_rejected:,} of {count:,} samples "
        f"({n_rejected / count:.1%}), where {expected.fewest:,} to {expected.most:,} are expected. "
        f"Unchanged traffic leaves that range in {'' if rate.is_exact else 'at most '}"
        f"{100 * expected.false_alarms:.2g}% of such checks."
    )
    suspects = [
        Suspect(
            names[row] if names else row,
            float(prediction.score[row]),
            model.classes[prediction.label[row]],
            bool(is_rejected[row]),
        )
        for row in np.lexsort((-prediction.score, ~is_rejected))[:n_suspects].tolist()
    ]
    return TrafficReport(
        changed=not expected.fewest <= n_rejected <= expected.most,
        verdict=verdict,
        count=count,
        rejected=n_rejected,
        expected_low=expected.fewest,
        expected_high=expected.most,
        false_alarms=expected.false_alarms,
        suspects=suspects,
    )
