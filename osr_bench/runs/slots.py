"""Divide one machine among worker processes."""

import os
from itertools import cycle, islice

from osr_bench.errors import UsageError
from osr_bench.runs.job import Place
from osr_bench.runs.matrix import Matrix

# Without these, glibc hands each large tensor back to the kernel and faults it in again.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def places(matrix: Matrix, place: Place) -> list[Place]:
    """A place for each worker. GPU numbers count within CUDA_VISIBLE_DEVICES, as in torch."""
    devices, count = list(matrix.device), matrix.jobs or len(matrix.device)
    if count < len(devices):
        raise UsageError(f"--jobs {count} would leave some of the {len(devices)} devices idle.")
    if set(devices) - {"cpu", "auto"} or (count > 1 and "auto" in devices):
        devices = _checked(devices, spread=count > 1)
    threads = matrix.threads or (max(_cores() // count, 1) if count > 1 else None)
    return [
        place.model_copy(update={"device": device, "threads": threads})
        for device in islice(cycle(devices), count)
    ]


def environment(place: Place) -> dict[str, str]:
    """For a worker process. The libraries read these as they load."""
    variables = ALLOCATOR | os.environ
    if place.threads:
        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        variables |= dict.fromkeys(names, str(place.threads))
    return variables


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
