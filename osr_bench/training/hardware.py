"""Choose how a network computes on its device, and describe that for a record."""

import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import torch

from osr_bench.core import progress
from osr_bench.recipe import Recipe
from osr_bench.training import devices, switches
from osr_bench.training.kernels import library

Compilation = Literal["never", "if it pays", "always"]


@dataclass(frozen=True)
class Hardware:
    """This class holds the device that a network runs on, and how the network computes there.

    Attributes:
        bfloat16: Whether training computes in bfloat16. A trained network never does.
        compile: When training uses `torch.compile`. "always" is the user's own wish.
        fused: Whether training uses the CPU kernels of `osr_bench.training.kernels`.
        prefers_fused: Whether those kernels are allowed. `--no-fused` forbids them.
        has_tiny_images: Whether the samples are too small for those kernels to gain anything.
    """

    device: torch.device
    bfloat16: bool = False
    compile: Compilation = "never"
    deterministic: bool = False
    fused: bool = False
    prefers_fused: bool = True
    has_tiny_images: bool = False

    def for_samples(self, shape: Sequence[int], recipe: Recipe) -> "Hardware":
        """Choose the precision and the kernels for one network, on samples of this shape."""
        if (recipe.input_size or max(shape[:2], default=0)) < library.SMALLEST_SIDE:
            return replace(self, has_tiny_images=True).for_recipe(recipe)
        return self.for_recipe(recipe)

    def for_recipe(self, recipe: Recipe) -> "Hardware":
        """Choose the precision and the kernels for one network."""
        if self.wants_kernels(recipe) and library.load():
            return replace(self, bfloat16=False, fused=True)
        return replace(self, bfloat16=self.bfloat16 and recipe.epochs > 0 and not recipe.float32)

    def wants_kernels(self, recipe: Recipe) -> bool:
        """Return whether our CPU kernels would train this network faster than torch's kernels.

        Our kernels compute convolutions in float32. On the built-in networks they beat even torch's
        bfloat16, unless the CPU has AMX.
        """
        if not self.prefers_fused or self.device.type != "cpu" or self.compile == "always":
            return False
        if not recipe.epochs or recipe.network == "mlp" or self.has_tiny_images:
            return False
        if not self.bfloat16 or recipe.float32:
            return True
        return recipe.is_built_in and "amx_bf16" not in _cpuinfo()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    @contextmanager
    def selected(self) -> Iterator[None]:
        """Set torch's global switches for a run, and put them back afterwards."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        with (
            switches.exact_float32(),
            switches.algorithms(self.device, deterministic=self.deterministic),
        ):
            yield

    def describe(self) -> dict[str, str | int | bool]:
        """Return the description of the hardware that a record stores."""
        is_cuda = self.device.type == "cuda"
        description: dict[str, str | int | bool] = {
            "device": self.device.type,
            "name": torch.cuda.get_device_name(self.device) if is_cuda else _processor_name(),
            "threads": torch.get_num_threads(),
            "precision": "bfloat16" if self.bfloat16 else "float32",
            "compiled": self.compile == "always",
            "deterministic": self.deterministic,
        }
        if self.fused:
            description["fused"] = True
        return description


def detect(
    name: str = "auto", *, compile: bool | None = None, deterministic: bool = False
) -> Hardware:
    """Return the hardware for a device's name, with the precision that the device supports.

    `compile=None` never compiles on a CPU, where compiling gains little or loses. Nor does it for a
    deterministic run, since the choice depends on measured times.
    """
    device = devices.device_named(name)
    compilation: Compilation = "never"
    if compile:
        compilation = "always"
    elif compile is None and device.type == "cuda" and not deterministic:
        compilation = "if it pays"
    if compilation != "never" and not _can_compile(device):
        compilation = "never"
        if compile:
            progress.warn(
                "--compile needs a C++ compiler, and Triton on a GPU. Going on without it."
            )
    return Hardware(device, _has_bfloat16(device), compilation, deterministic)


def guard_narrow_shortcuts(network: torch.nn.Module) -> None:
    """Keep strided 1×1 convolutions of few channels out of the channels-last layout.

    With fewer input channels than a vector register holds (8 with AVX2, 16 with AVX-512), their
    backward pass on a CPU overruns a buffer: it crashes, hangs or gives wrong gradients. See
    uxlfoundation/oneDNN#6035.
    """
    for layer in network.modules():
        if (
            isinstance(layer, torch.nn.Conv2d)
            and layer.kernel_size == (1, 1)
            and layer.stride != (1, 1)
            and layer.in_channels < 16
        ):
            layer.to(memory_format=torch.contiguous_format)
            layer.register_forward_pre_hook(lambda _, inputs: (inputs[0].contiguous(), *inputs[1:]))


def _has_bfloat16(device: torch.device) -> bool:
    """Return whether the device has native bfloat16. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # The CPU's flag is avx512_bf16, amx_bf16 or, on Arm, bf16.
    return device.type == "cpu" and "bf16" in _cpuinfo()


def _can_compile(device: torch.device) -> bool:
    compiler = shutil.which(os.environ.get("CXX", "g++"))
    return bool(compiler) and (device.type != "cuda" or find_spec("triton") is not None)


def _cpuinfo() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def _processor_name() -> str:
    names = (line.split(":", 1)[1] for line in _cpuinfo().splitlines() if "model name" in line)
    return next(names, platform.processor() or platform.machine()).strip()
