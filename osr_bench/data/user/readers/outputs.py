"""Read a network's saved outputs, for `--backbone given`.

A sample is its logits followed by its embedding. The collection's two `features` give their widths,
as in "10 logits" and "512 embeddings".
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from osr_bench.data.user.collection import SPLITS, Collection
from osr_bench.data.user.readers import frame_files, frame_samples, numpy_files, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.samples.outputs import widths
from osr_bench.samples.rows import Rows

_ARRAY_NAMES = {
    "logits": ("logits",),
    "embeddings": ("embeddings", "embedding", "features", "feats"),
}
_BIAS_OF_WEIGHT = {
    "head_weight": "head_bias",
    "head.weight": "head.bias",
    "fc_weight": "fc_bias",
    "fc.weight": "fc.bias",
    "weight": "bias",
    "w": "b",
}
_COLUMN = re.compile(r"(?P<output>logit|embedding|feature)s?[_.]?(?P<number>\d+)")


def refuse_logits(path: Path) -> None:
    """Refuse a file that holds logits, on which a network would otherwise be trained."""
    if path.suffix.lower() == ".npz":
        names = numpy_files.array_names(path)
    elif table := _find_table(path):
        names = table.header
    else:
        names = []
    if any(re.search(r"(^|_)logits?($|[_.\d])", name) for name in names):
        raise UsageError(
            f"{path} holds logits. Add `--backbone given` to benchmark them as they are, or "
            "`--backbone mlp` to train a network on the file's features."
        )


def read(
    path: Path, known_features: Sequence[str] | None = None, roles: tables.Columns = tables.NO_ROLES
) -> Collection:
    """Read known samples. With the known samples' features, read samples without labels instead."""
    if tables.is_csv(path):
        collection = _read_table(path, roles, labelled=known_features is None)
        _check_widths(collection, str(path), known_features)
        return collection
    if path.suffix.lower() != ".npz":
        raise UsageError(
            f"`--backbone given` needs .npz or CSV files of logits and embeddings, not {path}."
        )
    return read_arrays(numpy_files.load_arrays(path), str(path), known_features, roles)


def read_arrays(
    arrays: Mapping[str, Array],
    name: str,
    known_features: Sequence[str] | None,
    roles: tables.Columns = tables.NO_ROLES,
) -> Collection:
    """Read outputs from named arrays, as `read` does from a file. Messages call them `name`."""
    collection = Collection()
    blocks = []
    used_keys: set[str] = set()
    side_layout = ""
    for split in ("", *SPLITS):
        keys = _output_keys(arrays, split)
        if not keys:
            continue
        block, features = _join_outputs(arrays, keys, name)
        if collection.features not in ((), features):
            raise UsageError(f"{name}: its splits do not all hold {' and '.join(features)}.")
        collection.features = features
        blocks.append(block)
        used_keys.update(keys.values())
        first_key = next(iter(keys.values()))
        if known_features is None:
            samples = numpy_files.known_samples(arrays, split, first_key, name, roles)
            collection.extend(samples)
            side_layout = side_layout or samples.layout
        else:
            for row in range(len(block)):
                collection.add(f"{name}, {first_key}[{row}]", "")
    if not blocks:
        raise UsageError(
            f"{name} holds {', '.join(arrays) or 'nothing'}. `--backbone given` needs the arrays "
            "logits, embeddings and labels, or train_logits, test_logits and so on."
        )
    if unused := [key for key in arrays if "logits" in key and key not in used_keys]:
        collection.doubts.append(
            f"{Path(name).name}: {unused[0]} is not read. An unknown set needs a file of its own."
        )
    collection.vectors = Rows.joined(blocks)
    collection.head = _read_head(arrays, name, collection.features)
    collection.layout = " and ".join(collection.features)
    if collection.head is not None:
        collection.layout += ", and a head"
    collection.layout += side_layout
    _check_widths(collection, name, known_features)
    return collection


def _output_keys(arrays: Mapping[str, Array], split: str) -> dict[str, str]:
    """Return the keys of a split's "logits" and "embeddings", as far as it has these arrays."""
    keys = {}
    for output, names in _ARRAY_NAMES.items():
        if key := numpy_files.find_key(arrays, names, split):
            keys[output] = key
    return keys


