"""Read a user's own labels, predictions and unknown scores, from a file or from arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.data.user import labels
from osr_bench.data.user.collection import MAX_LABEL, class_name, quoted, too_long
from osr_bench.data.user.readers import numpy_files, splits, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, abbreviated_list

# These are the names that the column of each role may have.
_COLUMNS = {
    "label": (*tables.LABEL, "y_true", "true_label"),
    "prediction": ("prediction", "predictions", "predicted", "pred", "y_pred", "nearest"),
    "score": ("score", "scores", "unknown_score"),
    "reject": ("reject", "rejected"),
    "unknown_set": ("unknown_set", "set"),
}
_REQUIRED = ("label", "prediction", "score")
_EMPTY_CELLS = ("nan", "None", "<NA>")  # Python's empty cells become these words as text.
_UNKNOWN_UNLESS_PREDICTED = ("other", "others", "novel", "new", "open", "anomaly", "out", "reject")


@dataclass(frozen=True)
class Scored:
    """These are a user's scored samples, without the samples of the training split.

    Attributes:
        label: Each sample's class, or "" for an unknown sample.
        prediction: Each sample's best known class.
        score: Each sample's unknown score.
        reject: Whether the user's method rejected each sample, if the user said so.
        validation: Whether each sample is a validation sample.
        unknown_set: The name of each unknown sample's set.
        layout: What each column was taken for, in words.
    """

    label: Array
    prediction: Array
    score: Array
    reject: Array | None
    validation: Array
    unknown_set: Array
    layout: str


def read(path: Path) -> Scored:
    """Read scored samples from a table or an .npz file."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    if path.suffix.lower() in numpy_files.SUFFIXES:
        arrays = numpy_files.load_arrays(path)
        if "conf" in arrays and "score" not in arrays:
            raise UsageError(f"{path} is one set of OpenOOD's scores. Give the folder of all sets.")
        return read_columns(arrays, str(path))
    table = tables.CsvFile.find(path, lambda row: not set(row).isdisjoint(_COLUMNS["score"]))
    if table is None:
        raise UsageError(f"{path} needs a header row with the columns {', '.join(_REQUIRED)}.")
    score_column = _roles_without_set(table.header, str(path))["score"]
    first_row = table.first_row()
    needed = [index for index, name in enumerate(table.header) if _is_text(name, first_row[index])]
    texts: dict[str, list[str]] = {name: [] for name in table.header if name}
    texts |= table.cells([*needed, table.header.index(score_column)])
    scores = _as_numbers(texts.pop(score_column), table, score_column)
    roles = _roles(texts, score_column, str(path))
    return _check_and_convert(_Columns(texts, scores, roles, table.place_of))


def _as_numbers(cells: Sequence[str], table: tables.CsvFile, column: str) -> Array:
    """Convert a column's cells at once, if all of them are plain, finite numbers.

    Any other column goes through pandas, which accepts decimal commas and names a bad cell's line.
    """
    with suppress(ValueError):
        numbers = np.array(cells, np.float64)
        if cells and (np.abs(numbers) <= np.finfo(np.float32).max).all():
            return numbers
    from osr_bench.data.user.readers import cell_values, frame_files

    frame = frame_files.of_csv(table, [column], gaps=False)
    return cell_values.numbers(frame, [table.header.index(column)], gaps=False)[0]


def read_columns(table: Mapping[Any, Any], name: str) -> Scored:
    """Read scored samples from a mapping of columns or a data frame. Messages call it `name`."""
    header = [tables.column_name(str(key).strip()) for key in table]
    keys = dict(zip(header, table, strict=True))
    named_roles = _roles_without_set(header, name)
    score_column = named_roles["score"]
    scores = numpy_files.as_array(table[keys.pop(score_column)], f"{name}: {score_column}")
    if scores.dtype.kind not in "iuf":
        raise UsageError(f"{name}: the scores are not numbers.")
    count = scores.size
    if not count:
        raise UsageError(f"{name} holds no scores.")
    column_shapes = ((count,), (count, 1))
    texts: dict[str, list[str]] = {column: [] for column in keys}
    shapes_to_check = {score_column: scores.shape}
    for column, key in keys.items():
        cells = _as_array(table[key], f"{name}: {column}")
        if cells.shape in column_shapes and _is_text(column, _as_text(cells.flat[0])):
            texts[column] = [_as_text(cell) for cell in cells.ravel().tolist()]
        if column in (*named_roles.values(), *splits.NAMES):
            shapes_to_check[column] = cells.shape
    for column, shape in shapes_to_check.items():
        if shape not in column_shapes:
            raise UsageError(f"{name}: {column} has shape {shape}, but there are {count} scores.")
    roles = _roles(texts, score_column, name)
    return _check_and_convert(
        _Columns(texts, scores.ravel(), roles, lambda row: f"{name}, row {row}")
    )


