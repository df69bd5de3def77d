"""A user's own labels, predictions and unknown scores, from a file or from arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.data.user import labels
from osr_bench.data.user.collection import MAX_LABEL, class_name, quoted, too_long
from osr_bench.data.user.readers import numpy_files, splits, tables, vectors
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, some

_COLUMNS = {
    "label": (*tables.LABEL, "y_true", "true_label"),
    "prediction": ("prediction", "predictions", "predicted", "pred", "y_pred", "nearest"),
    "score": ("score", "scores", "unknown_score"),
    "reject": ("reject", "rejected"),
    "unknown_set": ("unknown_set", "set"),
}
_REQUIRED = ("label", "prediction", "score")
_GAPS = ("nan", "None", "<NA>")  # what Python's empty cells become as text
_UNKNOWN_UNLESS_PREDICTED = ("other", "others", "novel", "new", "open", "anomaly", "out", "reject")


@dataclass(frozen=True)
class Scored:
    """An entry for each sample. Those of the training split are left out."""

    label: Array  # a class, or "" for an unknown sample
    prediction: Array
    score: Array
    reject: Array | None
    validation: Array  # whether it is a validation sample
    unknown_set: Array
    layout: str  # what each column was taken for, in words


def read(path: Path) -> Scored:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    if path.suffix.lower() in numpy_files.SUFFIXES:
        return of_columns(numpy_files.load_arrays(path), str(path))
    table = tables.CsvFile.find(path, lambda row: not set(row).isdisjoint(_COLUMNS["score"]))
    if table is None:
        raise UsageError(f"{path} needs a header row with the columns {', '.join(_REQUIRED)}.")
    score = _named([name for name in table.header if name != "set"], str(path))["score"]
    found = vectors.read_table(table, (score,), labelled=False)
    assert found.vectors is not None
    first, places = next(table.rows())[1], range(len(table.header))
    texts: dict[str, list[str]] = {name: [] for name in table.header if name not in ("", score)}
    texts |= table.cells([at for at in places if _is_text(table.header[at], first[at])])
    return _scored(texts, score, found.vectors.whole()[:, 0], str(path), found.names.__getitem__)


def _is_text(name: str, first_cell: str) -> bool:
    """Return whether a column's cells are needed as text. Those of logits, say, are not."""
    roles = [role for role, spellings in _COLUMNS.items() if name in spellings]
    return roles != ["score"] if roles else splits.may_be_split(name, first_cell)


def of_columns(given: Mapping[Any, Any], name: str) -> Scored:
    """`given` may be a data frame."""
    spelt = [tables.column_name(str(key).strip()) for key in given]
    keys = dict(zip(spelt, given, strict=True))
    roles = _named([column for column in spelt if column != "set"], name)
    scores = numpy_files.plain(given[keys.pop(roles["score"])], f"{name}: {roles['score']}")
    if scores.dtype.kind not in "iuf":
        raise UsageError(f"{name}: the scores are not numbers.")
    if not (count := scores.size):
        raise UsageError(f"{name} holds no scores.")
    texts: dict[str, list[str]] = {column: [] for column in keys}
    shapes = {roles["score"]: scores.shape}
    for column, key in keys.items():
        cells = _as_array(given[key], f"{name}: {column}")
        if cells.shape in ((count,), (count, 1)) and _is_text(column, _text(cells.flat[0])):
            texts[column] = [_text(cell) for cell in cells.ravel().tolist()]
        if column in (*roles.values(), *splits.NAMES):
            shapes[column] = cells.shape
    for column, shape in shapes.items():
        if shape not in ((count,), (count, 1)):
            raise UsageError(f"{name}: {column} has shape {shape}, but there are {count} scores.")
    return _scored(texts, roles["score"], scores.ravel(), name, lambda row: f"{name}, row {row}")


def _as_array(values: Any, name: str) -> Array:
    """Return an array of objects for a column that may mix names, numbers and empty cells."""
    if hasattr(values, "detach"):
        return numpy_files.plain(values, name)
    return values if isinstance(values, np.ndarray) else np.asarray(values, object)


def _text(cell: Any) -> str:
    cell = cell.item() if hasattr(cell, "item") and getattr(cell, "ndim", 1) == 0 else cell
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell).strip()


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


