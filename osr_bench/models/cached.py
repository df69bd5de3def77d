"""The fitted model behind a record, in the cache."""

import hashlib
from pathlib import Path

from osr_bench.backbones.design import Design
from osr_bench.core.files import publish
from osr_bench.errors import UsageError
from osr_bench.models.files import CARD, STATE, Card, ModelFiles
from osr_bench.recipe import Recipe
from osr_bench.results.labels import run_label
from osr_bench.results.record import Record
from osr_bench.storage import cache


def save(
    root: Path,
    record: Record,
    state: bytes,
    backbone_recipe: Recipe,
    design: Design | None,
    network_key: str,
    network_sha256: str,
) -> None:
    assert record.threshold is not None
    card = Card(
        label=run_label(record.spec, record.request),
        spec=record.spec,
        backbone=backbone_recipe,
        design=design,
        method=record.request.method,
        threshold=record.threshold,
        fingerprint=record.fingerprint,
        network_key=network_key,
        network_sha256=network_sha256,
        state_sha256=hashlib.sha256(state).hexdigest(),
    )
    folder = cache.model_folder(root, record.key)
    publish(folder / STATE, state)
    publish(folder / CARD, card.to_json())


def find(root: Path, record: Record) -> ModelFiles | None:
    """None unless the cache holds the very model that made the record, undamaged."""
    folder = cache.model_folder(root, record.spec.key())
    try:
        card = Card.read(folder)
    except UsageError:
        return None
    if any(getattr(card, k) != getattr(record, k) for k in ("spec", "fingerprint", "threshold")):
        return None
    if not card.spec.own_network and card.backbone_recipe != card.spec.recipe:
        return None
    files = ModelFiles(
        card, folder / STATE, cache.network_file(root, card.network_key), card.method
    )
    if files.damaged():
        return None
    cache.note_use(folder)
    cache.note_use(files.network.parent)
    return files
