"""Read the scores that OpenOOD saves: a prediction, a confidence and a label for each sample."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.data.user.readers import numpy_files, scores
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, abbreviated_list

_ARRAYS = ("pred", "conf", "label")
Triple = tuple[Array, Array, Array]


def read_folder(folder: Path) -> scores.Scored:
    """Read a folder with an .npz file for each set. An unknown set has the label −1 throughout."""
    if (folder / "scores").is_dir():
        folder = folder / "scores"
    sets = {}
    for path in sorted(folder.glob("[!.]*.npz")):
        arrays = numpy_files.load_arrays(path)
        if not set(_ARRAYS) <= set(arrays):
            raise UsageError(f"{path} lacks the arrays of OpenOOD's scores: {', '.join(_ARRAYS)}.")
        sets[path.stem] = _triple([arrays[name] for name in _ARRAYS], str(path))
    if not sets:
        raise UsageError(
            f"{folder} holds no .npz files of OpenOOD's scores. Its .pkl files are never opened: "
            "in Python, pass the evaluator's `scores` to `osr_bench.evaluate`."
        )
    known = [name for name, (_, _, label) in sets.items() if (label >= 0).any()]
    if len(known) != 1:
        raise UsageError(
            f"{folder} must hold one set of known samples, and has {len(known)}: "
            f"{abbreviated_list(known) or 'every label is -1'}. Move any other set away."
        )
    return _joined(sets.pop(known[0]), None, sets, str(folder))


def is_evaluators_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(value.get(k), Mapping) for k in ("id", "ood")
    )


def read_evaluators_dict(saved: Mapping[str, Any]) -> scores.Scored:
    """Read the `scores` of OpenOOD's `Evaluator`, whose unknown sets keep their own labels."""
    unknown = {
        name: _triple(arrays, name)
        for group in ("near", "far")
        for name, arrays in saved["ood"].get(group, {}).items()
        if arrays is not None
    }
    known, validation = saved["id"].get("test"), saved["id"].get("val")
    if validation is not None:
        validation = _triple(validation, "The validation set")
    return _joined(_triple(known, "The test set"), validation, unknown, "The dict")


def _triple(arrays: Any, name: str) -> Triple:
    converted = [] if arrays is None else [numpy_files.as_array(array, name) for array in arrays]
    are_numbers = all(array.ndim == 1 and array.dtype.kind in "iuf" for array in converted)
    if len(converted) != 3 or not are_numbers or len(set(map(len, converted))) > 1:
        raise UsageError(f"{name} must have {', '.join(_ARRAYS)}, each with a number for a sample.")
    prediction, confidence, label = converted
    return prediction, confidence, label


def _joined(
    known: Triple, validation: Triple | None, unknown: Mapping[str, Triple], source: str
) -> scores.Scored:
    """Join the sets. A confidence is higher for known samples, so the score is its negative."""
    sets = [("", "test", known), *((name, "test", arrays) for name, arrays in unknown.items())]
    if validation:
        sets.append(("", "validation", validation))
    columns: dict[str, list[Array]] = {}
    for name, split, (prediction, confidence, label) in sets:
        count = len(label)
        of_set = {
            "label": np.full(count, -1) if name else label,
            "prediction": prediction,
            "score": -confidence.astype(np.float64),
            "split": np.full(count, split, object),
            "unknown_set": np.full(count, name, object),
        }
        for column, values in of_set.items():
            columns.setdefault(column, []).append(values)
    joined = {column: np.concatenate(pieces) for column, pieces in columns.items()}
    layout = "OpenOOD's arrays: label, pred as the prediction, and minus conf as the score"
    return replace(scores.read_columns(joined, source), layout=layout)
