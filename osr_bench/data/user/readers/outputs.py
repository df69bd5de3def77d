"""A network's saved outputs, for `--backbone given`. A sample is its logits, then its embedding."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from osr_bench.data.user.collection import SPLITS, Collection
from osr_bench.data.user.readers import numpy_files, tables, vectors
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.samples.outputs import widths
from osr_bench.samples.rows import Rows

_NAMES = {"logits": ("logits",), "embeddings": ("embeddings", "embedding", "features", "feats")}
_HEADS = {
    **{f"{head}{mark}weight": f"{head}{mark}bias" for head in ("head", "fc") for mark in "_."},
    **{"weight": "bias", "w": "b"},
}
_COLUMN = re.compile(r"(logit|embedding|feature)s?[_.]?(\d+)")


def refuse_logits(path: Path) -> None:
    """Where a network would otherwise be trained on them."""
    if path.suffix.lower() == ".npz":
        names = numpy_files.array_names(path)
    else:
        names = table.header if (table := _table(path)) else []
    if any(re.search(r"(^|_)logits?($|[_.\d])", name) for name in names):
        raise UsageError(
            f"{path} holds logits. Add `--backbone given` to benchmark them as they are, or "
            "`--backbone mlp` to train a network on the file's features."
        )


def read(
    path: Path, like: Sequence[str] | None = None, named: tables.Columns = tables.USUAL
) -> Collection:
    """Known samples; or, given the known ones' `features` as `like`, samples without labels."""
    if path.suffix.lower() in tables.SUFFIXES:
        return _checked(_of_table(path, named, labelled=like is None), str(path), like)
    if path.suffix.lower() != ".npz":
        raise UsageError(
            f"`--backbone given` needs .npz or CSV files of logits and embeddings, not {path}."
        )
    return of_arrays(numpy_files.load_arrays(path), str(path), like, named)


def of_arrays(
    arrays: Mapping[str, Array],
    name: str,
    like: Sequence[str] | None,
    named: tables.Columns = tables.USUAL,
) -> Collection:
    found, blocks, used = Collection(), [], set[str]()
    for split in ("", *SPLITS):
        keys = {kind: numpy_files.key_in(arrays, names, split) for kind, names in _NAMES.items()}
        if not (present := {kind: key for kind, key in keys.items() if key}):
            continue
        parts = {kind: _matrix(arrays[key], f"{name}, {key}") for kind, key in present.items()}
        first, features = next(iter(present.values())), _features(parts)
        if len({len(part) for part in parts.values()}) > 1:
            raise UsageError(f"{name}: {' and '.join(present.values())} differ in their rows.")
        if found.features not in ((), features):
            raise UsageError(f"{name}: its splits do not all hold {' and '.join(features)}.")
        blocks.append(_side_by_side(list(parts.values())))
        found.features, used = features, used | {*present.values()}
        if like is None:
            found.extend(part := numpy_files.known_samples(arrays, split, first, name, named))
            found.layout = found.layout or part.layout
        else:
            for row in range(len(blocks[-1])):
                found.add(f"{name}, {first}[{row}]", "")
    if not blocks:
        raise UsageError(
            f"{name} holds {', '.join(arrays) or 'nothing'}. `--backbone given` needs the arrays "
            "logits, embeddings and labels, or train_logits, test_logits and so on."
        )
    if unused := [key for key in arrays if "logits" in key and key not in used]:
        found.doubts.append(
            f"{Path(name).name}: {unused[0]} is not read. An unknown set needs a file of its own."
        )
    found.vectors, found.head = Rows.joined(blocks), _head(arrays, name, found.features)
    head = "" if found.head is None else ", and a head"
    found.layout = " and ".join(found.features) + head + found.layout
    return _checked(found, name, like)


def _checked(found: Collection, name: str, like: Sequence[str] | None) -> Collection:
    if like is not None and found.features != tuple(like):
        raise UsageError(
            f"{name} holds {' and '.join(found.features)}, but the known samples have "
            f"{' and '.join(like)}."
        )
    return found


def _features(parts: Mapping[str, Rows]) -> tuple[str, ...]:
    return tuple(f"{parts[kind].shape[1] if kind in parts else 0} {kind}" for kind in _NAMES)


def _side_by_side(parts: Sequence[Rows]) -> Rows:
    def read(positions: Array) -> Array:
        return np.hstack([part.read(positions) for part in parts])

    return replace(parts[0], read=read, sample_shape=(sum(part.shape[1] for part in parts),))


def _matrix(array: Array, name: str) -> Rows:
    if array.ndim < 2 or not array.size or array.size != array.shape[0] * array.shape[1]:
        raise UsageError(f"{name} has shape {array.shape}, and not a row for each sample.")
    return numpy_files.finite_rows(array.reshape(array.shape[:2]), name)


def _head(arrays: Mapping[str, Array], name: str, features: Sequence[str]) -> Array | None:
    """Its matrix, with the bias as a last column."""
    if (key := next((key for key in _HEADS if key in arrays), None)) is None:
        return None
    shape = tuple(widths(features).values())
    weight = _matrix(arrays[key], f"{name}, {key}").whole()
    bias = arrays.get(_HEADS[key], np.zeros(shape[0])).reshape(-1, 1)
    weight = weight.T if weight.shape != shape else weight  # as Keras and JAX keep it
    if weight.shape != shape or len(bias) != shape[0]:
        raise UsageError(
            f"{name}: {key} and {_HEADS[key]} must have the shapes {shape} and ({shape[0]},), to "
            "fit the logits and the embeddings."
        )
    return np.hstack([weight, numpy_files.finite(bias, f"{name}, {_HEADS[key]}")])


def _table(path: Path, named: tables.Columns = tables.USUAL) -> tables.CsvFile | None:
    return tables.CsvFile.find(path, lambda header: any(map(_COLUMN.fullmatch, header)), named)


def _of_table(path: Path, named: tables.Columns, *, labelled: bool) -> Collection:
    table = _table(path, named)
    if table is None or (labelled and table.label_at(labelled=True) is None):
        raise UsageError(
            f"{path} needs a header with the columns {'label, ' * labelled}logit_0, logit_1 and "
            "so on, and any embedding_0, embedding_1 and so on."
        )
    matches = filter(None, map(_COLUMN.fullmatch, table.header))
    columns = sorted((found[1] != "logit", int(found[2]), found[0]) for found in matches)
    found = vectors.read_table(
        table, tuple(name for *_, name in columns), labelled=labelled, precision=np.float32
    )
    width = sum(is_embedding for is_embedding, *_ in columns)
    features = f"{len(columns) - width} logits", f"{width} embeddings"
    found.layout = " and ".join(features)
    vectors.account_for_the_rest(table, found, labelled=labelled)
    labels = found.labels if labelled else [""] * len(found.names)
    return replace(found, labels=labels, features=features)