def _join_outputs(
    arrays: Mapping[str, Array], keys: Mapping[str, str], name: str
) -> tuple[Rows, tuple[str, ...]]:
    """Return a split's logits and embeddings side by side, and the features that describe them."""
    matrices = {output: _matrix(arrays[key], f"{name}, {key}") for output, key in keys.items()}
    if len({len(matrix) for matrix in matrices.values()}) > 1:
        raise UsageError(f"{name}: {' and '.join(keys.values())} differ in their rows.")
    width_of = {output: matrix.shape[1] for output, matrix in matrices.items()}
    features = tuple(f"{width_of.get(output, 0)} {output}" for output in _ARRAY_NAMES)

    def read_rows(rows: Array) -> Array:
        return np.hstack([matrix.read(rows) for matrix in matrices.values()])

    first = next(iter(matrices.values()))
    return replace(first, read=read_rows, sample_shape=(sum(width_of.values()),)), features


def _check_widths(collection: Collection, name: str, known_features: Sequence[str] | None) -> None:
    if known_features is not None and collection.features != tuple(known_features):
        raise UsageError(
            f"{name} holds {' and '.join(collection.features)}, but the known samples have "
            f"{' and '.join(known_features)}."
        )


def _matrix(array: Array, name: str) -> Rows:
    """Return an array as a matrix. It may have more axes of length 1, as pooled features do."""
    if array.ndim < 2 or not array.size or array.size != array.shape[0] * array.shape[1]:
        raise UsageError(f"{name} has shape {array.shape}, and not a row for each sample.")
    return numpy_files.finite_rows(array.reshape(array.shape[:2]), name)


def _read_head(arrays: Mapping[str, Array], name: str, features: Sequence[str]) -> Array | None:
    """Return the head's weights with its bias as a last column, or None if there is no head."""
    weight_key = next((key for key in _BIAS_OF_WEIGHT if key in arrays), None)
    if weight_key is None:
        return None
    bias_key = _BIAS_OF_WEIGHT[weight_key]
    shape = tuple(widths(features).values())
    weight = _matrix(arrays[weight_key], f"{name}, {weight_key}").whole()
    bias = arrays.get(bias_key, np.zeros(shape[0])).reshape(-1, 1)
    if weight.shape != shape:
        weight = weight.T  # Keras and JAX keep the transpose.
    if weight.shape != shape or len(bias) != shape[0]:
        raise UsageError(
            f"{name}: {weight_key} and {bias_key} must have the shapes {shape} and ({shape[0]},), "
            "to fit the logits and the embeddings."
        )
    return np.hstack([weight, numpy_files.checked_vectors(bias, f"{name}, {bias_key}")])


def _find_table(path: Path, roles: tables.Columns = tables.NO_ROLES) -> tables.CsvFile | None:
    return tables.CsvFile.find(path, lambda header: any(map(_COLUMN.fullmatch, header)), roles)


def _read_table(path: Path, roles: tables.Columns, *, labelled: bool) -> Collection:
    table = _find_table(path, roles)
    if table is None or (labelled and table.label_index(labelled=True) is None):
        first_columns = "label, logit_0" if labelled else "logit_0"
        raise UsageError(
            f"{path} needs a header with the columns {first_columns}, logit_1 and so on, and any "
            "embedding_0, embedding_1 and so on."
        )
    logits, embeddings = _output_columns(table.header)
    frame = frame_files.of_csv(table, gaps=False)
    collection = frame_samples.read_features(
        frame, (*logits, *embeddings), labelled=labelled, gaps=False, precision=np.float32
    )
    features = f"{len(logits)} logits", f"{len(embeddings)} embeddings"
    collection.layout = " and ".join(features)
    frame_samples.read_side_columns(frame, collection, labelled=labelled)
    labels = collection.labels if labelled else [""] * len(collection.names)
    return replace(collection, labels=labels, features=features)


def _output_columns(header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the columns of logits and the columns of embeddings, each in their numbers' order."""
    matches = [match for name in header if (match := _COLUMN.fullmatch(name))]
    matches.sort(key=lambda match: (int(match["number"]), match.string))
    logits = [match.string for match in matches if match["output"] == "logit"]
    embeddings = [match.string for match in matches if match["output"] != "logit"]
    return logits, embeddings
