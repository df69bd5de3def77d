"""A fitted method as the content of a safetensors file, and what would be lost on the way."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.method import Inputs, Method
from osr_bench.models import guards, objects
from osr_bench.models.files import FORMAT
from osr_bench.models.guards import ContractError
from osr_bench.results import migrate
from osr_bench.training.trainer import reseed

_OBJECTS = "__objects__"  # the JSON of all that is no array; their arrays are named after it
_FORMAT = "__format__"  # marks a state that needs no migration
_HARNESS = {"params", "task", "needs", "_network", "_lent_backbone"}


def encode(method: Method) -> bytes:
    arrays, trees, packer = dict[str, Array](), {}, objects.Packer(type(method))
    for name, value in method.save().items():
        try:
            if isinstance(value, np.ndarray | np.generic | int | float) or hasattr(value, "detach"):
                arrays[name] = objects.numeric(guards.as_array(value))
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
    return safetensors.numpy.save({k: np.asarray(a, order="C") for k, a in arrays.items()})


def load(method: Method, content: bytes) -> None:
    """Its arrays may be written to, whatever the version of safetensors."""
    arrays = {
        k: np.require(a, requirements="W") for k, a in safetensors.numpy.load(content).items()
    }
    is_current = arrays.pop(_FORMAT, None) is not None
    state: dict[str, Any] = {k: a for k, a in arrays.items() if not k.startswith(_OBJECTS)}
    if _OBJECTS in arrays:
        packed = [arrays[f"{_OBJECTS}{index}"] for index in range(len(arrays) - len(state) - 1)]
        unpacker = objects.Unpacker(type(method), packed, method.task.device)
        try:
            trees = json.loads(arrays[_OBJECTS].tobytes())
            state |= {name: unpacker.unpack(tree) for name, tree in trees.items()}
        except objects.Unstorable as error:
            raise UsageError(f"The fitted model cannot be loaded: {error}") from None
    if not is_current:
        migrate.fitted_state(method, state)
    method.load(state)


def may_lose(method: Method) -> list[str]:
    """The attributes that the usual `save` leaves out."""
    if type(method).save is not Method.save:
        return []
    return [name for name in vars(method) if name.startswith("_") and name not in _HARNESS]


def loss_in(fitted: Method, restored: Method, inputs: Inputs) -> str | None:
    """Why the restored copy scores otherwise, if it does. If it cannot score, that is raised."""
    names = ", ".join(f"`self.{name}`" for name in may_lose(fitted))
    why = (
        f"Predictions come from a copy that was saved and loaded, and that loses {names}, as names "
        "that start with _ are not stored. Drop the underscore, or override `save` and `load`."
    )
    try:
        reseed(0)
        expected = guards.checked_prediction(fitted, inputs).score
    except Exception:
        return None  # not for a loss of state; only the restored copy has to predict
    try:
        reseed(0)
        found = guards.checked_prediction(restored, inputs).score
    except Exception as error:
        raise ContractError(f"{why} ({type(error).__name__}: {error})") from error
    same = np.allclose(found, expected, 1e-5, 1e-5 * np.ptp(expected))
    return None if same else f"The scores changed after `save` and `load`. {why}"
