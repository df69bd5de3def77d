"""Check a text encoder against the training texts, and make a classifier that can tune it."""

import numpy as np
from torch import Tensor, nn

from osr_bench.backbones.text_encoder import TextEncoder
from osr_bench.backbones.text_model import MULTILINGUAL_ENCODER
from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.samples.rows import Rows

MAX_UNKNOWN_TOKENS = 0.2  # Beyond this share, the encoder was not made for the texts' script.
CHECKED_TEXTS = 1000
_PADDING = -1


def check_vocabulary(tokenizer: TextTokenizer, train: Rows, name: str) -> None:
    """Refuse an encoder that cannot read the training texts."""
    share = tokenizer.unknown_share(train[:: max(len(train) // CHECKED_TEXTS, 1)])
    if share > MAX_UNKNOWN_TOKENS:
        raise UsageError(
            f"The vocabulary of {name} lacks {share:.0%} of the texts' tokens. Choose an encoder "
            f"for their language, such as `--backbone {MULTILINGUAL_ENCODER}`."
        )


def token_rows(tokenizer: TextTokenizer, texts: Rows) -> Rows:
    """Return the texts as rows of token ids of one length, which `TokenClassifier` takes."""

    def tokenised(batch: Array) -> Array:
        rows = np.full((len(batch), tokenizer.max_tokens), _PADDING, np.int32)
        for row, ids in zip(rows, tokenizer.ids(batch), strict=True):
            row[: len(ids)] = ids
        return rows

    return texts.converted(tokenised)


class TokenClassifier(nn.Module):
    """An encoder and the network on its embeddings, which are trained together."""

    def __init__(self, encoder: TextEncoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder.requires_grad_(), head

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        mask = x != _PADDING
        longest = int(mask.sum(1).max())
        ids = x[:, :longest].long().clamp(min=0)
        outputs: dict[str, Tensor] = self.head(self.encoder(ids, mask[:, :longest].long()))
        return outputs
