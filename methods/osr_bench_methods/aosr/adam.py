"""Take Adam's steps at a rate that falls linearly to 0."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8  # These are the defaults of torch's Adam.


def adam(
    parameters: Sequence[Tensor],
    gradients_at: Callable[[int], Sequence[Tensor]],
    steps: int,
    rate: float,
    pause_every: int,
) -> Iterator[None]:
    """Change `parameters` in place, and yield between each `pause_every` steps and the next.

    `gradients_at` takes a step's number. Torch's own optimiser would import the compiler, which
    takes 2 seconds.
    """
    means = [torch.zeros_like(parameter) for parameter in parameters]
    squares = [torch.zeros_like(parameter) for parameter in parameters]
    for step in range(steps):
        if step > 0 and step % pause_every == 0:
            yield
        correction = math.sqrt(1 - SQUARE_DECAY ** (step + 1))
        size = rate * (1 - step / steps) * correction / (1 - MEAN_DECAY ** (step + 1))
        states = zip(parameters, gradients_at(step), means, squares, strict=True)
        for parameter, gradient, mean, square in states:
            mean.lerp_(gradient, 1 - MEAN_DECAY)
            square.lerp_(gradient * gradient, 1 - SQUARE_DECAY)
            parameter.detach().addcdiv_(mean, square.sqrt().add_(EPSILON * correction), value=-size)
