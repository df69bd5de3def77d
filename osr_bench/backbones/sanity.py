"""Look in a backbone's outputs on known samples for signs that the backbone is misused."""

from collections.abc import Iterator

import numpy as np

from osr_bench.dataset import Array
from osr_bench.errors import UsageError

# The tolerance is a share of the largest logit. Given outputs may have been made in half precision.
HEAD_TOLERANCE = 0.01


def refuse_probabilities(logits: Array) -> None:
    if logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=5e-3):
        raise UsageError(
            "The backbone's logits are probabilities: each row adds up to 1. Give the values "
            "from before the softmax."
        )


def check_head(weight: Array, bias: Array, embeddings: Array, logits: Array) -> None:
    """Refuse a head that does not turn these embeddings into these logits."""
    fits = weight.shape == (logits.shape[1], embeddings.shape[1])
    error = np.abs(embeddings @ weight.T + bias - logits).max() if fits else np.inf
    if not error <= HEAD_TOLERANCE * np.abs(logits).max():
        raise UsageError(
            f"The backbone's head does not give its logits: embeddings @ weight.T + bias is off "
            f"by up to {error:.3g}. The embeddings must be the input of that very layer."
        )


def output_warnings(logits: Array, y: Array, *, fixed: bool) -> Iterator[str]:
    """Yield a warning if the logits are log-probabilities, or their accuracy is near chance.

    `fixed` says that the logits come from a head that the harness did not fit.
    """
    if logits.max() <= 0 and np.allclose(np.exp(logits).sum(axis=1), 1, atol=5e-3):
        yield (
            "The backbone's logits are log-probabilities, so every score that reads their size, "
            "such as mls or energy, is not the published one. Give the values from before the "
            "softmax."
        )
    accuracy = float((logits.argmax(axis=1) == y).mean())
    chance = 1 / logits.shape[1]
    if accuracy < min(chance + (1 - chance) / 5, 3 * chance):
        if fixed:
            causes = (
                "another class order (--class-order), another normalisation (backbone.mean and "
                "backbone.std), another image size (backbone.input_size) or weights for other data"
            )
        else:
            causes = "too few epochs, an unsuitable learning rate, or images that are too small"
        yield (
            f"The backbone's accuracy on known samples is {accuracy:.3f}, near chance "
            f"({chance:.3f}). The likely causes are {causes}."
        )
