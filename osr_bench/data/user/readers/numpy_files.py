"""Read vectors and images from .npz and .npy files. Large arrays are mapped, and not loaded."""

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
from osr_bench.data.user.readers import one_hot, side_columns, splits, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import image_batch
from osr_bench.samples.rows import Rows
from osr_bench.storage.entry import LARGE_BYTES

SUFFIXES = (".npz", ".npy")
MAX_SWELLING = 20  # A file may unpack to this multiple of its size, even beyond an archive's limit.
DARK = 1 / 16  # Images of floats that stay below this would lose most of their levels in 8 bits.

_SAMPLE_NAMES = ("x", "features", "embeddings", "data", "images")
_LABEL_NAMES = (*tables.LABEL, "targets")
_GROUP_NAMES = ("groups", "group")


def as_array(value: Any, name: str) -> Array:
    """Return a tensor, a list or a column as an array of text, or of numbers at full precision."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has no bfloat16.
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
    """Refuse a very long text, because NumPy would make every entry of its array that long."""
    for item in items:
        if isinstance(item, str) and len(item) > MAX_LABEL:
            raise UsageError(f"{name}: the entry {too_long(item)}.")
        if isinstance(item, list | tuple) and item and isinstance(item[0], str):
            _refuse_long_texts(item, name)


def checked_vectors(
    x: Array, name: str, precision: type = np.float32, rows: Array | None = None
) -> Array:
    """Return vectors in the given precision, and refuse values that single precision cannot hold.

    If the vectors are a part of an array, `rows` says where they stand in it, for the message.
    """
    if x.dtype.kind not in "biuf":
        raise UsageError(f"{name} holds {x.dtype}, not numbers.")
    is_finite = (np.abs(x) <= np.finfo(np.float32).max).all(axis=1)
    if not is_finite.all():
        row = is_finite.argmin() if rows is None else rows[is_finite.argmin()]
        raise UsageError(f"{name}, vector {row + 1}: a value is NaN, infinite or too large.")
    return x.astype(precision, copy=False)


def finite_rows(x: Array, name: str, precision: type = np.float32) -> Rows:
    """Return an array's vectors as rows that pass through `checked_vectors` as they are read."""
    return replace(
        Rows.of(x),
        read=lambda rows: checked_vectors(x[rows], name, precision, rows),
        dtype=np.dtype(precision),
        array=None,
    )


def samples_of(x: Array, name: str) -> Rows:
    """Return an array's rows as vectors if it has two axes, and otherwise as images.

    Vectors keep double precision until it is known whether single precision holds them.
    """
    if x.ndim == 2:
        fits_single_precision = x.dtype.itemsize <= 2 or x.dtype == np.float32
        return finite_rows(x, name, np.float32 if fits_single_precision else np.float64)
    if x.dtype.kind == "f" and x.min() >= 0:
        brightest = x.max()
        if 0 < brightest < DARK:
            raise UsageError(
                f"{name} has no value above {brightest:.3g}, so its images would be black. Scale "
                "them to reach from 0 to 1."
            )
    return Rows.of(x).converted(lambda batch: image_batch(batch, name))


def load_arrays(path: Path) -> dict[str, Array]:
    """Return a file's arrays by their names in lower case. The array of an .npy file is "x"."""
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return {"x": np.asarray(loaded)}
        with loaded:
            members = loaded.zip.infolist()
            limit = max(archives.MAX_UNPACKED_BYTES, MAX_SWELLING * path.stat().st_size)
            if sum(member.file_size for member in members) > limit:
                raise ValueError(f"it unpacks to more than {limit / 1e9:.3g} GB")
            arrays = {}
            for member in members:
                name = member.filename.lower().removesuffix(".npy")
                if member.file_size > LARGE_BYTES:
                    arrays[name] = _map_member(loaded.zip, member)
                else:
                    arrays[name] = loaded[member.filename]
            return arrays
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error) or "Python objects" in str(error)
        cause = "it is not plain NumPy arrays (pickled objects are refused)" if pickled else error
        raise UsageError(f"Cannot read {path}: {cause}") from None


