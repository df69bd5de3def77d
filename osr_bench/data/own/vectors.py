"""Feature vectors in CSV, .npz or .npy files, and images that come as arrays."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from osr_bench.data import archives
from osr_bench.data.own import tables
from osr_bench.data.own.collection import SPLITS, Collection
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import image_batch

NUMPY_SUFFIXES = (".npz", ".npy")
_NOT_FEATURES = ("", "id", "index", "unnamed:_0")
_X = ("x", "features", "embeddings", "data", "images")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def finite(x: Array, name: str) -> Array:
    if x.dtype.kind not in "biuf":
        raise UsageError(f"{name} holds {x.dtype}, not numbers.")
    with np.errstate(over="ignore"):
        x = x.astype(np.float32)
    if (bad := ~np.isfinite(x).all(axis=1)).any():
        raise UsageError(
            f"{name}, vector {bad.argmax() + 1}: a value is NaN, infinite or too large."
        )
    return x


def read_labelled(path: Path) -> Collection:
    if path.suffix.lower() in NUMPY_SUFFIXES:
        return _read_numpy(path, labelled=True)
    table = tables.labelled_table(path)
    roles = {table.column(tables.LABEL), table.column(tables.SPLIT)}
    names = [n for at, n in enumerate(table.header) if at not in roles and n not in _NOT_FEATURES]
    if not names:
        raise UsageError(f"{path} has neither a `path` column nor columns of features.")
    return read_table(table, tuple(names), labelled=True)


def read_unlabelled(path: Path, features: tuple[str, ...]) -> Collection:
    """Columns are found by the names in `features`, if there are any; other columns are ignored."""
    if path.suffix.lower() in NUMPY_SUFFIXES:
        return _read_numpy(path, labelled=False)
    if not features:
        return _read_unnamed(path)
    if table := tables.CsvFile.find(path, set(features).issubset):
        return read_table(table, features, labelled=False)
    raise UsageError(f"{path} needs a header with the columns {', '.join(features[:20])}.")


def _read_unnamed(path: Path) -> Collection:
    def is_number(cell: str) -> bool:
        return bool(re.fullmatch(r"[_+]?[\d.,]+(e[_+]?\d+)?", cell))

    if named := tables.CsvFile.find(
        path, lambda row: len(row) > 1 and not any(map(is_number, row))
    ):
        skipped = (*_NOT_FEATURES, *tables.SPLIT, *tables.LABEL[:-1])
        return read_table(named, tuple(n for n in named.header if n not in skipped), labelled=False)
    if bare := tables.CsvFile.find(path, lambda row: all(map(is_number, row))):
        names = [f"column {index + 1}" for index in range(len(bare.header))]
        return read_table(
            tables.CsvFile(path, bare.separator, names, 0), tuple(names), labelled=False
        )
    raise UsageError(f"{path} holds no rows of numbers.")


def read_table(
    table: tables.CsvFile,
    features: tuple[str, ...],
    *,
    labelled: bool,
    precision: type = np.float32,
) -> Collection:
    if (repeated := Counter(features).most_common(1)[0])[1] > 1:
        raise UsageError(f"{table.path} has two columns named {repeated[0]!r}.")
    position = {name: at for at, name in enumerate(table.header)}
    columns = [position[name] for name in features]
    found, describe = Collection(features=features), table.label_and_split(labelled=labelled)
    rows, marks = list[Array](), _Marks(table)
    for line, cells in table.rows():
        texts = marks.plain(line, [cells[at] for at in columns])
        try:
            row = np.array(texts, np.float64)
        except ValueError:
            row = np.array([_number(text) for text in texts])
        if not (usable := np.abs(row) <= np.finfo(np.float32).max).all():
            at = columns[usable.argmin()]
            raise table.error(
                line,
                f"{cells[at]!r} in column {table.header[at]!r} is not a finite number. "
                "Correct it, or remove the column if it is no feature",
            )
        rows.append(row.astype(precision))
        found.add(f"{table.path}, line {line}", *describe((line, cells)))
    marks.finish()
    if not rows:
        raise UsageError(f"{table.path} has a header but no rows.")
    found.vectors = np.stack(rows)
    return found


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


class _Marks:
    """Takes a comma for the decimal mark, unless the file leaves that in doubt."""

    def __init__(self, table: tables.CsvFile) -> None:
        self.table, self.points, self.certain = table, False, False
        self.comma: tuple[int, str] | None = None

    def plain(self, line: int, texts: list[str]) -> list[str]:
        joined = "".join(texts)
        self.points |= "." in joined
        if "," not in joined and "−" not in joined:
            return texts
        for text in texts:
            if "," in text:
                self.comma = self.comma or (line, text)
                self.certain |= not _THOUSANDS.fullmatch(text)
        return [text.replace(",", ".").replace("−", "-") for text in texts]

    def finish(self) -> None:
        if self.comma and (self.points or not self.certain):
            line, text = self.comma
            raise self.table.error(
                line,
                f"the comma in {text!r} may mark decimals or thousands. Write numbers with a "
                "decimal point and no grouping",
            )


def load_arrays(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {"x": loaded}
        with loaded:
            if sum(info.file_size for info in loaded.zip.infolist()) > archives.MAX_UNPACKED_BYTES:
                raise ValueError(
                    f"it unpacks to more than {archives.MAX_UNPACKED_BYTES / 1e9:g} GB"
                )
            return {name.lower(): loaded[name] for name in loaded}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = (
            "it is not plain NumPy arrays (pickled objects are refused)"
            if "pickle" in str(error)
            else error
        )
        raise UsageError(f"Cannot read {path}: {cause}") from None


def array_names(path: Path) -> list[str]:
    """Of an .npz file, without reading the arrays. A damaged one is reported when it is read."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return [name.lower().removesuffix(".npy") for name in file.namelist()]
    return []


