"""Keep the tokenizer of a model of texts in a file beside its graph."""

import hashlib
from pathlib import Path

from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.core.files import publish
from osr_bench.errors import UsageError
from osr_bench.models.card import Card


def beside(graph: Path) -> Path:
    return graph.with_suffix(".tokenizer.json")


def write(tokenizer: TextTokenizer, graph: Path) -> None:
    path = beside(graph)
    if path.exists() and not (path.is_file() and path.read_bytes() == tokenizer.content):
        raise UsageError(f"{path} exists, and is another tokenizer. Name a new file.")
    publish(path, tokenizer.content)


def read(card: Card, graph: Path) -> TextTokenizer | None:
    """Return the tokenizer beside a graph, or None if the model takes no texts."""
    if card.encoder is None:
        return None
    path = beside(graph)
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != card.encoder.tokenizer_sha256:
        raise UsageError(f"{graph} needs its tokenizer {path}, which is missing or has changed.")
    return TextTokenizer(content, card.encoder.model.max_tokens)
