"""Save and find the fitted model behind a record in the cache."""

import hashlib
from dataclasses import replace
from pathlib import Path

from osr_bench.backbones.design import Design
from osr_bench.data.spec import DataRequest
from osr_bench.data.table_encoding import TableEncoding
from osr_bench.models.card import Card, EncoderCard
from osr_bench.models.files import EncoderFiles, ModelFiles
from osr_bench.recipe import Recipe
from osr_bench.results.labels import run_label
from osr_bench.results.record import Record
from osr_bench.storage import cache, encoders
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

WEIGHTS = "weights"  # the file in a network's entry
_STATE = "state"  # the file in a model's entry


def save(
    root: Path,
    record: Record,
    state: bytes,
    backbone_recipe: Recipe,
    design: Design | None,
    network_key: str,
    network_sha256: str,
    encoder: EncoderCard | None,
    encoding: TableEncoding | None,
) -> None:
    """Store a method's fitted state, with a card that points to the network's own entry."""
    assert record.threshold is not None
    card = Card(
        label=run_label(record.spec, record.request),
        spec=record.spec,
        backbone_recipe=backbone_recipe,
        design=design,
        method=record.request.method,
        threshold=record.threshold,
        fingerprint=record.fingerprint,
        network_key=network_key,
        network_sha256=network_sha256,
        encoder=encoder,
        encoding=encoding,
        state_sha256=hashlib.sha256(state).hexdigest(),
    )
    writer = EntryWriter(cache.model_manifest(root, record.key))
    writer.add_bytes(_STATE, state, ".safetensors")
    notes = {
        "card": card.model_dump(mode="json"),
        "data": record.request.data.model_dump(mode="json"),
    }
    writer.replace({"label": card.label, **notes})


def find(root: Path, record: Record) -> ModelFiles | None:
    """Return the very model that made the record, if the cache holds it undamaged."""
    if not (model := CacheEntry.find(cache.model_manifest(root, record.key))):
        return None
    card = Card.model_validate(model.notes["card"])
    for name in ("spec", "fingerprint", "threshold"):
        if getattr(card, name) != getattr(record, name):
            return None
    if not card.spec.own_network and card.backbone_recipe != card.spec.recipe:
        return None
    network = CacheEntry.find(cache.weights_manifest(root, card.network_key))
    if not network or network.sha256(WEIGHTS) != card.network_sha256:
        return None
    # Unlike a record's request, these notes can only come from the user's own run.
    data = DataRequest.model_validate(model.notes["data"]) if "data" in model.notes else None
    files = ModelFiles(card, model.file(_STATE), network.file(WEIGHTS), card.method, data=data)
    if not card.encoder:
        return files
    encoder = encoders.find(root, card.encoder.key)
    if not encoder or encoder.sha256(encoders.WEIGHTS) != card.encoder.weights_sha256:
        return None
    paths = encoder.file(encoders.WEIGHTS), encoder.file(encoders.TOKENIZER)
    return replace(files, encoder=EncoderFiles(*paths))