def key_in(arrays: Mapping[str, Array], names: Sequence[str], split: str) -> str | None:
    spellings = (s.strip("_") for n in names for s in (f"{n}_{split}", f"{split}_{n}"))
    return next((spelling for spelling in spellings if spelling in arrays), None)


def labels_of(arrays: Mapping[str, Array], split: str, x_key: str, name: str) -> list[str]:
    key = key_in(arrays, (*tables.LABEL, "targets"), split)
    if key is None or arrays[key].size != len(arrays[x_key]):
        raise UsageError(f"{name} needs an array `y` with a label for each row of {x_key}.")
    labels: list[str] = arrays[key].ravel().astype(str).tolist()
    return labels


def _read_numpy(path: Path, *, labelled: bool) -> Collection:
    arrays, found, blocks = load_arrays(path), Collection(), list[Array]()
    for split in ("", *SPLITS):
        if (x_key := key_in(arrays, _X, split)) is None:
            continue
        x, name = arrays[x_key], f"{path}, {x_key}"
        if x.ndim not in (2, 3, 4) or not x.size:
            raise UsageError(f"{path}: {x_key} has shape {x.shape}, not (samples, features).")
        blocks.append(finite(x, name) if x.ndim == 2 else image_batch(x, name))
        if blocks[-1].shape[1:] != blocks[0].shape[1:]:
            raise UsageError(f"{path}: {x_key} has shape {x.shape}, unlike the other samples.")
        has_labels = labelled or key_in(arrays, tables.LABEL, split)
        labels = labels_of(arrays, split, x_key, str(path)) if has_labels else [""] * len(x)
        for row, label in enumerate(labels):
            found.add(f"{name}[{row}]", label, SPLITS.get(split, ""))
    if not blocks:
        raise UsageError(
            f"{path} holds {', '.join(arrays) or 'nothing'}. Name the arrays x and y, or x_train, "
            "y_train, x_test and y_test."
        )
    found.vectors = np.concatenate(blocks)
    return found
