"""Load the compiled C files, and call them with tensors."""

import ctypes
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from osr_bench.training.kernels import compiler

LANES = 16  # The widest vector has this many channels, and every narrower width divides it.
SMALLEST_SIDE = 12  # On smaller images, the kernels do not repay their compiling and their calls.


@cache
def load() -> ctypes.CDLL | None:
    """Load the kernels, or return None if there is no C compiler with OpenMP.

    The kernels run only on Linux, where OpenMP is sure to be the same library as torch's. Two such
    libraries would fight for the cores.
    """
    if sys.platform != "linux":
        return None
    try:
        # A private copy is loaded, since the cache's file may change or vanish after its check.
        with tempfile.TemporaryDirectory() as folder:
            library_file = Path(folder, "kernels.so")
            library_file.write_bytes(compiler.shared_library())
            return ctypes.CDLL(str(library_file))
    except (OSError, subprocess.CalledProcessError):
        return None


def is_eager(x: Tensor) -> bool:
    """Return whether `x` holds values, outside compilation, tracing and `torch.func`."""
    return (
        not torch.compiler.is_compiling()
        and type(x) is Tensor
        and torch._C._get_tracing_state() is None
        and not torch._C._are_functorch_transforms_active()
    )


def takes(x: Tensor) -> bool:
    """Return whether `x` is a batch of maps whose values the kernels can take."""
    return takes_values(x) and x.ndim == 4


def takes_values(x: Tensor) -> bool:
    """Return whether `x` holds float32 values on a CPU, outside autocast."""
    return (
        is_eager(x)
        and (x.dtype, x.device.type) == (torch.float32, "cpu")
        and not torch.is_autocast_enabled("cpu")
    )


def call(name: str, sizes: tuple[int, ...], *tensors: Tensor | None) -> int:
    """Call a C function with a pointer to each tensor, and return its result.

    `sizes` holds the fields of the struct that is the function's first argument.
    """
    pointers = (ctypes.c_void_p(None if t is None else t.data_ptr()) for t in tensors)
    return int(getattr(load(), name)((ctypes.c_int64 * len(sizes))(*sizes), *pointers))


def lanes() -> int:
    """Return the number of channels in this CPU's vectors."""
    return call("lanes", ())


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
