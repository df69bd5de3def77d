"""Run a model of transformers as an encoder that gives one vector for each text."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.backbones.checkpoints import load_state
from osr_bench.backbones.text_model import TextModel
from osr_bench.dataset import Array

BATCH_TOKENS = {"cpu": 2048, "cuda": 32_768}


class TextEncoder(nn.Module):
    """This module maps token ids and their attention mask to embeddings.

    `weights` is a folder that transformers wrote. Without it, the weights are random.
    """

    def __init__(self, model: TextModel, weights: Path | None = None) -> None:
        from osr_bench.backbones.transformers_network import bare_encoder  # It needs an extra.

        super().__init__()
        self.model = model
        self.body = bare_encoder(model.transformer, weights)
        self.eval()

    @classmethod
    def load(cls, model: TextModel, file: Path) -> "TextEncoder":
        """Return the encoder whose `state_dict` a safetensors file holds."""
        with torch.random.fork_rng([]):  # The caller's random numbers go on undisturbed.
            encoder = cls(model)
        load_state(encoder, safetensors.torch.load_file(file))
        return encoder.requires_grad_(False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens: Tensor = self.body(input_ids=input_ids, attention_mask=attention_mask)[0].float()
        pooled = self._pooled(tokens, attention_mask[..., None])
        return F.normalize(pooled) if self.model.normalised else pooled

    def _pooled(self, tokens: Tensor, mask: Tensor) -> Tensor:
        if self.model.pooling == "cls":
            return tokens[:, 0]
        if self.model.pooling == "max":
            return tokens.masked_fill(mask == 0, -torch.inf).amax(1)
        if self.model.pooling == "lasttoken":
            mask = mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))
        return (tokens * mask).sum(1) / mask.sum(1)

    @torch.inference_mode()
    def embed(
        self, ids: Sequence[list[int]], advance: Callable[[int], None] = lambda count: None
    ) -> Array:
        """Return the embeddings of tokenised texts.

        A batch holds texts of one length, so no time goes into padding, and no text's embedding
        depends on the lengths of the others.
        """
        device = next(self.parameters()).device
        batch_tokens = BATCH_TOKENS.get(device.type, BATCH_TOKENS["cpu"])
        embeddings = np.empty((len(ids), self.model.width), np.float32)
        lengths = np.array(list(map(len, ids)))
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            batch_count = min(-(-len(rows) * length // batch_tokens), len(rows))
            for batch in np.array_split(rows, batch_count):
                x = torch.tensor([ids[row] for row in batch], device=device)
                embeddings[batch] = self(x, torch.ones_like(x)).numpy(force=True)
                advance(len(batch))
        return embeddings
