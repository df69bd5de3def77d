"""Divide one machine among worker processes."""

import os
import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

from osr_bench.core.options.declarations import Execution
from osr_bench.errors import UsageError
from osr_bench.pipeline.workspace import Workspace

# Without these variables, glibc hands each large tensor back to the kernel and faults it in again.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def worker_count(execution: Execution) -> int:
    """Return the number of workers: --jobs, or by default one for each device."""
    return execution.jobs or len(execution.device)


def workspaces(execution: Execution, workspace: Workspace) -> list[Workspace]:
    """Return a workspace for each worker, with the worker's device and its share of the cores.

    GPU numbers count within CUDA_VISIBLE_DEVICES, as in torch.
    """
    devices = list(execution.device)
    count = worker_count(execution)
    if count < len(devices):
        raise UsageError(f"--jobs {count} would leave some of the {len(devices)} devices idle.")
    names_an_accelerator = bool(set(devices) - {"cpu", "auto"})
    must_resolve_auto = "auto" in devices and (count > 1 or _may_have_a_gpu())
    if names_an_accelerator or must_resolve_auto:
        devices = _resolved_devices(devices, spread=count > 1)
    threads = execution.threads
    if not threads and count > 1:
        threads = max(_cores() // count, 1)
    return [
        workspace.model_copy(update={"device": device, "threads": threads})
        for device in islice(cycle(devices), count)
    ]


def environment(workspace: Workspace) -> dict[str, str]:
    """Return a worker process's environment variables, which libraries read as they load."""
    variables = ALLOCATOR | os.environ
    if workspace.threads:
        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        variables |= dict.fromkeys(names, str(workspace.threads))
    return variables


def _may_have_a_gpu() -> bool:
    """Return whether to ask torch about GPUs, so that an unusable GPU is refused before any run.

    A machine that shows no sign of a GPU is spared the import of torch.
    """
    return (
        "torch" in sys.modules
        or bool(shutil.which("nvidia-smi"))
        or Path("/dev/nvidiactl").exists()
    )


def _resolved_devices(devices: list[str], *, spread: bool) -> list[str]:
    """Check the devices with torch. With `spread`, a lone "auto" or "cuda" becomes every GPU."""
    import torch

    from osr_bench.training.hardware import device_named

    resolved = [device_named(name) for name in devices]
    if spread and devices in (["auto"], ["cuda"]) and resolved[0].type == "cuda":
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [str(device) for device in resolved]


def _cores() -> int:
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(limit)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
