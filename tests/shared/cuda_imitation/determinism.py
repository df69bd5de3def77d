"""Refuse what CUDA refuses under `torch.use_deterministic_algorithms(True)`.

The lists follow that function's docstring. Linear interpolation of images and volumes is allowed
without antialiasing, because `interpolate` then switches to a deterministic formula.
"""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tests.shared.cuda_imitation.placement import tensors_in

# These are the names of autograd's nodes. Average pooling to 1×1 is a mean, and has no such node.
REFUSED_BACKWARD = (
    *("AdaptiveAvgPool", "AdaptiveMaxPool2D", "AvgPool3D", "FractionalMaxPool", "ReflectionPad"),
    *("UpsampleLinear1D", "UpsampleBilinear2DAa", "UpsampleBicubic2D", "GridSampler", "CtcLoss"),
)


def check(name: str, args: tuple, kwargs: dict[str, Any], result: Any) -> None:
    """Refuse a call on the GPU now, or its backward pass when that pass runs."""
    if _is_refused_forward(name, args, kwargs, result):
        _alert(name)
    for tensor in tensors_in([result]):
        node = tensor.grad_fn
        if name == "adaptive_avg_pool1d" and node:  # The function pools in 2D, and then squeezes.
            node = node.next_functions[0][0]
        if node and node.name().startswith(REFUSED_BACKWARD):
            node.register_prehook(partial(_alert, node.name()))


def _is_refused_forward(name: str, args: tuple, kwargs: dict[str, Any], result: Any) -> bool:
    if name in ("nll_loss", "cross_entropy"):  # Only the sum over a map of labels is refused.
        is_map = args[0].ndim > 2 and not args[1].is_floating_point()
        return is_map and kwargs.get("reduction") != "none"
    if name == "bincount":
        return len(tensors_in([args, kwargs.get("weights")])) > 1
    if name == "median":
        return not isinstance(result, Tensor)
    if name == "histc":
        return args[0].is_floating_point()
    return name == "put_" or name.startswith("max_unpool")


def _alert(kernel: str, *_gradients: object) -> None:
    if not torch.are_deterministic_algorithms_enabled():
        return
    message = (
        f"{kernel} does not have a deterministic implementation, but you set "
        "'torch.use_deterministic_algorithms(True)'."
    )
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, stacklevel=1)
