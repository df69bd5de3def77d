"""Per-sample predictions, kept beside a record, from which every metric can be recomputed."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import publishing
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError
from osr_bench.evaluation import metrics
from osr_bench.evaluation.operating import CALIBRATED, OperatingPoint
from osr_bench.method import Prediction
from osr_bench.results.record import Decided, Record, predictions_path

MAX_BYTES = 4 * 10**9
MAX_MATRIX_CLASSES = 128  # with more, a record has only the margins of its confusion matrices


@dataclass(frozen=True)
class Predictions:
    y: Array  # true labels of the known test samples
    validation: Prediction
    known: Prediction
    unknown: Mapping[str, Prediction]
    # For the unknown sets that name their classes: the names, and each sample's index into them.
    classes: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)

    def arrays(self) -> dict[str, Array]:
        arrays = {"y": self.y.astype("<i8")}
        sets = {"validation": self.validation, "known": self.known}
        for name, prediction in (
            sets | {f"unknown/{k}": v for k, v in self.unknown.items()}
        ).items():
            arrays |= _flatten(name, prediction)
        for name, (names, y) in self.classes.items():
            arrays |= {f"unknown/{name}/classes": names, f"unknown/{name}/y": y.astype("<i8")}
        return arrays

    def calibrated(self) -> tuple[float | None, str]:
        """The threshold and its rule. Test samples never stand in for validation samples."""
        found = self.threshold(CALIBRATED)
        return found, metrics.NO_THRESHOLD_RULE if found is None else metrics.THRESHOLD_RULE

    def threshold(self, point: OperatingPoint) -> float | None:
        """None if there are too few validation samples."""
        scores = self.validation.score
        return (
            metrics.calibrate(scores, point) if 0 < point.rank(len(scores)) <= len(scores) else None
        )

    def at(self, point: OperatingPoint, name: str, n_classes: int) -> dict[str, float]:
        """All the metrics of an unknown set."""
        found = metrics.undecided(point, self.y, self.known, self.unknown[name], n_classes)
        return found | self.decided(point, name, n_classes)

    def decided(self, point: OperatingPoint, name: str, n_classes: int) -> dict[str, float]:
        """Those that need a decision."""
        sets = self.y, self.known, self.unknown[name]
        return metrics.decided_at(point, *sets, n_classes, self.threshold(point))

    def measure(
        self, name: str, n_classes: int, threshold: float | None, *, full: bool = False
    ) -> dict[str, Any]:
        """The measured fields of an unknown set's cell. `full` keeps even a large matrix."""
        unknown = self.unknown[name]
        common, decided = metrics.evaluate(self.y, self.known, unknown, n_classes, threshold)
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
        curves = metrics.curves(self.y, self.known, unknown, n_classes, self.validation.score)
        count = len(unknown.label)
        return {"count": count, "metrics": common, "decisions": decisions, "curves": curves}

    def digest(self) -> str:
        return _digest(self.arrays())

    def save(self, record_path: Path) -> None:
        """The file is named after its content, so a record can never meet another run's."""
        arrays: dict[str, Any] = self.arrays()
        with (
            publishing(predictions_path(record_path, self.digest())) as partial,
            partial.open("wb") as file,
        ):
            np.savez_compressed(file, **arrays)


def classes_of(parts: Mapping[str, Part]) -> dict[str, tuple[Array, Array]]:
    """Those of the unknown sets that name theirs."""
    named = {name: part.class_names() for name, part in parts.items() if part.class_names}
    for name, names in named.items():
        if len(names) != len(parts[name].rows()):
            raise UsageError(f"The unknown set {name!r} does not have one class for each sample.")
    return {name: np.unique(names, return_inverse=True) for name, names in named.items()}


def lie_beside(record: Record, record_path: Path) -> bool:
    return predictions_path(record_path, record.predictions).is_file()


def fingerprint(validation: Prediction) -> str:
    return _digest(_flatten("validation", validation))


def load(record: Record, record_path: Path) -> Predictions:
    path = predictions_path(record_path, record.predictions)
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
        classes = {
            name: (arrays[f"unknown/{name}/classes"], arrays[f"unknown/{name}/y"])
            for name in names
            if f"unknown/{name}/y" in arrays
        }
        predictions = Predictions(arrays["y"], one("validation"), one("known"), unknown, classes)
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
