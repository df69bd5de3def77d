"""The saved outputs of a network. Each row holds a sample's logits, and then its embedding."""

from collections.abc import Sequence

from osr_bench.samples.kind import SampleKind


class GivenOutputs(SampleKind):
    name = "outputs"
    has_samples = False


def widths(features: Sequence[str]) -> dict[str, int]:
    """Return the number of logits and the embedding's width, from the `features` of such data."""
    return {name: int(count) for count, name in map(str.split, features)}
