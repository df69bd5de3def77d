"""Look in a backbone's outputs on known samples for signs that the backbone is misused."""

from collections.abc import Iterator

import numpy as np

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.recipe import Recipe

# The tolerance is a share of the largest logit. Given outputs may have been made in half precision.
HEAD_TOLERANCE = 0.01
LARGEST_COSINE = 1.01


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


def refuse_rule_on_cosines(method: str, logits: Array, reject: Array) -> None:
    """Refuse a method whose own rule rejects most known samples because the logits are cosines."""
    if np.abs(logits).max() <= LARGEST_COSINE and reject.mean() > 0.5:
        raise UsageError(
            f"The backbone's logits lie between −1 and 1, as cosines do, so the rule of {method} "
            f"would reject {reject.mean():.0%} of the known samples. Use `--method mcm`, which is "
            "made for cosines, or multiply them by the model's scale, which is 100 for CLIP."
        )


def output_warnings(logits: Array, y: Array, recipe: Recipe) -> Iterator[str]:
    """Yield a warning if the logits are log-probabilities, or their accuracy is near chance."""
    if logits.max() <= 0 and np.allclose(np.exp(logits).sum(axis=1), 1, atol=5e-3):
        yield (
            "The backbone's logits are log-probabilities, so every score that reads their size, "
            "such as mls or energy, is not the published one. Give the values from before the "
            "softmax."
        )
    accuracy = float((logits.argmax(axis=1) == y).mean())
    chance = 1 / logits.shape[1]
    if accuracy < min(chance + (1 - chance) / 5, 3 * chance):
        if recipe.is_zero_shot:
            causes = "unsuitable prompts (--prompt) or names of the classes (--class-names)"
        elif recipe.has_own_head:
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
