"""Save, load and measure the per-sample predictions that lie beside a record."""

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
from osr_bench.evaluation.operating import CALIBRATED, DECISIONS, OperatingPoint
from osr_bench.method import Prediction
from osr_bench.results.record import Decided, Record, predictions_path

MAX_BYTES = 4 * 10**9
MAX_MATRIX_CLASSES = 128  # With more classes, a record has only its confusion matrices' margins.


@dataclass(frozen=True)
class Predictions:
    """A run's prediction for each sample, from which every metric can be recomputed."""

    y: Array  # the true labels of the known test samples
    validation: Prediction
    known: Prediction
    unknown: Mapping[str, Prediction]
    # An unknown set that names its classes has the names here, with each sample's index into them.
    classes: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    # Each shifted known set has its true labels here, with its prediction.
    shifted: Mapping[str, tuple[Array, Prediction]] = field(default_factory=dict)
    # The group of each sample, under "validation", "known" or "unknown/NAME", if some are related.
    groups: Mapping[str, Array] = field(default_factory=dict)

    def arrays(self) -> dict[str, Array]:
        """Return all arrays under the names that they have in the file."""
        arrays = {"y": self.y.astype("<i8")}
        arrays |= _flatten("validation", self.validation)
        arrays |= _flatten("known", self.known)
        for name, prediction in self.unknown.items():
            arrays |= _flatten(f"unknown/{name}", prediction)
        for name, (names, y) in self.classes.items():
            arrays |= {f"unknown/{name}/classes": names, f"unknown/{name}/y": y.astype("<i8")}
        for name, (y, prediction) in self.shifted.items():
            arrays |= _flatten(f"shifted/{name}", prediction) | {
                f"shifted/{name}/y": y.astype("<i8")
            }
        for name, groups in self.groups.items():
            arrays[f"{name}/group"] = groups.astype("<i8")
        return arrays

    def calibrated(self) -> tuple[float | None, str]:
        """Return the usual threshold, or None, and the description of the rule that set it.

        Test samples never stand in for missing validation samples.
        """
        threshold = self.threshold(CALIBRATED)
        if threshold is None:
            return None, metrics.NO_THRESHOLD_RULE
        return threshold, metrics.THRESHOLD_RULE

    def threshold(self, point: OperatingPoint) -> float | None:
        """Return the threshold at a point, or None if there are too few validation samples."""
        scores = self.validation.score
        if not 0 < point.rank(len(scores)) <= len(scores):
            return None
        return metrics.calibrate(scores, point)

    def metrics_at(self, point: OperatingPoint, name: str, n_classes: int) -> dict[str, float]:
        """Return all metrics of the unknown set `name` at an operating point."""
        undecided = metrics.without_decision(
            point, self.y, self.known, self.unknown[name], n_classes
        )
        return undecided | self.decided_metrics_at(point, name, n_classes)

    def decided_metrics_at(
        self, point: OperatingPoint, name: str, n_classes: int
    ) -> dict[str, float]:
        """Return the metrics of the unknown set `name` that need a decision."""
        threshold = self.threshold(point)
        return metrics.decided_at(
            point, self.y, self.known, self.unknown[name], n_classes, threshold
        )

    def measure(
        self, name: str, n_classes: int, threshold: float | None, *, full: bool = False
    ) -> dict[str, Any]:
        """Return the measured fields of the cell of the unknown set `name`.

        If `full` is true, even a large confusion matrix is kept whole.
        """
        unknown = self.unknown[name]
        common, by_decision = metrics.evaluate(self.y, self.known, unknown, n_classes, threshold)
        keep_matrix = full or n_classes <= MAX_MATRIX_CLASSES
        decisions = {
            decision: _decided(values, confusion, keep_matrix=keep_matrix)
            for decision, (values, confusion) in by_decision.items()
        }
        curves = metrics.curves(self.y, self.known, unknown, n_classes, self.validation.score)
        count = len(unknown.label)
        return {"count": count, "metrics": common, "decisions": decisions, "curves": curves}

    def measure_shifted(self, name: str) -> dict[str, Any]:
        """Return the measured fields of the cell of the shifted set `name`."""
        y, prediction = self.shifted[name]
        accepted = {rule: self.accepted_share(name, OperatingPoint(rule)) for rule in DECISIONS}
        accuracy = float((prediction.label == y).mean())
        return {"count": len(y), "accuracy": accuracy, "accepted": accepted}

    def accepted_share(self, name: str, point: OperatingPoint) -> float | None:
        """Return the share of a shifted set that `point` accepts, or None without a threshold."""
        if (threshold := self.threshold(point)) is None:
            return None
        _, prediction = self.shifted[name]
        return float((~metrics.rejected(prediction, point.decision, threshold)).mean())

    def digest(self) -> str:
        return _digest(self.arrays())

    def save(self, record_path: Path) -> None:
        """Write the predictions beside a record.

        The file is named after its content, so a record can never meet another run's predictions.
        """
        arrays: dict[str, Any] = self.arrays()
        with (
            publishing(predictions_path(record_path, self.digest())) as partial,
            partial.open("wb") as file,
        ):
            np.savez_compressed(file, **arrays)