def _is_text(name: str, first_cell: str) -> bool:
    """Return whether a column's cells are needed as text. The cells of logits, say, are not."""
    if name in _COLUMNS["score"]:
        return False
    has_a_role = any(name in spellings for spellings in _COLUMNS.values())
    return has_a_role or splits.may_be_split(name, first_cell)


def _as_array(values: Any, name: str) -> Array:
    """Return an array of objects for a column that may mix names, numbers and empty cells."""
    if hasattr(values, "detach"):
        return numpy_files.as_array(values, name)
    return values if isinstance(values, np.ndarray) else np.asarray(values, object)


def _as_text(cell: Any) -> str:
    if hasattr(cell, "item") and getattr(cell, "ndim", 1) == 0:
        cell = cell.item()  # The cell is a scalar of NumPy or torch.
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell).strip()


def _roles_by_name(header: Sequence[str], source: str) -> dict[str, str]:
    """Return the column of each role that the header has, judging by the names alone."""
    roles = {}
    for role, spellings in _COLUMNS.items():
        present = [column for column in header if column in spellings]
        if len(present) > 1:
            raise UsageError(
                f"{source} has both {' and '.join(present[:2])}. Keep one as its {role}."
            )
        if present:
            roles[role] = present[0]
        elif role in _REQUIRED:
            raise UsageError(f"{source} has no column `{role}`, only {', '.join(header[:20])}.")
    return roles


def _roles_without_set(header: Sequence[str], source: str) -> dict[str, str]:
    """Return the roles by name, but none for a column `set`, whose role depends on its cells."""
    return _roles_by_name([column for column in header if column != "set"], source)


def _roles(texts: Mapping[str, Sequence[str]], score_column: str, source: str) -> dict[str, str]:
    """Return the column of each role. A column `set` holds the split if its cells name parts."""
    header = [score_column, *texts]
    roles = _roles_without_set(header, source)
    others = {name: cells for name, cells in texts.items() if name not in roles.values()}
    sets = others.get("set")
    if sets and not (splits.names_parts(sets) or splits.divides_rows("set", sets)):
        roles = _roles_by_name(header, source)
        del others["set"]
    split_column = splits.find(others, source)
    if split_column:
        roles["split"] = split_column
    if "set" in others and split_column != "set" and not splits.names_parts(others["set"]):
        roles.setdefault("unknown_set", "set")
    return roles


