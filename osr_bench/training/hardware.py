"""Choose the device and its precision, and describe them."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import torch

from osr_bench.core import progress
from osr_bench.errors import UsageError
from osr_bench.recipe import Recipe
from osr_bench.training.kernels import library


@dataclass(frozen=True)
class Hardware:
    """This class holds the device that a network runs on, and how the network computes there.

    Attributes:
        must_compile: Whether the user asked for compilation, so that its failure is an error.
        fused: Whether training uses the CPU kernels of `osr_bench.training.kernels`.
        prefers_fused: Whether those kernels are allowed. `--no-fused` forbids them.
    """

    device: torch.device
    bfloat16: bool = False
    compile: bool = False
    deterministic: bool = False
    must_compile: bool = False
    fused: bool = False
    prefers_fused: bool = True

    def for_recipe(self, recipe: Recipe) -> "Hardware":
        """Choose the precision and the kernels for one network."""
        if self.wants_kernels(recipe) and library.load():
            return replace(self, bfloat16=False, fused=True)
        return replace(self, bfloat16=self.bfloat16 and not recipe.float32)

    def wants_kernels(self, recipe: Recipe) -> bool:
        """Return whether our CPU kernels would train this network faster than torch's kernels.

        Our kernels compute convolutions in float32. On the built-in networks they beat even torch's
        bfloat16, unless the CPU has AMX.
        """
        if not self.prefers_fused or self.device.type != "cpu" or self.compile:
            return False
        if not recipe.epochs or recipe.network == "mlp":
            return False
        if not self.bfloat16 or recipe.float32:
            return True
        return recipe.is_built_in and "amx_bf16" not in _cpuinfo()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    @contextmanager
    def selected(self) -> Iterator[None]:
        """Set torch's global switches for a run, and put them back afterwards."""
        was_deterministic = torch.are_deterministic_algorithms_enabled()
        was_benchmarking = torch.backends.cudnn.benchmark
        if self.deterministic:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        if self.deterministic != was_deterministic:  # The call imports the compiler, which is slow.
            torch.use_deterministic_algorithms(self.deterministic)
        torch.backends.cudnn.benchmark = not self.deterministic
        try:
            yield
        finally:
            if self.deterministic != was_deterministic:
                torch.use_deterministic_algorithms(was_deterministic)
            torch.backends.cudnn.benchmark = was_benchmarking

    def describe(self) -> dict[str, str | int | bool]:
        """Return the description of the hardware that a record stores."""
        is_cuda = self.device.type == "cuda"
        description: dict[str, str | int | bool] = {
            "device": self.device.type,
            "name": torch.cuda.get_device_name(self.device) if is_cuda else _processor_name(),
            "threads": torch.get_num_threads(),
            "precision": "bfloat16" if self.bfloat16 else "float32",
            "compiled": self.compile,
            "deterministic": self.deterministic,
        }
        if self.fused:
            description["fused"] = True
        return description


def detect(
    name: str = "auto", *, compile: bool | None = None, deterministic: bool = False
) -> Hardware:
    """Return the hardware for a device's name, with the precision that the device supports.

    `compile=None` compiles only on CUDA, since on a CPU compiling does not repay its start-up.
    """
    device = device_named(name)
    compiles_by_default = device.type == "cuda" and not deterministic
    wants_to_compile = compiles_by_default if compile is None else compile
    will_compile = wants_to_compile and _can_compile(device)
    if compile and not will_compile:
        progress.warn("--compile needs a C++ compiler, and Triton on a GPU. Going on without it.")
    return Hardware(
        device,
        bfloat16=_has_bfloat16(device),
        compile=will_compile,
        deterministic=deterministic,
        must_compile=bool(compile),
    )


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


def device_named(name: str) -> torch.device:
    """Return the device that `--device` names, and refuse a device that torch cannot use."""
    if name == "auto":
        name = _best_device_name()
    if not re.fullmatch(r"cpu|mps|cuda(:\d{1,2})?", name):
        raise UsageError(f"Unknown device {name!r}. A device is auto, cpu, mps, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UsageError("--device mps: this machine has no Apple GPU. Use --device cpu.")
    if device.type != "cuda":
        return device
    index = device.index or 0
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= count:
        raise UsageError(
            f"--device {name}: torch {torch.__version__} sees {_describe_gpus(count)}."
            " Use --device cpu or --device auto."
        )
    device = torch.device("cuda", index)
    _check_kernels(device)
    return device


def _best_device_name() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def _describe_gpus(count: int) -> str:
    """Return a phrase such as "2 CUDA GPUs", with the variable that may hide other GPUs."""
    phrase = f"{count or 'no'} CUDA GPU"
    if count > 1:
        phrase += "s"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        phrase += f" (CUDA_VISIBLE_DEVICES={visible})"
    return phrase


def _check_kernels(device: torch.device) -> None:
    """Refuse a GPU that torch was not built for, which would otherwise fail at its first use.

    Machine code (sm_80) runs on later GPUs of its own generation, and PTX (compute_80) runs on all
    later GPUs. AMD's targets have other names, and are not checked.
    """
    targets = torch.cuda.get_arch_list()
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(targets))
    major, minor = torch.cuda.get_device_capability(device)

    def runs_here(kind: str, built_major: int, built_minor: int) -> bool:
        if (built_major, built_minor) > (major, minor):
            return False
        return kind == "compute" or built_major == major

    if built and not any(runs_here(kind, int(a), int(b)) for kind, a, b in built):
        name = torch.cuda.get_device_name(device)
        raise UsageError(
            f"torch {torch.__version__} has no kernels for the {name} (sm_{major}{minor}): it "
            f"was built for {', '.join(targets)}. Install a build of torch that supports this "
            "GPU (see pytorch.org), or use --device cpu."
        )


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