def classes_of(parts: Mapping[str, Part]) -> dict[str, tuple[Array, Array]]:
    """Return the value of `Predictions.classes` for the unknown sets that name their classes."""
    named = {name: part.class_names() for name, part in parts.items() if part.class_names}
    for name, names in named.items():
        if len(names) != len(parts[name].rows()):
            raise UsageError(f"The unknown set {name!r} does not have one class for each sample.")
    return {name: np.unique(names, return_inverse=True) for name, names in named.items()}


def groups_of(parts: Mapping[str, Part]) -> dict[str, Array]:
    """Return the value of `Predictions.groups` for the parts that have related samples."""
    numbers = {name: part.groups() for name, part in parts.items() if part.groups}
    return {
        name: groups for name, groups in numbers.items() if len(np.unique(groups)) < len(groups)
    }


def exist_for(record: Record, record_path: Path) -> bool:
    """Return whether the file of a record's predictions lies beside the record."""
    return predictions_path(record_path, record.predictions).is_file()


def fingerprint(validation: Prediction) -> str:
    """Return the digest of the validation predictions, which tells fitted models apart."""
    return _digest(_flatten("validation", validation))


def load(record: Record, record_path: Path) -> Predictions:
    """Return a record's predictions, and refuse a file that is missing, damaged or another's."""
    path = predictions_path(record_path, record.predictions)
    if not path.is_file():
        raise UsageError(f"The per-sample predictions {path} are missing.")
    try:
        with np.load(path) as file:
            if sum(info.file_size for info in file.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 10**9} GB")
            arrays = dict(file)
        predictions = _from_arrays(arrays, record)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"The predictions {path} are damaged: {error}") from None
    if _digest(arrays) != record.predictions:
        raise UsageError(f"The predictions {path} are not those that the record was made from.")
    return predictions


def _from_arrays(arrays: Mapping[str, Array], record: Record) -> Predictions:
    """Undo `Predictions.arrays`. The record's unknown sets come first, then any others."""
    set_names = list(record.cells)
    for array_name in arrays:
        match = re.fullmatch(r"unknown/(.*)/score", array_name, re.DOTALL)
        if match and match[1] not in set_names:
            set_names.append(match[1])
    unknown = {name: _unflatten(f"unknown/{name}", arrays) for name in set_names}
    classes = {
        name: (arrays[f"unknown/{name}/classes"], arrays[f"unknown/{name}/y"])
        for name in set_names
        if f"unknown/{name}/y" in arrays
    }
    groups = {
        name.removesuffix("/group"): arrays[name] for name in arrays if name.endswith("/group")
    }
    shifted = {
        match[1]: (arrays[match[0]], _unflatten(f"shifted/{match[1]}", arrays))
        for array_name in arrays
        if (match := re.fullmatch(r"shifted/(.*)/y", array_name, re.DOTALL))
    }
    validation, known = _unflatten("validation", arrays), _unflatten("known", arrays)
    return Predictions(arrays["y"], validation, known, unknown, classes, shifted, groups)


def _flatten(prefix: str, prediction: Prediction) -> dict[str, Array]:
    fields = vars(prediction)
    return {f"{prefix}/{name}": values for name, values in fields.items() if values is not None}


def _unflatten(prefix: str, arrays: Mapping[str, Array]) -> Prediction:
    label, score = arrays[f"{prefix}/label"], arrays[f"{prefix}/score"]
    return Prediction(label, score, arrays.get(f"{prefix}/reject"))


def _decided(values: dict[str, float], confusion: Array, *, keep_matrix: bool) -> Decided:
    if keep_matrix:
        return Decided(metrics=values, confusion=confusion.tolist())
    margins = np.stack([confusion.sum(1), confusion.sum(0), confusion.diagonal()])
    return Decided(metrics=values, confusion=[], margins=margins.tolist())


def _digest(arrays: Mapping[str, Array]) -> str:
    content = hashlib.sha256()
    for name in sorted(arrays):
        content.update(name.encode() + np.ascontiguousarray(arrays[name]).tobytes())
    return content.hexdigest()[:24]
