"""Find the level from which logits are counted, for the methods that depend on that level.

Adding a constant to every logit leaves a classifier as it is. But that changes the ranking of a
method that multiplies by a logit, and negative logits reverse that ranking. The papers assume what
cross-entropy usually gives: a mean logit at or somewhat below 0. A network that ends in a
log-softmax, or that was trained with binary cross-entropy, is far from that.
"""

import numpy as np

from osr_bench.method import Array

# The mean logit usually lies in this range, in shares of the largest logit's lead over that mean.
LOWEST_MEAN, HIGHEST_MEAN = -0.5, 0.1


def logit_origin(train_logits: Array) -> float:
    """Return the least constant whose subtraction brings the mean logit into its usual range.

    The constant is 0 for usual logits, so the papers' formulas apply to them unchanged.
    """
    mean = float(train_logits.mean(dtype=np.float64))
    lead = float(train_logits.max(axis=1).mean(dtype=np.float64)) - mean
    return mean - min(max(mean, LOWEST_MEAN * lead), HIGHEST_MEAN * lead)
