"""Per-sample predictions, kept beside a record, from which every metric can be recomputed."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import NO_THRESHOLD_RULE, THRESHOLD_RULE, calibrate, evaluate
from osr_bench.files import publishing
from osr_bench.method import Prediction
from osr_bench.results.record import Decided, Record

MAX_BYTES = 4 * 10**9
MAX_MATRIX_CLASSES = 128  # with more, a record has only the margins of its confusion matrices


@dataclass(frozen=True)
class Predictions:
    y: Array  # true labels of the known test samples
    validation: Prediction
    known: Prediction
    unknown: Mapping[str, Prediction]

    def arrays(self) -> dict[str, Array]:
        arrays = {"y": self.y.astype("<i8")}
        sets = {"validation": self.validation, "known": self.known}
        for name, prediction in (
            sets | {f"unknown/{k}": v for k, v in self.unknown.items()}
        ).items():
            arrays |= _flatten(name, prediction)
        return arrays

    def calibrated(self) -> tuple[float | None, str]:
        """The threshold and its rule. Test samples never stand in for validation samples."""
        scores = self.validation.score
        return (calibrate(scores), THRESHOLD_RULE) if len(scores) else (None, NO_THRESHOLD_RULE)

    def measure(
        self, name: str, n_classes: int, threshold: float | None, *, full: bool = False
    ) -> dict[str, Any]:
        """The measured fields of an unknown set's cell. `full` keeps even a large matrix."""
        unknown = self.unknown[name]
        common, decided = evaluate(self.y, self.known, unknown, n_classes, threshold)
        decisions = {
            k: Decided(metrics=m, confusion=c.tolist())
            if full or n_classes <= MAX_MATRIX_CLASSES
            else Decided(
                metrics=m,
                confusion=[],
                margins=np.stack([c.sum(1), c.sum(0), c.diagonal()]).tolist(),
            )
            for k, (m, c) in decided.items()
        }
        return {"count": len(unknown.label), "metrics": common, "decisions": decisions}

    def digest(self) -> str:
        return _digest(self.arrays())

    def save(self, record_path: Path) -> None:
        """The file is named after its content, so a record can never meet another run's."""
        arrays: dict[str, Any] = self.arrays()
        with publishing(path_of(record_path, self.digest())) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)


def path_of(record_path: Path, digest: str) -> Path:
    return record_path.with_name(f"{record_path.stem}.{digest[:8]}.npz")


def lie_beside(record: Record, record_path: Path) -> bool:
    return path_of(record_path, record.predictions).is_file()


def fingerprint(validation: Prediction) -> str:
    return _digest(_flatten("validation", validation))


def load(record: Record, record_path: Path) -> Predictions:
    path = path_of(record_path, record.predictions)
    if not path.is_file():
        raise UsageError(f"The per-sample predictions {path} are missing.")
    try:
        with np.load(path) as file:
            if sum(info.file_size for info in file.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 10**9} GB")
            arrays = dict(file)

        def one(name: str) -> Prediction:
            label, score = arrays[f"{name}/label"], arrays[f"{name}/score"]
            return Prediction(label, score, arrays.get(f"{name}/reject"))

        scored = (re.fullmatch(r"unknown/(.*)/score", name, re.DOTALL) for name in arrays)
        names = dict.fromkeys([*record.cells, *(found[1] for found in scored if found)])
        unknown = {name: one(f"unknown/{name}") for name in names}
        predictions = Predictions(arrays["y"], one("validation"), one("known"), unknown)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"The predictions {path} are damaged: {error}") from None
    if _digest(arrays) != record.predictions:
        raise UsageError(f"The predictions {path} are not those that the record was made from.")
    return predictions


def _flatten(name: str, prediction: Prediction) -> dict[str, Array]:
    return {f"{name}/{k}": value for k, value in vars(prediction).items() if value is not None}


def _digest(arrays: Mapping[str, Array]) -> str:
    content = hashlib.sha256()
    for name in sorted(arrays):
        content.update(name.encode() + np.ascontiguousarray(arrays[name]).tobytes())
    return content.hexdigest()[:24]