def _roles(columns: Mapping[str, Sequence[str]], score: str, source: str) -> dict[str, str]:
    """Return the column of each role. One called `set` holds the split if it names the parts."""
    names = [score, *columns]
    roles = _named([name for name in names if name != "set"], source)
    others = {name: cells for name, cells in columns.items() if name not in roles.values()}
    sets = others.get("set")
    if sets and not (splits.names_parts(sets) or splits.divides_rows("set", sets)):
        roles = _named(names, source)
        del others["set"]
    if split := splits.find(others, source):
        roles["split"] = split
    if "set" in others and split != "set" and not splits.names_parts(others["set"]):
        roles.setdefault("unknown_set", "set")
    return roles


def _scored(
    columns: Mapping[str, Sequence[str]],
    score: str,
    scores: Array,
    source: str,
    place: Callable[[int], str],
) -> Scored:
    roles = _roles(columns, score, source)

    def texts(role: str) -> Array:
        """Return an array of objects, in which one long cell does not widen all the others."""
        cells = columns[roles[role]] if role in roles else [""] * len(scores)
        for row, cell in enumerate(cells):
            if len(cell) > MAX_LABEL:
                raise UsageError(f"{place(row)}: the {role} {too_long(cell)}.")
        return np.array(["" if cell in _GAPS else class_name(cell) for cell in cells], object)

    def refuse(wrong: Array, cause: str) -> None:
        if wrong.any():
            raise UsageError(f"{place(int(wrong.argmax()))}: {cause}.")

    label, prediction, sets = texts("label"), texts("prediction"), texts("unknown_set")
    split = np.full(len(scores), "test")
    if name := roles.get("split"):
        split = np.array(splits.completed(splits.read(name, columns[name], place)), str)
    is_unknown = _where(labels.means_unknown, label)
    refuse(~np.isfinite(scores), "the score is not a finite number")
    refuse(label == "", "the label is empty. An unknown sample has the label unknown or -1")
    refuse(
        is_unknown & (split != "test"),
        f"only the test split may hold unknown samples, and the column {name!r} puts this one in "
        "another. Remove the row, or write test for it in a column `split`",
    )
    refuse(
        _where(labels.means_unknown, prediction) | (prediction == ""),
        "the prediction must be the best known class. Give rejections in a column `reject`",
    )
    kept = split != "train"
    for doubtful, cause in _no_classes(set(label[kept & ~is_unknown]), set(prediction)):
        refuse(
            kept & _where({doubtful}.__contains__, label), f"the label {quoted(doubtful)} {cause}"
        )
    named = set(sets[is_unknown]) - {""}
    refuse(is_unknown & (sets == "") & bool(named), "this unknown sample has no unknown_set")
    refuse(
        ~is_unknown & _where(named.__contains__, sets),
        "a sample of an unknown set must have the label unknown or -1",
    )
    reject = None
    if "reject" in roles:
        flags = [splits.TRUTH.get(word.lower()) for word in texts("reject")]
        refuse(np.array([flag is None for flag in flags]), "reject must be true or false")
        reject = np.array(flags, bool)[kept]
    layout = "columns: " + ", ".join(
        column if column == role else f"{column} as the {role}" for role, column in roles.items()
    )
    if unread := [column[:40] for column in columns if column not in roles.values()]:
        layout += f"; nothing from {some(unread)}"
    return Scored(
        np.where(is_unknown, "", label)[kept],
        prediction[kept],
        scores.astype(np.float64)[kept],
        reject,
        (split == "validation")[kept],
        np.where(sets == "", "unknown", sets)[kept],
        layout,
    )


def _no_classes(known: set[str], predicted: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the labels that seem to be no class, with the cause. A predicted label is a class."""
    remedy = "Give each sample one known class, or the label unknown or -1, or remove it"
    for label, cause, _ in labels.faults(known | predicted):
        if label not in predicted:
            yield label, f"{cause}. {remedy}"
    spellings = {_folded(name): name for name in sorted(predicted) if len(name) > 1}
    for label in sorted(known - predicted):
        if alike := spellings.get(_folded(label)):
            yield label, f"is never predicted, but {quoted(alike)} is. Spell them alike"
        if label.lower() in _UNKNOWN_UNLESS_PREDICTED:
            yield label, f"is never predicted, and seems to mark unknown samples. {remedy}"


def _folded(name: str) -> str:
    return "".join(filter(str.isprintable, name)).casefold().rstrip(".")


def _where(holds: Callable[[str], bool], texts: Array) -> Array:
    answers = {text: holds(text) for text in set(texts)}
    return np.array([answers[text] for text in texts], bool)
