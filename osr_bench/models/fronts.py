"""The first step of a detector's module, which turns a graph's inputs into the network's batch."""

import torch
from torch import Tensor, nn

from osr_bench.data.spec import DataSpec
from osr_bench.data.table_encoding import TableEncoding
from osr_bench.errors import UsageError
from osr_bench.models.card import Card
from osr_bench.models.graphs.inputs import offsets_and_units


def front_of(card: Card) -> nn.Module:
    """Return the first step for any samples but texts, whose first step is their encoder."""
    return _TableFront(card.encoding) if card.encoding else _ArrayFront(card.spec.dataset)


class _ArrayFront(nn.Module):
    """This module takes images, vectors or given outputs."""

    offsets: Tensor | None
    units: Tensor | None

    def __init__(self, data: DataSpec) -> None:
        super().__init__()
        self.kind, self.shape = data.sample_kind, data.shape
        offsets = units = None
        if data.rescaled:
            offsets, units = map(torch.tensor, offsets_and_units(data))
        self.register_buffer("offsets", offsets)
        self.register_buffer("units", units)

    def forward(self, *inputs: Tensor) -> Tensor:
        x = torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0]
        if self.kind.is_image and (x.dtype != torch.uint8 or x.shape[1:] != self.shape):
            raise UsageError(f"The detector takes uint8 images of shape {self.shape}.")
        if self.offsets is not None and self.units is not None:
            x = (x - self.offsets) / self.units
        return self.kind.network_input(x if self.kind.is_image else x.float())


class _TableFront(nn.Module):
    """This module does what `TableEncoding.vectors` does, from any numbers and word indices."""

    medians: Tensor
    means: Tensor
    scales: Tensor
    flagged: Tensor
    flag_columns: Tensor
    flag_words: Tensor

    def __init__(self, encoding: TableEncoding) -> None:
        super().__init__()
        self.encoding = encoding
        for name in ("medians", "means", "scales"):
            self.register_buffer(name, torch.tensor(getattr(encoding, name), dtype=torch.float64))
        self.register_buffer("flagged", torch.tensor(encoding.flagged, dtype=torch.int64))
        columns, words = torch.tensor(encoding.flags, dtype=torch.int64).reshape(-1, 2).T
        self.register_buffer("flag_columns", columns.clone())
        self.register_buffer("flag_words", words.clone())

    def forward(self, *inputs: Tensor) -> Tensor:
        blocks = []
        if self.encoding.number_columns:
            numbers = inputs[0]
            is_missing = numbers.isnan()
            blocks.append(
                (torch.where(is_missing, self.medians, numbers) - self.means) / self.scales
            )
            if self.encoding.flagged:
                blocks.append(is_missing.float().index_select(1, self.flagged))
        if self.encoding.category_columns:
            blocks.append(inputs[-1].index_select(1, self.flag_columns) == self.flag_words)
        return torch.cat([block.float() for block in blocks], 1)
