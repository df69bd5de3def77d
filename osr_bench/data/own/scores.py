"""A user's own labels, predictions and unknown scores, from a file or from arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.data.own import numpy_files, tables, vectors
from osr_bench.data.own.collection import SPLITS, class_name
from osr_bench.dataset import Array
from osr_bench.errors import UsageError

UNKNOWN = ("unknown", "-1")  # labels, in any letter case
_COLUMNS = {
    "label": (*tables.LABEL, "y_true", "true_label"),
    "prediction": ("prediction", "predictions", "predicted", "pred", "y_pred", "nearest"),
    "score": ("score", "scores", "unknown_score"),
    "reject": ("reject", "rejected"),
    "split": ("split",),
    "unknown_set": ("unknown_set", "set"),
}
_REQUIRED = ("label", "prediction", "score")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Scored:
    """An entry for each sample. Those of the training split are left out."""

    label: Array  # a class, or "" for an unknown sample
    prediction: Array
    score: Array
    reject: Array | None
    validation: Array  # whether it is a validation sample
    unknown_set: Array


def read(path: Path) -> Scored:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    if path.suffix.lower() in numpy_files.SUFFIXES:
        return of_columns(numpy_files.load_arrays(path), str(path))
    table = tables.CsvFile.find(path, lambda row: not set(row).isdisjoint(_COLUMNS["score"]))
    if table is None:
        raise UsageError(f"{path} needs a header row with the columns {', '.join(_REQUIRED)}.")
    found = _named(table.header, str(path))
    scores = vectors.read_table(table, (found["score"],), labelled=False)
    lines, rows = zip(*table.rows(), strict=True)
    columns = {
        role: np.array([row[table.header.index(n)] for row in rows]) for role, n in found.items()
    }
    assert scores.vectors is not None
    columns["score"] = scores.vectors.whole()[:, 0]
    return _scored(columns, [f"{path}, line {line}" for line in lines])


def of_columns(given: Mapping[Any, Any], name: str) -> Scored:
    """`given` may be a data frame."""
    spelt = [tables.column_name(str(key).strip()) for key in given]
    keys = dict(zip(spelt, given, strict=True))
    columns = {
        role: numpy_files.plain(_without_gaps(given[keys[column]], role), f"{name}: {column}")
        for role, column in _named(spelt, name).items()
    }
    count = columns["score"].size
    for role, values in columns.items():
        if values.shape not in ((count,), (count, 1)):
            raise UsageError(
                f"{name}: {role} has shape {values.shape}, but there are {count} scores."
            )
    if columns["score"].dtype.kind not in "iuf":
        raise UsageError(f"{name}: the scores are not numbers.")
    flat = {role: values.ravel() for role, values in columns.items()}
    return _scored(flat, [f"{name}, row {row}" for row in range(count)])


def _without_gaps(values: Any, role: str) -> Any:
    """A column that mixes names with numbers, or has empty cells, becomes text."""
    if role == "score" or hasattr(values, "detach"):
        return values
    cells = np.asarray(values, object)
    return np.array([str(c) for c in cells.flat]).reshape(cells.shape)


def _named(header: list[str], name: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for role, spellings in _COLUMNS.items():
        present = [column for column in header if column in spellings]
        if len(present) > 1:
            raise UsageError(
                f"{name} has both {' and '.join(present[:2])}. Keep one as its {role}."
            )
        if not present and role in _REQUIRED:
            raise UsageError(f"{name} has no column `{role}`, only {', '.join(header[:20])}.")
        if present:
            found[role] = present[0]
    return found


def _scored(columns: Mapping[str, Array], places: list[str]) -> Scored:
    def texts(role: str, default: str = "") -> Array:
        cells = columns[role].astype(str).tolist() if role in columns else [default] * len(places)
        names = ("" if cell in ("nan", "None", "<NA>") else class_name(cell) for cell in cells)
        return np.array(list(names), str)

    def refuse(wrong: Array, cause: str) -> None:
        if wrong.any():
            raise UsageError(f"{places[int(wrong.argmax())]}: {cause}.")

    label, prediction, sets = texts("label"), texts("prediction"), texts("unknown_set")
    split = np.array([SPLITS.get(name.lower(), "") for name in texts("split", "test")], str)
    is_unknown = np.isin(np.char.lower(label), UNKNOWN)
    refuse(~np.isfinite(columns["score"]), "the score is not a finite number")
    refuse(label == "", "the label is empty. An unknown sample has the label unknown or -1")
    refuse(split == "", "the split is not train, validation or test")
    refuse(is_unknown & (split != "test"), "only the test split may hold unknown samples")
    refuse(
        np.isin(np.char.lower(prediction), (*UNKNOWN, "")),
        "the prediction must be the best known class. Give rejections in a column `reject`",
    )
    named = np.unique(sets[is_unknown & (sets != "")])
    refuse(is_unknown & (sets == "") & bool(len(named)), "this unknown sample has no unknown_set")
    refuse(
        ~is_unknown & np.isin(sets, named),
        "a sample of an unknown set must have the label unknown or -1",
    )
    reject = None
    if "reject" in columns:
        words = np.char.lower(texts("reject"))
        refuse(~np.isin(words, list(_TRUTH)), "reject must be true or false")
        reject = np.array([_TRUTH[word] for word in words], bool)
    kept = split != "train"
    return Scored(
        np.where(is_unknown, "", label)[kept],
        prediction[kept],
        columns["score"].astype(np.float64)[kept],
        None if reject is None else reject[kept],
        (split == "validation")[kept],
        np.where(sets == "", "unknown", sets)[kept],
    )
