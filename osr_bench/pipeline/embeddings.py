"""Embed each text once, for all the seeds, class splits and methods that share an encoder."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from osr_bench.backbones.text_encoder import TextEncoder
from osr_bench.backbones.text_model import TextModel
from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.core import progress
from osr_bench.core.files import locked
from osr_bench.dataset import Array
from osr_bench.errors import OsrBenchError
from osr_bench.models.card import EncoderCard
from osr_bench.models.guards import check_finite
from osr_bench.planning.job import PublishedEncoder
from osr_bench.planning.starting_weights import start_digest
from osr_bench.recipe import Recipe
from osr_bench.samples.rows import Rows
from osr_bench.storage import cache, encoders
from osr_bench.storage.entry import Damaged, Entry, remove
from osr_bench.storage.writer import EntryWriter
from osr_bench.training import tensor_files

CHUNK = 8192  # the number of texts that a pass embeds before it saves them


class CachedEncoder:
    """A text encoder in the cache. Its module is built only if a text has no embedding yet."""

    def __init__(self, entry: Entry, model: TextModel, device: torch.device) -> None:
        self.entry, self.model, self.device = entry, model, device
        self.folder = entry.path.parent
        self._prefix = f"embeddings-{entry.sha256(encoders.WEIGHTS)[:12]}"

    @classmethod
    def of_published(
        cls, root: Path, published: PublishedEncoder, recipe: Recipe, device: torch.device
    ) -> "CachedEncoder":
        """Return a published encoder, and put it in the cache first if it is not there."""
        key, model, folder = published.key, published.model, published.folder
        with locked(cache.network_folder(root, key)):
            entry = encoders.find(root, key)
            if entry is None:
                if start_digest(folder) != recipe.weights:
                    raise OsrBenchError(f"{folder} changed after this run was planned. Run again.")
                weights = tensor_files.encode(TextEncoder(model, folder).state_dict())
                tokenizer = TextTokenizer.of_folder(folder, model).content
                entry = encoders.store(root, key, weights, tokenizer, recipe.network)
        return cls(entry, model, device)

    @property
    def card(self) -> EncoderCard:
        return EncoderCard(
            key=self.folder.name,
            model=self.model,
            weights_sha256=self.entry.sha256(encoders.WEIGHTS),
            tokenizer_sha256=self.entry.sha256(encoders.TOKENIZER),
        )

    @cached_property
    def tokenizer(self) -> TextTokenizer:
        content = self.entry.file(encoders.TOKENIZER).read_bytes()
        return TextTokenizer(content, self.model.max_tokens)

    def new_module(self) -> TextEncoder:
        return TextEncoder.load(self.model, self.entry.file(encoders.WEIGHTS))

    @cached_property
    def _module(self) -> TextEncoder:
        return self.new_module().to(self.device)

    def embeddings(self, texts: Rows) -> Array:
        """Return the texts' embeddings, and compute those that the cache lacks."""
        names, first, inverse = np.unique(texts.names(), return_index=True, return_inverse=True)
        embeddings = np.empty((len(names), self.model.width), np.float32)
        is_filled = np.zeros(len(names), bool)
        with locked(self.folder / self._prefix):
            for path in sorted(self.folder.glob(f"{self._prefix}-*.json")):
                if not is_filled.all():
                    _fill_from(path, names, embeddings, is_filled)
            if len(new := np.flatnonzero(~is_filled)):
                with progress.track("embedding texts", len(new)) as advance:
                    for start in range(0, len(new), CHUNK):
                        rows = new[start : start + CHUNK]
                        embeddings[rows] = self._compute(texts[first[rows]], names[rows], advance)
        return embeddings[inverse]

    def _compute(self, texts: Array, names: Array, advance: Callable[[int], None]) -> Array:
        embeddings = self._module.embed(self.tokenizer.ids(texts), advance)
        check_finite({"embeddings": embeddings})
        tag = hashlib.sha256(names.tobytes()).hexdigest()[:24]
        writer = EntryWriter(self.folder / f"{self._prefix}-{tag}.json", durable=False)
        writer.add("names", [names])
        writer.add("embeddings", [embeddings])
        writer.finish({})
        return embeddings


def _fill_from(path: Path, names: Array, embeddings: Array, is_filled: Array) -> None:
    """Copy the embeddings that a chunk has for the sorted `names`. A damaged chunk is deleted."""
    with suppress(Damaged):
        if chunk := Entry.open(path):
            stored_names = chunk["names"]
            places = names.searchsorted(stored_names).clip(max=len(names) - 1)
            if (is_wanted := names[places] == stored_names).any():
                embeddings[places[is_wanted]] = chunk["embeddings"][is_wanted]
                is_filled[places[is_wanted]] = True
        return
    progress.warn(f"The cached file {path} is damaged. It is made again.")
    remove(path)
