"""Read CIFAR's batch files, binary or pickled, without running anything that they name."""

import io
import pickle
from typing import Any

import numpy as np

from osr_bench.dataset import Array

IMAGE_BYTES = 3 * 32 * 32


class _Inert:
    """A stand-in for any class that a pickle asks for, which only remembers its state."""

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
    """Return a batch file's images (n, 32, 32, 3) and labels.

    Set `fine` for CIFAR-100, whose files have a coarse label before the fine label that we use.
    """
    if name.endswith(".bin"):
        label_bytes = 2 if fine else 1
        rows = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + IMAGE_BYTES)
        labels = rows[:, label_bytes - 1]
        planes = rows[:, label_bytes:]
    else:
        batch = _BatchUnpickler(io.BytesIO(content), encoding="bytes").load()
        labels = np.array(batch[b"fine_labels" if fine else b"labels"])
        planes = np.frombuffer(batch[b"data"].state[-1], np.uint8)
    return planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels
