"""A training's loss and validation accuracy by epoch, and their export to TensorBoard."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from osr_bench.core.files import writing
from osr_bench.core.schema import Frozen
from osr_bench.errors import UsageError


class Epoch(Frozen):
    epoch: int  # counted from 1
    loss: float  # the mean of its steps
    accuracy: float  # on the validation samples, without mirror averaging

    @classmethod
    def of(cls, epoch: float, loss: float, accuracy: float) -> Self:
        return cls(epoch=int(epoch), loss=float(f"{loss:.6g}"), accuracy=round(accuracy, 6))

    def __str__(self) -> str:
        return f"epoch {self.epoch}: loss {self.loss:.4g}, validation accuracy {self.accuracy:.3f}"


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise UsageError("--tensorboard needs `pip install 'osr-bench[tensorboard]'`.")


def to_tensorboard(folder: Path, curve: Sequence[Epoch]) -> None:
    """One file holds the whole curve, so a resumed or repeated training leaves no step twice."""
    from tensorboard.summary import Writer

    with writing(folder):
        earlier = list(folder.glob("events.out.tfevents.*"))
        writer = Writer(str(folder))
        for one in curve:
            writer.add_scalar("loss", one.loss, one.epoch)
            writer.add_scalar("validation accuracy", one.accuracy, one.epoch)
        writer.close()
        for file in earlier:
            file.unlink(missing_ok=True)
