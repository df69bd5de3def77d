"""Write, read and run a detector as the .pt2 file of `torch.export`."""

import zipfile
import zlib
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import nn
from torch.export import ExportedProgram

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.models.card import Card
from osr_bench.models.detector_module import Thresholded
from osr_bench.models.graphs import tracing
from osr_bench.models.graphs.graph import CARD_KEY, Graph, foreign_error


class TorchGraph(Graph):
    """An exported program. Its metadata are the file's extra files."""

    def __init__(self, program: ExportedProgram) -> None:
        self.program = program

    @classmethod
    def of(cls, program: ExportedProgram, input_names: list[str], card: Card) -> Self:
        return cls(program)

    @classmethod
    def read(cls, path: Path, *, trust_code: bool) -> tuple[Self, Card]:
        try:
            with zipfile.ZipFile(path) as archive:
                cards = [name for name in archive.namelist() if name.endswith(f"/extra/{CARD_KEY}")]
                if not cards or archive.testzip():
                    raise foreign_error(path)
                card = Card.parse(archive.read(cards[0]), path)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise foreign_error(path) from None
        if not trust_code:
            raise UsageError(
                f"Loading {path} can run code, as torch unpickles a .pt2 file. If you trust the "
                "file, add --trust-code."
            )
        try:
            with path.open("rb") as file, tracing.quiet():
                return cls(torch.export.load(file)), card
        except Exception as error:
            raise UsageError(f"torch {torch.__version__} cannot load {path}: {error}") from None

    def write(self, path: Path, metadata: dict[str, str]) -> None:
        with path.open("wb") as file, tracing.exporting():
            torch.export.save(self.program, file, extra_files=metadata)

    def run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        with torch.no_grad():
            outputs = self._module(*map(torch.from_numpy, inputs.values()))
        return {name: values.numpy() for name, values in outputs.items()}

    def with_threshold(self, threshold: float) -> Self:
        examples, _ = self.program.example_inputs
        module = Thresholded(self.module(), threshold)
        return type(self)(tracing.traced(module, examples, tracing.free_axes_of(self.program)))

    def module(self) -> nn.Module:
        return self._module

    @cached_property
    def _module(self) -> nn.Module:
        with tracing.quiet():
            return self.program.module()
