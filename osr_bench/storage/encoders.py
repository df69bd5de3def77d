"""Keep a text encoder in the cache, once for all the networks and models that use it."""

from pathlib import Path

from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

WEIGHTS, TOKENIZER = "weights", "tokenizer"  # the files of an encoder's entry


def find(root: Path, key: str) -> CacheEntry | None:
    return CacheEntry.find(_manifest(root, key))


def store(root: Path, key: str, weights: bytes, tokenizer: bytes, label: str) -> CacheEntry:
    writer = EntryWriter(_manifest(root, key))
    writer.add_bytes(WEIGHTS, weights, ".safetensors")
    writer.add_bytes(TOKENIZER, tokenizer, ".tokenizer")
    return CacheEntry(writer.path, writer.finish({"label": label}))


def _manifest(root: Path, key: str) -> Path:
    return cache.network_folder(root, key) / "encoder.json"
