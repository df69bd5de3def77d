"""Give the answers of an export whose fitted state has no "version".

The thresholds of such an export were set on another score, so it must keep that score.
"""

from collections.abc import Mapping

from osr_bench.method import Array, Prediction


def earlier_prediction(state: Mapping[str, Array], head_logits: Array) -> Prediction | None:
    """Return what such a state predicts, or None for a state in today's form."""
    if "version" in state:
        return None
    from scipy.special import logsumexp

    known, unknown = head_logits[:, :-1], head_logits[:, -1]
    score = unknown - logsumexp(known, axis=1)
    return Prediction(known.argmax(axis=1), score, unknown > known.max(axis=1))
