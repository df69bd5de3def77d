"""Imitate one CUDA GPU on the CPU, with real values.

A tensor on the imitated GPU is a CPU tensor whose storage carries a mark. Python code sees it on
`cuda:0`, and gets CUDA's errors if it mixes devices, reads the tensor with NumPy, waits for the
GPU in the debug mode, or needs a kernel that deterministic algorithms forbid.

The imitation covers the calling thread alone, so runs must use the inline executor. It has no
cuDNN, TF32, Triton, streams or limit on memory, and `torch.compile` does nothing. The GPU shares
the CPU's default random generator, and code inside a backward pass is not checked. Neither
`torch.load` nor a default device can put tensors on this GPU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from tests.shared.cuda_imitation.mode import CudaMode
from tests.shared.cuda_imitation.placement import GPU, Generator

NAME = "Imitated GPU"
MEMORY_BYTES = 16 * 2**30


@contextmanager
def imitated_gpu(capability: tuple[int, int] = (7, 5)) -> Iterator[torch.device]:
    """Give torch a GPU of this compute capability, and take the GPU away afterwards."""
    # This call imports the compiler, which must not see the GPU while it is imported.
    without_compiler = torch.compiler.set_stance("force_eager")
    mode = CudaMode()
    with without_compiler, pytest.MonkeyPatch.context() as patch:
        for name, answer in _answers(capability).items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.cuda, "set_sync_debug_mode", mode.set_sync_debug_mode)
        patch.setattr(torch, "Generator", Generator)
        # These two would reach the driver through C++.
        patch.setattr(torch.accelerator, "is_available", lambda: False)
        patch.setattr(torch.nn.DataParallel, "scatter", _scatter_to_one_gpu)
        with mode:
            yield GPU


def _answers(capability: tuple[int, int]) -> dict[str, object]:
    """Return what each function of `torch.cuda` answers, whatever its arguments are."""
    major, minor = capability
    properties = SimpleNamespace(
        name=NAME, major=major, minor=minor, total_memory=MEMORY_BYTES, multi_processor_count=40
    )
    return {
        "is_available": True,
        "is_initialized": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": NAME,
        "get_device_capability": capability,
        "get_device_properties": properties,
        "get_arch_list": [f"sm_{major}{minor}"],
        "is_bf16_supported": major >= 8,
        "is_current_stream_capturing": False,
        "mem_get_info": (MEMORY_BYTES, MEMORY_BYTES),
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "set_rng_state": None,
        "manual_seed": None,
        "manual_seed_all": None,
        "set_device": None,
        "synchronize": None,
        "empty_cache": None,
    }


def _scatter_to_one_gpu(module, inputs, keywords, device_ids):
    def moved(value):
        return value.to(GPU) if isinstance(value, torch.Tensor) else value

    return [tuple(map(moved, inputs))], [{name: moved(value) for name, value in keywords.items()}]
