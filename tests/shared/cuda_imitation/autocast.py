"""Imitate CUDA's autocast with the CPU's, and with CUDA's lists in ATen/autocast_mode.h."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# CUDA's autocast computes these functions in float32, and the CPU's does so for only some of them.
IN_FLOAT32 = {
    *("acos", "asin", "cosh", "sinh", "tan", "erfinv", "reciprocal", "rsqrt", "softplus"),
    *("exp", "expm1", "log", "log10", "log2", "log1p", "logsumexp", "pow", "__pow__", "__rpow__"),
    *("sum", "prod", "cumsum", "cumprod", "softmax", "log_softmax", "interpolate"),
    *("norm", "linalg_norm", "linalg_vector_norm", "normalize", "cosine_similarity", "renorm"),
    *("layer_norm", "group_norm", "rms_norm", "dist", "pdist", "cdist"),
}
# A CPU without bfloat16 is very slow at these functions, so `_as_tensor_cores` computes them.
PRODUCTS = {"conv2d", "conv_transpose2d", "linear"}


def call(function: Callable[..., Any], name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Call a function on GPU tensors, in the precision that CUDA's autocast would choose."""
    if not torch.is_autocast_enabled("cuda"):
        return function(*args, **kwargs)
    dtype = torch.get_autocast_dtype("cuda")
    if name == "binary_cross_entropy":
        raise RuntimeError("binary_cross_entropy and BCELoss are unsafe to autocast.")
    if name in PRODUCTS:
        return _as_tensor_cores(function, args, kwargs, dtype)
    if name in IN_FLOAT32:
        return function(*(_cast(value, torch.float32) for value in args), **kwargs)
    with torch.autocast("cpu", dtype):
        return function(*args, **kwargs)


def _as_tensor_cores(
    function: Callable[..., Tensor], args: tuple, kwargs: dict[str, Any], dtype: torch.dtype
) -> Tensor:
    """Round the operands and the result to `dtype`, and add up the products in float32."""

    def rounded(value: Any) -> Any:
        return _cast(_cast(value, dtype), torch.float32)

    result = function(*map(rounded, args), **{key: rounded(kwargs[key]) for key in kwargs})
    return _cast(result, dtype)


def _cast(value: Any, dtype: torch.dtype) -> Any:
    """Cast a floating-point tensor, unless it is float64, which autocast leaves alone."""
    if isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64:
        return value.to(dtype)
    return value
