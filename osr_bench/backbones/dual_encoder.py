"""Use the two halves of a CLIP or SigLIP model: one embeds images, and the other makes a head."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.backbones import transformers_network
from osr_bench.core import progress
from osr_bench.errors import UsageError

TEXT_BATCH = 64


class ImageHalf(nn.Module):
    """This module embeds images in the space of the texts, with a length of 1.

    Its head only marks the embedding. The adapter's probe holds the zero-shot head, so that other
    prompts and classes can share the stored embeddings.
    """

    def __init__(self, settings: Mapping[str, Any], n_classes: int, weights: Path | None) -> None:
        super().__init__()
        model = transformers_network.whole_model(settings, weights)
        self.body = model.vision_model
        self.projection = getattr(model, "visual_projection", nn.Identity())  # SigLIP has none.
        width = getattr(self.projection, "out_features", self.body.config.hidden_size)
        self.head = nn.Linear(width, n_classes)

    def forward(self, x: Tensor) -> Tensor:
        is_other_size = x.shape[2:] != (self.body.config.image_size,) * 2
        pooled = self.body(pixel_values=x, interpolate_pos_encoding=is_other_size).pooler_output
        logits: Tensor = self.head(F.normalize(self.projection(pooled), dim=1))
        return logits


@torch.no_grad()
def zero_shot_head(
    settings: Mapping[str, Any],
    folder: Path,
    texts_by_class: Sequence[Sequence[str]],
    device: torch.device,
) -> dict[str, Tensor]:
    """Return the "weight" and the "bias" that turn an image's embedding into the model's logits.

    A class's direction is the mean of its texts' embeddings, each of length 1.
    """
    model = transformers_network.whole_model(settings, folder).eval()
    text_half = model.text_model.to(device)
    projection = getattr(model, "text_projection", nn.Identity()).to(device)
    texts = [text for class_texts in texts_by_class for text in class_texts]
    tokens = _tokens(model.config, folder, texts)
    embeddings = []
    with progress.track("embedding the prompts", len(texts)) as advance:
        for start in range(0, len(texts), TEXT_BATCH):
            batch = {name: x[start : start + TEXT_BATCH].to(device) for name, x in tokens.items()}
            embeddings.append(projection(text_half(**batch).pooler_output).cpu())
            advance(len(embeddings[-1]))
    by_class = F.normalize(torch.cat(embeddings), dim=1).unflatten(0, (len(texts_by_class), -1))
    weight = model.logit_scale.exp() * F.normalize(by_class.mean(1), dim=1)
    return {"weight": weight, "bias": torch.zeros(len(weight)) + getattr(model, "logit_bias", 0)}


def _tokens(config: Any, folder: Path, texts: list[str]) -> Mapping[str, Tensor]:
    """Return the texts as the model takes them, and refuse a text that it would cut."""
    from transformers import AutoTokenizer

    try:
        with transformers_network.quiet():
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        raise UsageError(f"transformers cannot load the tokeniser in {folder}: {error}") from error
    limit = config.text_config.max_position_embeddings
    for text, ids in zip(texts, tokenizer(texts, verbose=False)["input_ids"], strict=True):
        if len(ids) > limit:
            raise UsageError(
                f"The prompt {text!r} has {len(ids)} tokens, and the limit is {limit}."
            )
    # SigLIP reads the last position, so its texts must be padded as they were in its training.
    if config.model_type == "siglip":
        return dict(tokenizer(texts, padding="max_length", max_length=limit, return_tensors="pt"))
    return dict(tokenizer(texts, padding=True, return_tensors="pt"))
