"""Choose the device that `--device` names, and refuse one that torch cannot use."""

import os
import re
import warnings

import torch

from osr_bench.core import progress
from osr_bench.errors import UsageError
from osr_bench.training import nvidia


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
    count = _gpu_count()
    if not count and (cause := _why_no_gpu()):
        raise UsageError(f"--device {name}: {cause}")
    if index >= count:
        raise UsageError(
            f"--device {name}: torch {torch.__version__} sees {_describe_gpus(count)}."
            " Use --device cpu or --device auto."
        )
    device = torch.device("cuda", index)
    _check_kernels(device)
    return device


def title(device: torch.device) -> str:
    """Return a device's name for the user, such as "the CPU" or "cuda:0 (NVIDIA A100)"."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return "the Apple GPU" if device.type == "mps" else "the CPU"


def _best_device_name() -> str:
    if _gpu_count():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    if cause := _why_no_gpu():
        progress.warn(f"The CPU is used. {cause}")
    return "cpu"


def _gpu_count() -> int:
    with warnings.catch_warnings(action="ignore"):  # `_why_no_gpu` says more than torch's warning.
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _why_no_gpu() -> str | None:
    return nvidia.why_unusable(torch.__version__, torch.version.cuda)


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
