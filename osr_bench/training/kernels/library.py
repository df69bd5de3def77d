"""Compile the C files for this CPU, and call them with tensors."""

import ctypes
import os
import shlex
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

FLAGS = "-O2", "-march=native", "-fopenmp", "-ffp-contract=fast", "-shared", "-fPIC"
LANES = 16  # The widest vector has this many channels, and every narrower width divides it.


@cache
def load() -> ctypes.CDLL | None:
    """Compile and load the kernels, or return None if there is no C compiler with OpenMP.

    Compiling takes about a second. Nothing is kept, so that a shared cache holds no code and no
    node of a cluster runs what was built for another node. The kernels run only on Linux, where
    OpenMP is sure to be the same library as torch's. Two such libraries would fight for the cores.
    """
    if sys.platform != "linux":
        return None
    sources = sorted(Path(__file__).parent.glob("*.c"))
    compiler, *options = shlex.split(os.environ.get("CC", "cc")) or ["cc"]
    try:
        with tempfile.TemporaryDirectory() as folder:
            library_file = f"{folder}/kernels.so"
            command = [compiler, *FLAGS, *options, *map(str, sources), "-o", library_file]
            subprocess.run(command, check=True, capture_output=True)
            return ctypes.CDLL(library_file)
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
    """Return whether the kernels can take `x`: float32 maps on a CPU, outside autocast."""
    return (
        is_eager(x)
        and (x.ndim, x.dtype, x.device.type) == (4, torch.float32, "cpu")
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
