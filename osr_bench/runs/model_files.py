"""A fitted model on disk: in the cache, or exported to a folder of its own."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from osr_bench import registry, settings
from osr_bench.dataset import Array
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.files import file_digest, publish, publishing
from osr_bench.method import Method
from osr_bench.recipe import Recipe
from osr_bench.runs import cache
from osr_bench.runs import record as records
from osr_bench.runs.job import Job
from osr_bench.runs.record import Record
from osr_bench.runs.results import ResultsFolder
from osr_bench.runs.spec import Spec
from osr_bench.schema import Frozen, describe

FORMAT = 1
CARD, STATE, NETWORK, CODE = "model.json", "method.safetensors", "network.safetensors", "method.py"


class Card(Frozen):
    format: int = FORMAT
    label: str
    spec: Spec
    backbone: Recipe
    method: str  # a registered name, or `file.py:Class`
    threshold: float
    fingerprint: str
    network_key: str
    network_sha256: str
    state_sha256: str


@dataclass(frozen=True)
class ModelFiles:
    card: Card
    state: Path
    network: Path
    method: str

    def damaged(self) -> Path | None:
        expected = {self.state: self.card.state_sha256, self.network: self.card.network_sha256}
        return next(
            (p for p, d in expected.items() if not p.is_file() or file_digest(p) != d), None
        )


def save(folder: Path, job: Job, record: Record, state: Mapping[str, Array], network: str) -> None:
    cache.save_arrays(folder / STATE, state)
    card = Card(
        label=job.label,
        spec=job.spec,
        backbone=job.backbone,
        method=job.request.method,
        threshold=record.threshold,
        fingerprint=record.fingerprint,
        network_key=job.network_key,
        network_sha256=network,
        state_sha256=file_digest(folder / STATE),
    )
    publish(folder / CARD, card.model_dump_json(indent=1))


def cached_state(folder: Path, record: Record, network: str) -> dict[str, Array] | None:
    """The fitted state behind a record, if it is still there and fits the network."""
    card = _cached_card(folder, record)
    if card is None or card.network_sha256 != network:
        return None
    return cache.load_arrays(folder / STATE)


def locate(run: str | Path, results: Path, *, trust_code: bool = False) -> ModelFiles:
    """The model in an exported folder, or that of a record."""
    if (folder := Path(run)).is_dir() and (folder / CARD).exists():
        card = _read_card(folder / CARD)
        method = card.method
        if registry.split_file_reference(method):
            if not trust_code:
                raise UsageError(
                    f"Loading this model runs {folder / CODE}. If you trust that file, add "
                    "--trust-code (in Python, trust_code=True)."
                )
            method = f"{folder / CODE}:{card.spec.method}"
        files = ModelFiles(card, folder / STATE, folder / NETWORK, method)
        if damaged := files.damaged():
            raise UsageError(f"{damaged} is missing or damaged. Export the model again.")
        return files
    path = ResultsFolder(results).find(str(run))
    record = records.read(path)
    if isinstance(record, records.Failure):
        raise UsageError(f"{path} is a failed run: {record.error}")
    root = settings.cache_dir()
    folder = cache.model_folder(root, record.spec.key())
    if found := _cached_card(folder, record):
        files = ModelFiles(
            found, folder / STATE, cache.weights_path(root, found.network_key), found.method
        )
        if not files.damaged():
            cache.touch(folder)
            return files
    raise OsrBenchError(
        f"The fitted model of {path} is not in the cache. Make it again with "
        f"`osr-bench run --from {path} --results {results} --force`."
    )


def export(files: ModelFiles, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder.")
    copies, card = {STATE: files.state, NETWORK: files.network}, files.card
    if in_file := registry.split_file_reference(files.method):
        load_method(files)  # refuses a file that was edited after the fit
        copies[CODE] = in_file[0]
        card = card.model_copy(update={"method": f"{CODE}:{card.spec.method}"})
    for name, source in copies.items():
        with publishing(out / name) as partial:
            shutil.copyfile(source, partial)
    publish(out / CARD, card.model_dump_json(indent=1))


def load_method(files: ModelFiles) -> type[Method]:
    spec, cls = files.card.spec, registry.methods.load(files.method).cls
    if cls.version != spec.version or spec.code not in (None, registry.source_hash(cls)):
        raise UsageError(f"{spec.method} has changed since this model was fitted. Run it again.")
    return cls


def _read_card(path: Path) -> Card:
    try:
        return Card.model_validate(records.read_json(path, "model", FORMAT))
    except ValidationError as error:
        raise UsageError(f"{path} is damaged: {describe(error)}") from None


def _cached_card(folder: Path, record: Record) -> Card | None:
    try:
        card = _read_card(folder / CARD)
        intact = file_digest(folder / STATE) == card.state_sha256
    except (UsageError, OSError):
        return None
    return card if intact and card.fingerprint == record.fingerprint else None
