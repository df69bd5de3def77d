"""Set torch's global switches for the length of a run, and put them back afterwards."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# On CUDA, the backward passes of these functions add up in no fixed order, so torch refuses them
# when it is to be deterministic.
UNREPEATABLE_ON_CUDA = {
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "grid_sample",
    "interpolate",
    "pad",
}


@contextmanager
def exact_float32() -> Iterator[None]:
    """Make float32 mean float32.

    By default, cuDNN's convolutions round to TF32 on Ampere and later GPUs, which keeps 10 of the
    23 bits. A user's code may have asked the same of matrix products.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    operations = cudnn.conv, cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul
    before = [operation.fp32_precision for operation in operations]

    def set_precisions(precisions: Sequence[str]) -> None:
        # torch has two sets of switches, and raises an error later if they disagree.
        convolution, _, product, cpu_product = precisions
        level = "high" if product == "tf32" else "highest"
        with warnings.catch_warnings(action="ignore"):
            cudnn.allow_tf32 = convolution == "tf32"
            torch.set_float32_matmul_precision("medium" if cpu_product == "bf16" else level)
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision

    set_precisions(["ieee"] * len(operations))
    try:
        yield
    finally:
        set_precisions(before)


@contextmanager
def algorithms(device: torch.device, *, deterministic: bool) -> Iterator[None]:
    """Choose between the fastest algorithms and those that repeat their results exactly."""
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    was_benchmarking = torch.backends.cudnn.benchmark
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if deterministic != was_deterministic:  # The call imports the compiler, which is slow.
        torch.use_deterministic_algorithms(deterministic)
    torch.backends.cudnn.benchmark = not deterministic
    try:
        with _DetourToCpu() if deterministic and device.type == "cuda" else nullcontext():
            yield
    finally:
        if deterministic != was_deterministic:
            torch.use_deterministic_algorithms(was_deterministic)
        torch.backends.cudnn.benchmark = was_benchmarking


class _DetourToCpu(TorchFunctionMode):
    """This mode computes on the CPU what has no deterministic gradient on CUDA.

    It reaches the functions that any network calls, whoever wrote the network.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if not _needs_detour(getattr(function, "__name__", ""), args, kwargs):
            return function(*args, **kwargs)
        on_cpu = [value.float().cpu() if isinstance(value, Tensor) else value for value in args]
        return function(*on_cpu, **kwargs).to(args[0].device, args[0].dtype)


def _needs_detour(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    if name not in UNREPEATABLE_ON_CUDA or not torch.is_grad_enabled():
        return False
    if not any(isinstance(x, Tensor) and x.is_cuda and x.requires_grad for x in args):
        return False
    if name == "pad":
        return kwargs.get("mode") == "reflect"
    if name == "interpolate":
        return not kwargs.get("mode", "nearest").startswith("nearest")
    is_global_mean = name.startswith("adaptive_avg") and args[1:] in ((1,), ((1, 1),), ([1, 1],))
    return not is_global_mean
