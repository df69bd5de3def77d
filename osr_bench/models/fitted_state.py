"""Convert a fitted method to and from a safetensors file, and find what would be lost that way."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.method import Inputs, Method
from osr_bench.models import guards, objects
from osr_bench.models.card import FORMAT
from osr_bench.models.guards import ContractError
from osr_bench.results import migrate
from osr_bench.training.trainer import reseed

# This array holds the JSON of all values that are not arrays. The arrays inside those values are
# stored under the same name with a number after it.
_OBJECTS = "__objects__"
_FORMAT = "__format__"  # This array marks a state that needs no migration.
_HARNESS_ATTRIBUTES = {
    "params",
    "task",
    "needs",
    "reads_training_samples",
    "_network",
    "_lent_backbone",
}


def encode(method: Method) -> bytes:
    """Return what the method's `save` gives, as the content of a safetensors file."""
    arrays: dict[str, Array] = {}
    trees = {}
    packer = objects.Packer(type(method))
    for name, value in method.save().items():
        try:
            if isinstance(value, np.ndarray | np.generic | int | float) or hasattr(value, "detach"):
                arrays[name] = objects.require_numeric(guards.as_array(value))
            else:
                trees[name] = packer.pack(value)
        except objects.Unstorable as error:
            raise ContractError(
                f"The fitted attribute {name!r} cannot be stored: {error} Nothing is pickled. Keep "
                "arrays, numbers, text, torch modules and scikit-learn estimators, or lists and "
                "dicts of them, or override `save` and `load`."
            ) from None
    arrays[_FORMAT] = np.array(FORMAT)
    if trees:
        arrays[_OBJECTS] = np.frombuffer(json.dumps(trees).encode(), np.uint8)
        arrays |= {f"{_OBJECTS}{index}": array for index, array in enumerate(packer.arrays)}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous)


def load(method: Method, content: bytes) -> None:
    """Restore a method from what `encode` returned.

    The method may write to its arrays, whatever the version of safetensors.
    """
    stored = safetensors.numpy.load(content)
    arrays = {name: np.require(array, requirements="W") for name, array in stored.items()}
    is_current = arrays.pop(_FORMAT, None) is not None
    state: dict[str, Any] = {
        name: array for name, array in arrays.items() if not name.startswith(_OBJECTS)
    }
    if _OBJECTS in arrays:
        n_packed = len(arrays) - len(state) - 1  # The JSON itself is not one of them.
        packed = [arrays[f"{_OBJECTS}{index}"] for index in range(n_packed)]
        unpacker = objects.Unpacker(type(method), packed, method.task.device)
        try:
            trees = json.loads(arrays[_OBJECTS].tobytes())
            state |= {name: unpacker.unpack(tree) for name, tree in trees.items()}
        except objects.Unstorable as error:
            raise UsageError(f"The fitted model cannot be loaded: {error}") from None
    if not is_current:
        migrate.fitted_state(method, state)
    method.load(state)


def unsaved_attributes(method: Method) -> list[str]:
    """Return the names of the method's attributes that the default `save` leaves out."""
    if type(method).save is not Method.save:
        return []
    private = [name for name in vars(method) if name.startswith("_")]
    return [name for name in private if name not in _HARNESS_ATTRIBUTES]


def lost_state_warning(fitted: Method, restored: Method, inputs: Inputs) -> str | None:
    """Return a warning if the restored copy gives other scores than the fitted method.

    Raises:
        ContractError: The fitted method can predict, but the restored copy cannot.
    """
    names = ", ".join(f"`self.{name}`" for name in unsaved_attributes(fitted))
    explanation = (
        f"Predictions come from a copy that was saved and loaded, and that loses {names}, as names "
        "that start with _ are not stored. Drop the underscore, or override `save` and `load`."
    )
    try:
        reseed(0)
        expected = guards.checked_prediction(fitted, inputs).score
    except Exception:
        return None  # Lost state is not the cause, and only the restored copy has to predict.
    try:
        reseed(0)
        actual = guards.checked_prediction(restored, inputs).score
    except Exception as error:
        raise ContractError(f"{explanation} ({type(error).__name__}: {error})") from error
    if np.allclose(actual, expected, rtol=1e-5, atol=1e-5 * np.ptp(expected)):
        return None
    return f"The scores changed after `save` and `load`. {explanation}"
