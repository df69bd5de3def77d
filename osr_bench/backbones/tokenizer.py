"""Turn texts into token ids, with a tokenizer's file that holds its length limit and padding."""

import json
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from osr_bench.backbones.text_model import TextModel
from osr_bench.dataset import Array
from osr_bench.errors import UsageError

_SPECIAL_TOKENS = 8  # No tokenizer adds more tokens than this around a text.
_BLOCK = 256  # This many long texts are tokenised at once.


class TextTokenizer:
    """A tokenizer of the `tokenizers` library. `content` is its tokenizer.json."""

    def __init__(self, content: bytes, max_tokens: int) -> None:
        self.content = content
        self.max_tokens = max_tokens

    @classmethod
    def of_folder(cls, folder: Path, model: TextModel) -> Self:
        """Load a published tokenizer, and write into it how the model cuts and pads texts."""
        from tokenizers import normalizers
        from transformers import AutoTokenizer

        try:
            published = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            tokenizer = published.backend_tokenizer
        except (OSError, ValueError, ImportError, AttributeError) as error:
            raise UsageError(
                f"transformers cannot load the tokenizer in {folder}: {error}"
            ) from None
        if model.lower_case:
            steps = [normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])]
            tokenizer.normalizer = normalizers.Sequence(steps)
        tokenizer.enable_truncation(model.max_tokens)
        pad_id = published.pad_token_id or 0
        tokenizer.enable_padding(pad_id=pad_id, pad_token=tokenizer.id_to_token(pad_id))
        return cls(tokenizer.to_str().encode(), model.max_tokens)

    def ids(self, texts: Sequence[str] | Array) -> list[list[int]]:
        """Return each text's token ids, without padding. A text has at least one."""
        return [encoded.ids or [0] for encoded in self._unpadded.encode_batch(list(texts))]

    def padded(self, texts: Sequence[str] | Array) -> dict[str, Array]:
        """Return the two inputs of an encoder, as a client of an exported graph makes them."""
        encoded = self._as_stored.encode_batch(list(texts))
        return {
            "input_ids": np.array([text.ids for text in encoded], np.int64),
            "attention_mask": np.array([text.attention_mask for text in encoded], np.int64),
        }

    def count_cut(self, texts: Sequence[str] | Array) -> int:
        """Return how many texts are too long. A text has no more tokens than bytes."""
        long = [text for text in texts if len(text.encode()) + _SPECIAL_TOKENS > self.max_tokens]
        blocks = (long[start : start + _BLOCK] for start in range(0, len(long), _BLOCK))
        return sum(
            len(encoded) > self.max_tokens
            for block in blocks
            for encoded in self._whole.encode_batch(block)
        )

    def report_of_cuts(self, cut: int, count: int) -> str:
        return (
            f"{cut:,} of {count:,} texts have more than {self.max_tokens:,} tokens, and were cut "
            "to that length."
        )

    def unknown_share(self, texts: Sequence[str] | Array) -> float:
        """Return the share of the texts' tokens that the vocabulary lacks."""
        model = json.loads(self.content)["model"]
        unknown = model.get("unk_id")
        if model.get("unk_token"):
            unknown = self._unpadded.token_to_id(model["unk_token"])
        encoded = self._unpadded.encode_batch(list(texts), add_special_tokens=False)
        ids = [token for text in encoded for token in text.ids]
        return ids.count(unknown) / max(len(ids), 1)

    @cached_property
    def _as_stored(self) -> Any:
        return self._loaded()

    @cached_property
    def _unpadded(self) -> Any:
        tokenizer = self._loaded()
        tokenizer.no_padding()
        return tokenizer

    @cached_property
    def _whole(self) -> Any:
        tokenizer = self._loaded()
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def _loaded(self) -> Any:
        if find_spec("tokenizers") is None:
            raise UsageError("A model of texts needs an extra: pip install 'osr-bench[hf]'")
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.content.decode())
