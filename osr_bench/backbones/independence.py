"""Check that a network's outputs for a sample depend on that sample alone."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from osr_bench.backbones.modes import evaluating
from osr_bench.errors import UsageError

Forward = Callable[[Tensor], Mapping[str, Tensor]]
SAMPLES = 16  # `check` wants this many samples.
PASSES = 4  # The same samples pass several times, so that a low rate of dropout shows too.
# Each tolerance is a share of an output's largest value.
TOLERANCE = 1e-4  # This tolerance holds between float32 batches of the same size.
ALONE_TOLERANCE = 0.05  # Another batch size rounds differently.


@torch.no_grad()
def check(network: nn.Module, x: Tensor, title: str) -> None:
    """Refuse a network whose outputs are random, or depend on the rest of the batch.

    Args:
        network: The network to check, which keeps its training or evaluation mode.
        x: A few different samples.
        title: What the message calls the network.
    """
    half = len(x) // 2
    with torch.random.fork_rng([]), evaluating(network):
        first_pass, *repeats = (network(x[:half].clone()) for _ in range(PASSES))
        among_others = network(torch.cat([x[:1], x[1 - half :]]))
    if not isinstance(first_pass, Mapping):
        return  # The first real pass reports outputs of the wrong type.
    if not all(_agree(first_pass, repeat, slice(None), TOLERANCE) for repeat in repeats):
        raise UsageError(
            f"{title} gives random outputs in evaluation mode: the same samples got other values "
            "the second time. The usual cause is dropout that stays on. Use nn.Dropout, or write "
            "F.dropout(x, p, training=self.training)."
        )
    if not _agree(first_pass, among_others, slice(1), TOLERANCE):
        raise UsageError(
            f"{title} gives a sample other outputs when the rest of its batch changes, so no "
            "threshold would hold. The usual causes are BatchNorm without running statistics, a "
            "mean or softmax over axis 0, and attention without batch_first=True."
        )


@torch.no_grad()
def takes_one_sample(forward: Forward, sample: Tensor) -> bool:
    """Return whether a sample gets the same outputs alone as in a batch of two.

    A bare `squeeze()` in a network is enough to break a batch of a single sample.
    """
    in_a_pair = forward(torch.cat([sample, sample]))
    try:
        alone = forward(sample)
    except (RuntimeError, IndexError, ValueError):
        return False
    shapes_fit = all(alone[name].shape == pair[:1].shape for name, pair in in_a_pair.items())
    return shapes_fit and _agree(in_a_pair, alone, slice(1), ALONE_TOLERANCE)


def _agree(
    first: Mapping[str, Tensor], second: Mapping[str, Tensor], rows: slice, tolerance: float
) -> bool:
    """Return whether two passes give the same outputs in these rows.

    Values that are not finite count as equal, since the first real pass reports them.
    """
    return not any(
        (values[rows] - second[name][rows]).abs().max() > tolerance * values.abs().max()
        for name, values in first.items()
        if isinstance(values, Tensor) and values.is_floating_point() and values.numel()
    )
