"""A curve holds a training's loss and validation accuracy by epoch, and can go to TensorBoard."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from osr_bench.core.files import writing
from osr_bench.core.schema import Frozen
from osr_bench.errors import UsageError


class Epoch(Frozen):
    """An epoch is one point of a training's curve.

    Attributes:
        epoch: The epoch's number, counted from 1.
        loss: The mean loss of the epoch's steps.
        accuracy: The accuracy on the validation samples, without mirror averaging.
    """

    epoch: int
    loss: float
    accuracy: float

    @classmethod
    def rounded(cls, epoch: float, loss: float, accuracy: float) -> Self:
        return cls(epoch=int(epoch), loss=float(f"{loss:.6g}"), accuracy=round(accuracy, 6))

    def __str__(self) -> str:
        return f"epoch {self.epoch}: loss {self.loss:.4g}, validation accuracy {self.accuracy:.3f}"


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise UsageError("--tensorboard needs `pip install 'osr-bench[tensorboard]'`.")


def to_tensorboard(folder: Path, curve: Sequence[Epoch]) -> None:
    """Write a curve to a folder as TensorBoard events, and remove the folder's earlier events.

    One file holds the whole curve, so a resumed or repeated training leaves no step twice.
    """
    from tensorboard.summary import Writer

    with writing(folder):
        earlier_files = list(folder.glob("events.out.tfevents.*"))
        writer = Writer(str(folder))
        for point in curve:
            writer.add_scalar("loss", point.loss, point.epoch)
            writer.add_scalar("validation accuracy", point.accuracy, point.epoch)
        writer.close()
        for file in earlier_files:
            file.unlink(missing_ok=True)
