"""Divide one machine among worker processes."""

import os
import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from osr_bench.core.options.declarations import Execution
from osr_bench.errors import UsageError
from osr_bench.pipeline.workspace import Workspace
from osr_bench.training import nvidia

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
    if names_an_accelerator or ("auto" in devices and _may_have_a_gpu()):
        devices = _resolved_devices(devices, spread=count > 1)
    else:
        devices = ["cpu"]
    threads = execution.threads
    if not threads and count > 1:
        threads = max(_cores() // count, 1)
    return [
        workspace.model_copy(update={"device": device, "threads": threads})
        for device in islice(cycle(devices), count)
    ]


def device_titles(workspaces: Sequence[Workspace]) -> str:
    """Return the workers' devices for the user, such as "the CPU" or "cuda:0 (NVIDIA A100)"."""
    names = list(dict.fromkeys(workspace.device for workspace in workspaces))
    if names == ["cpu"]:
        return "the CPU"
    from osr_bench.training.devices import device_named, title

    return ", ".join(title(device_named(name)) for name in names)


def environment(workspace: Workspace) -> dict[str, str]:
    """Return a worker process's environment variables, which libraries read as they load."""
    variables = ALLOCATOR | os.environ
    if workspace.threads:
        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        variables |= dict.fromkeys(names, str(workspace.threads))
    return variables


def _may_have_a_gpu() -> bool:
    """Return whether to ask torch about GPUs, so that an unusable GPU is named before any run.

    A machine that shows no sign of a GPU is spared the import of torch.
    """
    has_amd_gpu = Path("/dev/kfd").exists()
    return (
        "torch" in sys.modules or sys.platform == "darwin" or has_amd_gpu or nvidia.may_be_present()
    )


def _resolved_devices(devices: list[str], *, spread: bool) -> list[str]:
    """Check the devices with torch. With `spread`, a lone "auto" or "cuda" becomes every GPU."""
    import torch

    from osr_bench.training.devices import device_named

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