def _map_member(file: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """Map an array from an unpacked copy, which is unlinked at once and so ends with the array."""
    folder = settings.cache_dir()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        return np.asarray(np.load(file.extract(member, scratch), mmap_mode="r"))


def array_names(path: Path) -> list[str]:
    """Return the names of an .npz file's arrays, without reading the arrays.

    A damaged file gives no names. It is reported when it is read.
    """
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return [name.lower().removesuffix(".npy") for name in file.namelist()]
    return []


def find_key(arrays: Mapping[str, Array], names: Sequence[str], split: str) -> str | None:
    """Return the key of a split's array with the earliest of `names`, as "x_test" or "test_x"."""
    for name in names:
        spellings = (f"{name}_{split}", f"{split}_{name}") if split else (name,)
        for key in spellings:
            if key in arrays:
                return key
    return None


def _texts(array: Array) -> list[str]:
    if array.dtype.kind == "S":
        return [text.decode(errors="backslashreplace") for text in array.ravel().tolist()]
    texts: list[str] = array.ravel().astype(str, copy=False).tolist()
    return texts


def _labels(y: Array, count: int, name: str) -> list[str] | None:
    """Return `count` labels, which may be one-hot, or None if the array has another shape."""
    if y.ndim == 2 and len(y) == count and y.shape[1] > 1 and y.dtype.kind in "biuf":
        y = one_hot.indices(y, lambda row: f"{name}[{row}]")
    return _texts(y) if y.size == count else None


def known_samples(
    arrays: Mapping[str, Array], split: str, x_key: str, name: str, roles: tables.Columns
) -> Collection:
    """Return the labels, splits and groups of the samples `x_key`, from the arrays beside them."""
    count = len(arrays[x_key])
    y_key = find_key(arrays, _LABEL_NAMES, split)
    labels = _labels(arrays[y_key], count, f"{name}, {y_key}") if y_key else None
    if y_key is None or labels is None:
        raise UsageError(f"{name} needs an array `y` with one label for each row of {x_key}.")
    collection = Collection()
    for row, label in enumerate(labels):
        collection.add(f"{name}, {x_key}[{row}]", label)
    others = _side_columns(arrays, split, count, used=(x_key, y_key))
    if not roles.group:
        group_names = (key for key in _GROUP_NAMES if key in others and key not in roles.ignore)
        roles = roles.model_copy(update={"group": next(group_names, None)})
    side_columns.assign_roles(collection, others, roles, name)
    if split:
        collection.splits = splits.within(SPLITS[split], collection.splits)
    return collection


def _side_columns(
    arrays: Mapping[str, Array], split: str, count: int, used: Sequence[str]
) -> dict[str, list[str]]:
    """Return, as columns, a split's unused arrays that have one entry for each of its samples."""
    others = {}
    for key, array in arrays.items():
        column = key
        if split:
            column = key.removeprefix(f"{split}_").removesuffix(f"_{split}")
            if column == key:  # The array does not belong to this split.
                continue
        is_column = array.shape in ((count,), (count, 1)) and array.dtype.kind != "V"
        if is_column and key not in used:
            others[tables.column_name(column)] = _texts(array)
    return others


def _unknown_samples(arrays: Mapping[str, Array], split: str, x_key: str, name: str) -> Collection:
    """Return the names of the samples `x_key`, with their labels if an array gives any."""
    count = len(arrays[x_key])
    y_key = find_key(arrays, tables.LABEL, split)
    labels = _texts(arrays[y_key]) if y_key and arrays[y_key].size == count else [""] * count
    collection = Collection()
    for row, label in enumerate(labels):
        collection.add(f"{name}, {x_key}[{row}]", label)
    return collection


def read(path: Path, roles: tables.Columns = tables.NO_ROLES, *, labelled: bool) -> Collection:
    """Read the samples of every split in a file. If `labelled`, every sample needs a label."""
    arrays = load_arrays(path)
    collection = Collection()
    blocks: dict[str, Rows] = {}
    side_layout = ""
    for split in ("", *SPLITS):
        x_key = find_key(arrays, _SAMPLE_NAMES, split)
        if x_key is None:
            continue
        x = arrays[x_key]
        if x.ndim not in (2, 3, 4) or not x.size:
            raise UsageError(f"{path}: {x_key} has shape {x.shape}, not (samples, features).")
        blocks[x_key] = samples_of(x, f"{path}, {x_key}")
        if len({block.sample_shape for block in blocks.values()}) > 1:
            raise UsageError(f"{path}: {x_key} has shape {x.shape}, unlike the other samples.")
        if labelled:
            samples = known_samples(arrays, split, x_key, str(path), roles)
        else:
            samples = _unknown_samples(arrays, split, x_key, str(path))
        collection.extend(samples)
        side_layout = side_layout or samples.layout
    if not blocks:
        raise UsageError(
            f"{path} holds {', '.join(arrays) or 'nothing'}. Name the arrays x and y, or x_train, "
            "y_train, x_test and y_test."
        )
    collection.vectors = Rows.joined(list(blocks.values()))
    collection.layout = f"samples from {', '.join(blocks)}{side_layout}"
    return collection
