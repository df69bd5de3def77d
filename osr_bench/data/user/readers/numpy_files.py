"""Vectors and images in .npz and .npy files. Large arrays are mapped, and not loaded."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core import settings
from osr_bench.data import archives
from osr_bench.data.user.collection import MAX_LABEL, SPLITS, Collection, too_long
from osr_bench.data.user.readers import side_columns, splits, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import image_batch
from osr_bench.samples.rows import Rows
from osr_bench.storage.entry import LARGE_BYTES

SUFFIXES = (".npz", ".npy")
MAX_SWELLING = 20  # times its own size, for a file that unpacks to more than an archive may
DARK = 1 / 16  # floats that stay below it would lose most of their levels in 8 bits

_X = ("x", "features", "embeddings", "data", "images")
_Y = (*tables.LABEL, "targets")
_GROUPS = ("groups", "group")


def plain(value: Any, name: str) -> Array:
    """Return a tensor, a list or a column as an array of text, or of numbers at full precision."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        is_narrow = value.is_floating_point() and value.element_size() < 4
        value = value.float() if is_narrow else value  # NumPy has no bfloat16.
    if np.ma.is_masked(value):
        raise UsageError(f"{name} has masked entries. Remove those samples.")
    if isinstance(value, list | tuple):
        _refuse_long_texts(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(f"{name} is not an array: {error}") from None
    if array.dtype != object:
        return array
    if not all(isinstance(item, str) for item in array.flat):
        raise UsageError(f"{name} must hold numbers alone, or text alone, with no missing value.")
    _refuse_long_texts(array.flat, name)
    return array.astype(str)


def _refuse_long_texts(items: Iterable[Any], name: str) -> None:
    """NumPy would make every entry as long as the longest one."""
    for item in items:
        if isinstance(item, str) and len(item) > MAX_LABEL:
            raise UsageError(f"{name}: the entry {too_long(item)}.")
        if isinstance(item, list | tuple) and item and isinstance(item[0], str):
            _refuse_long_texts(item, name)


def finite(x: Array, name: str, precision: type = np.float32, rows: Array | None = None) -> Array:
    """`rows` says where the vectors stand in their array."""
    if x.dtype.kind not in "biuf":
        raise UsageError(f"{name} holds {x.dtype}, not numbers.")
    if (bad := ~(np.abs(x) <= np.finfo(np.float32).max).all(axis=1)).any():
        row = bad.argmax() if rows is None else rows[bad.argmax()]
        raise UsageError(f"{name}, vector {row + 1}: a value is NaN, infinite or too large.")
    return x.astype(precision, copy=False)


def finite_rows(x: Array, name: str, precision: type = np.float32) -> Rows:
    """Checked as they are read."""
    rows = Rows.of(x)
    return replace(
        rows,
        read=lambda at: finite(x[at], name, precision, at),
        dtype=np.dtype(precision),
        array=None,
    )


def samples_of(x: Array, name: str) -> Rows:
    """Vectors keep double precision until it is known whether single precision holds them."""
    if x.ndim == 2:
        narrow = x.dtype.itemsize <= 2 or x.dtype == np.float32
        return finite_rows(x, name, np.float32 if narrow else np.float64)
    if x.dtype.kind == "f" and x.min() >= 0 and 0 < (top := x.max()) < DARK:
        raise UsageError(
            f"{name} has no value above {top:.3g}, so its images would be black. Scale them to "
            "reach from 0 to 1."
        )
    return Rows.of(x).converted(lambda batch: image_batch(batch, name))


def load_arrays(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return {"x": np.asarray(loaded)}
        with loaded:
            members = loaded.zip.infolist()
            limit = max(archives.MAX_UNPACKED_BYTES, MAX_SWELLING * path.stat().st_size)
            if sum(info.file_size for info in members) > limit:
                raise ValueError(f"it unpacks to more than {limit / 1e9:.3g} GB")
            return {
                info.filename.lower().removesuffix(".npy"): _mapped(loaded.zip, info)
                if info.file_size > LARGE_BYTES
                else loaded[info.filename]
                for info in members
            }
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error) or "Python objects" in str(error)
        cause = "it is not plain NumPy arrays (pickled objects are refused)" if pickled else error
        raise UsageError(f"Cannot read {path}: {cause}") from None


def _mapped(file: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """From a copy that is deleted at once, and so lasts as long as the array."""
    (folder := settings.cache_dir()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        return np.asarray(np.load(file.extract(member, scratch), mmap_mode="r"))


def array_names(path: Path) -> list[str]:
    """Of an .npz file, without reading the arrays. A damaged one is reported when it is read."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return [name.lower().removesuffix(".npy") for name in file.namelist()]
    return []


def key_in(arrays: Mapping[str, Array], names: Sequence[str], split: str) -> str | None:
    spellings = (s.strip("_") for n in names for s in (f"{n}_{split}", f"{split}_{n}"))
    return next((spelling for spelling in spellings if spelling in arrays), None)


def labels_of(arrays: Mapping[str, Array], split: str, x_key: str, name: str) -> list[str]:
    key = key_in(arrays, _Y, split)
    if key is None or arrays[key].size != len(arrays[x_key]):
        raise UsageError(f"{name} needs an array `y` with one label for each row of {x_key}.")
    return texts_of(arrays[key])


def texts_of(array: Array) -> list[str]:
    if array.dtype.kind == "S":
        return [text.decode(errors="backslashreplace") for text in array.ravel().tolist()]
    texts: list[str] = array.ravel().astype(str, copy=False).tolist()
    return texts


def known_samples(
    arrays: Mapping[str, Array], split: str, x_key: str, name: str, named: tables.Columns
) -> Collection:
    """Return the labels, splits and groups of the samples `x_key`, from the arrays beside them.

    Every array of the same split that has one entry for each sample counts as a column.
    """
    found, count = Collection(), len(arrays[x_key])
    for row, label in enumerate(labels_of(arrays, split, x_key, name)):
        found.add(f"{name}, {x_key}[{row}]", label)
    used, others = (x_key, key_in(arrays, _Y, split)), {}
    for key, array in arrays.items():
        column = key.removeprefix(f"{split}_").removesuffix(f"_{split}") if split else key
        is_column = array.shape in ((count,), (count, 1)) and array.dtype.kind != "V"
        if is_column and key not in used and (column != key or not split):
            others[tables.column_name(column)] = texts_of(array)
    usual = next((key for key in _GROUPS if key in others and key not in named.ignore), None)
    named = named.model_copy(update={"group": named.group or usual})
    side_columns.account(found, others, named, name)
    if split:
        found.splits = splits.within(SPLITS[split], found.splits)
    return found


def read(path: Path, named: tables.Columns = tables.USUAL, *, labelled: bool) -> Collection:
    arrays, found, blocks = load_arrays(path), Collection(), dict[str, Rows]()
    for split in ("", *SPLITS):
        if (x_key := key_in(arrays, _X, split)) is None:
            continue
        x, name = arrays[x_key], f"{path}, {x_key}"
        if x.ndim not in (2, 3, 4) or not x.size:
            raise UsageError(f"{path}: {x_key} has shape {x.shape}, not (samples, features).")
        blocks[x_key] = samples_of(x, name)
        if len({block.sample_shape for block in blocks.values()}) > 1:
            raise UsageError(f"{path}: {x_key} has shape {x.shape}, unlike the other samples.")
        if labelled:
            found.extend(part := known_samples(arrays, split, x_key, str(path), named))
            found.layout = found.layout or part.layout
            continue
        key = key_in(arrays, tables.LABEL, split)
        labels = texts_of(arrays[key]) if key and arrays[key].size == len(x) else [""] * len(x)
        for row, label in enumerate(labels):
            found.add(f"{name}[{row}]", label)
    if not blocks:
        raise UsageError(
            f"{path} holds {', '.join(arrays) or 'nothing'}. Name the arrays x and y, or x_train, "
            "y_train, x_test and y_test."
        )
    found.vectors = Rows.joined(list(blocks.values()))
    found.layout = f"samples from {', '.join(blocks)}{found.layout}"
    return found
