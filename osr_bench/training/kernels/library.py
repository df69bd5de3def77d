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
LANES = 16  # channels in the widest vector; every narrower one divides it


@cache
def load() -> ctypes.CDLL | None:
    """None without a C compiler that has OpenMP.

    Compiling takes about a second. Nothing is kept, so that a shared cache holds no code and no
    node of a cluster runs what was built for another. Only on Linux is OpenMP sure to be the
    same library as torch's, and two of them would fight for the cores.
    """
    if sys.platform != "linux":
        return None
    compiler, sources = os.environ.get("CC", "cc"), sorted(Path(__file__).parent.glob("*.c"))
    name, *options = shlex.split(compiler) or ["cc"]
    try:
        with tempfile.TemporaryDirectory() as folder:
            built = f"{folder}/kernels.so"
            command = [name, *FLAGS, *options, *map(str, sources), "-o", built]
            subprocess.run(command, check=True, capture_output=True)
            return ctypes.CDLL(built)
    except (OSError, subprocess.CalledProcessError):
        return None


def is_eager(x: Tensor) -> bool:
    """Whether `x` holds values, and is not being compiled, traced or mapped by `torch.func`."""
    return (
        not torch.compiler.is_compiling()
        and type(x) is Tensor
        and torch._C._get_tracing_state() is None
        and not torch._C._are_functorch_transforms_active()
    )


def takes(x: Tensor) -> bool:
    """Whether `x` is a batch of float32 maps on a CPU, outside autocast."""
    return (
        is_eager(x)
        and (x.ndim, x.dtype, x.device.type) == (4, torch.float32, "cpu")
        and not torch.is_autocast_enabled("cpu")
    )


def call(name: str, sizes: tuple[int, ...], *tensors: Tensor | None) -> int:
    """`sizes` are the fields of the function's first argument, a struct."""
    pointers = (ctypes.c_void_p(None if t is None else t.data_ptr()) for t in tensors)
    return int(getattr(load(), name)((ctypes.c_int64 * len(sizes))(*sizes), *pointers))


def lanes() -> int:
    """Channels in this CPU's vectors."""
    return call("lanes", ())


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
