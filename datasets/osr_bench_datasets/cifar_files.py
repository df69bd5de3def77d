"""Read CIFAR's batch files, binary or pickled, without running anything that they name."""

import io
import pickle
from typing import Any

import numpy as np

from osr_bench.dataset import Array

ROW = 3 * 32 * 32


class _Inert:
    """Stands in for whatever a pickle asks for, and only remembers its state."""

    state: Any = None

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _BatchUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        if module.split(".")[0] != "numpy" or name not in ("_reconstruct", "ndarray", "dtype"):
            raise pickle.UnpicklingError(f"{module}.{name} has no place in a CIFAR batch")
        return _Inert


def read_batch(name: str, content: bytes, *, fine: bool = False) -> tuple[Array, Array]:
    """Images (n, 32, 32, 3) and labels. CIFAR-100 has a coarse label, then the `fine` one."""
    if name.endswith(".bin"):
        rows = np.frombuffer(content, np.uint8).reshape(-1, 1 + fine + ROW)
        labels, planes = rows[:, -ROW - 1], rows[:, -ROW:]
    else:
        batch = _BatchUnpickler(io.BytesIO(content), encoding="bytes").load()
        labels, planes = (
            np.array(batch[b"fine_labels" if fine else b"labels"]),
            np.frombuffer(batch[b"data"].state[-1], np.uint8),
        )
    return planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels
