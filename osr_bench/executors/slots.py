"""Divide one machine among worker processes."""

import os
import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

from osr_bench.core.options.declarations import Execution
from osr_bench.errors import UsageError
from osr_bench.pipeline.workspace import Workspace

# Without these, glibc hands each large tensor back to the kernel and faults it in again.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def workspaces(execution: Execution, workspace: Workspace) -> list[Workspace]:
    """A workspace for each worker. GPU numbers count within CUDA_VISIBLE_DEVICES, as in torch."""
    devices, count = list(execution.device), execution.jobs or len(execution.device)
    if count < len(devices):
        raise UsageError(f"--jobs {count} would leave some of the {len(devices)} devices idle.")
    if set(devices) - {"cpu", "auto"} or ("auto" in devices and (count > 1 or _may_have_a_gpu())):
        devices = _checked(devices, spread=count > 1)
    threads = execution.threads or (max(_cores() // count, 1) if count > 1 else None)
    return [
        workspace.model_copy(update={"device": device, "threads": threads})
        for device in islice(cycle(devices), count)
    ]


def environment(workspace: Workspace) -> dict[str, str]:
    """For a worker process. The libraries read these as they load."""
    variables = ALLOCATOR | os.environ
    if workspace.threads:
        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        variables |= dict.fromkeys(names, str(workspace.threads))
    return variables


def _may_have_a_gpu() -> bool:
    """A GPU that torch cannot use is refused before any run. Other machines skip torch's import."""
    return (
        "torch" in sys.modules
        or bool(shutil.which("nvidia-smi"))
        or Path("/dev/nvidiactl").exists()
    )


def _checked(devices: list[str], *, spread: bool) -> list[str]:
    import torch

    from osr_bench.training.hardware import device_named

    found = [device_named(name) for name in devices]
    if spread and devices in (["auto"], ["cuda"]) and found[0].type == "cuda":
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [str(device) for device in found]


def _cores() -> int:
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
