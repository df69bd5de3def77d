"""Let torch compute the gradients that our kernels cannot, such as a gradient's gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def by_torch(
    plain: Callable[..., Tensor], inputs: Sequence[Any], wanted: Sequence[bool], dy: Tensor
) -> list[Tensor | None]:
    """Return the gradient of `plain(*inputs)` for each wanted input, and None for the others."""
    is_derived_again = torch.is_grad_enabled()
    with torch.enable_grad():
        y = plain(*inputs)
    chosen = [tensor for tensor, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    if not chosen:
        return [None] * len(wanted)
    gradients = iter(torch.autograd.grad(y, chosen, dy, create_graph=is_derived_again))
    return [next(gradients) if is_wanted else None for is_wanted in wanted]