@dataclass(frozen=True)
class _Columns:
    """These are the columns of a user's table, as they were written.

    Attributes:
        texts: The cells of every column but the scores. A column that is not needed has no cells.
        scores: The column of scores.
        roles: The name of the column that has each role.
        place_of: A function that says where a row stands, for messages.
    """

    texts: Mapping[str, Sequence[str]]
    scores: Array
    roles: Mapping[str, str]
    place_of: Callable[[int], str]

    def cells(self, role: str) -> Array:
        """Return the cells of a role's column, or "" for each row if no column has the role.

        They are an array of objects, in which one long cell does not widen all the others.
        """
        if role not in self.roles:
            return np.full(len(self.scores), "", object)
        cells = self.texts[self.roles[role]]

        def spelt(cell: str) -> str:
            if len(cell) > MAX_LABEL:
                place = self.place_of(cells.index(cell))
                raise UsageError(f"{place}: the {role} {too_long(cell)}.")
            return "" if cell in _EMPTY_CELLS else class_name(cell)

        return _mapped(spelt, cells, object)

    def parts(self) -> Array:
        """Return each row's part. Without a column for the split, every row is tested."""
        column = self.roles.get("split")
        if not column:
            return np.full(len(self.scores), "test")
        parts = splits.read(column, self.texts[column], self.place_of)
        return np.array(splits.completed(parts), object)

    def rejections(self) -> Array | None:
        """Return whether each row was rejected, or None if no column says so."""
        if "reject" not in self.roles:
            return None
        words = self.cells("reject")
        is_no_flag = _mask(lambda word: word.lower() not in splits.TRUTH, words)
        self.refuse(is_no_flag, "reject must be true or false")
        return _mask(lambda word: splits.TRUTH[word.lower()], words)

    def layout(self) -> str:
        """Say in words what each column was taken for."""
        phrases = [
            column if column == role else f"{column} as the {role}"
            for role, column in self.roles.items()
        ]
        layout = "columns: " + ", ".join(phrases)
        if unread := [column[:40] for column in self.texts if column not in self.roles.values()]:
            layout += f"; nothing from {abbreviated_list(unread)}"
        return layout

    def refuse(self, is_wrong: Array, cause: str) -> None:
        """Refuse the first row that a mask marks, if it marks any."""
        if is_wrong.any():
            raise UsageError(f"{self.place_of(int(is_wrong.argmax()))}: {cause}.")


def _check_and_convert(columns: _Columns) -> Scored:
    """Refuse rows that cannot be evaluated, and return the validation rows and the test rows."""
    label = columns.cells("label")
    prediction = columns.cells("prediction")
    sets = columns.cells("unknown_set")
    part = columns.parts()
    is_unknown = _mask(labels.means_unknown, label)
    is_used = part != "train"

    columns.refuse(~np.isfinite(columns.scores), "the score is not a finite number")
    columns.refuse(label == "", "the label is empty. An unknown sample has the label unknown or -1")
    columns.refuse(
        is_unknown & (part != "test"),
        "only the test split may hold unknown samples, and the column "
        f"{columns.roles.get('split')!r} puts this one in another. Remove the row, or write test "
        "for it in a column `split`",
    )
    columns.refuse(
        _mask(labels.means_unknown, prediction) | (prediction == ""),
        "the prediction must be the best known class. Give rejections in a column `reject`",
    )
    for doubtful, cause in _doubtful_labels(set(label[is_used & ~is_unknown]), set(prediction)):
        has_this_label = _mask({doubtful}.__contains__, label)
        columns.refuse(is_used & has_this_label, f"the label {quoted(doubtful)} {cause}")
    if set_names := set(sets[is_unknown]) - {""}:
        columns.refuse(is_unknown & (sets == ""), "this unknown sample has no unknown_set")
        columns.refuse(
            ~is_unknown & _mask(set_names.__contains__, sets),
            "a sample of an unknown set must have the label unknown or -1",
        )
    reject = columns.rejections()

    return Scored(
        label=np.where(is_unknown, "", label)[is_used],
        prediction=prediction[is_used],
        score=columns.scores.astype(np.float64)[is_used],
        reject=None if reject is None else reject[is_used],
        validation=(part == "validation")[is_used],
        unknown_set=np.where(sets == "", "unknown", sets)[is_used],
        layout=columns.layout(),
    )


def _doubtful_labels(known: set[str], predicted: set[str]) -> Iterator[tuple[str, str]]:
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
    """Return a name without its case, its invisible characters and any full stops at its end."""
    return "".join(filter(str.isprintable, name)).casefold().rstrip(".")


def _mask(condition: Callable[[str], bool], texts: Array) -> Array:
    """Return whether each text meets a condition."""
    return _mapped(condition, texts.tolist(), bool)


def _mapped(function: Callable[[str], object], texts: Sequence[str], dtype: type) -> Array:
    """Return a function's value for each text. The function is called once for equal texts."""
    values = {text: function(text) for text in dict.fromkeys(texts)}
    return np.fromiter(map(values.__getitem__, texts), dtype, len(texts))
