"""Remember a few training samples by their digests, so that no threshold is set on such samples."""

import hashlib
from collections.abc import Iterable

import numpy as np

from osr_bench.core.schema import Frozen
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.samples.rows import Rows
from osr_bench.samples.texts import as_bytes

SIZE = 1000  # the most training samples that a sketch holds
MAX_SHARE = 0.1  # Calibration samples are refused if this share seems to be training samples.
MIN_DISTINCT = 0.95  # If fewer training samples are distinct, new samples will repeat them too.


def digests_of(x: Array) -> list[str]:
    """Return a short digest of each sample's values."""
    return [hashlib.blake2b(sample, digest_size=6).hexdigest() for sample in as_bytes(x)]


class TrainingSketch(Frozen):
    """The `digests` of a random subset of `count` training samples."""

    digests: tuple[str, ...]
    count: int

    @classmethod
    def of(cls, train: Rows) -> "TrainingSketch | None":
        """Return a sketch, or None for data in which equal samples are usual."""
        rows = np.sort(np.random.default_rng(0).permutation(len(train))[:SIZE])
        digests = {digest for x in train.take(rows).batches() for digest in digests_of(x)}
        if len(digests) < MIN_DISTINCT * len(rows):
            return None
        return cls(digests=tuple(sorted(digests)), count=len(train))

    def refuse_training_samples(self, digests: Iterable[str]) -> None:
        """Raise an error if many of the samples with these digests were used in training."""
        sketched = set(self.digests)
        is_sketched = [digest in sketched for digest in digests]
        share = min(np.mean(is_sketched) * self.count / len(sketched), 1)
        if share >= MAX_SHARE:
            raise UsageError(
                f"The model was trained on about {share:.0%} of these samples. Such samples score "
                "lower than new ones, so their threshold would reject too much. Calibrate on "
                "known samples that were collected since."
            )
