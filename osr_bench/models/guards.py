"""Hold a method to its contract on every run."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.method import Inputs, Method, Prediction
from osr_bench.samples.rows import Rows


class ContractError(Exception):
    """A method returned something that the contract does not allow."""


class WatchedInputs(Inputs):
    """Inputs that note in `was_read` whether a method has looked at them."""

    was_read = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("outputs", "load", "y", "stream"):
            vars(self)["was_read"] = True
        return super().__getattribute__(name)


class WithheldInputs(Inputs):
    """The training samples of a method that has declared that it does not read them."""

    def __init__(self) -> None: ...

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)
        raise ContractError("`fit` reads `train`, although `reads_training_samples` is false.")


def as_array(value: Any) -> Array:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def check_finite(outputs: Mapping[str, Array]) -> None:
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            raise FloatingPointError(f"The network's {name} are not all finite.")


def inputs_of(
    outputs: Mapping[str, Array], load: Callable[[], Array | Rows] | None, y: Array | None = None
) -> Inputs:
    """Return read-only inputs for a method. Given outputs lack samples, so their `load` is None."""

    def rows() -> Rows:
        if load is None:
            raise UsageError("The method reads the samples, and given outputs have none.")
        return Rows.of(load())

    @cache
    def all_samples() -> Array:
        return _read_only(rows().whole())

    read_only_outputs = {name: _read_only(values) for name, values in outputs.items()}
    labels = np.empty(0, np.int64) if y is None else y.astype(np.int64)
    return Inputs(read_only_outputs, all_samples, _read_only(labels), rows)


def checked_prediction(method: Method, inputs: Inputs) -> Prediction:
    """Call the method's `predict`, check the result, and return it in the types that are stored."""
    prediction = method.predict(inputs)
    count = len(inputs.logits)
    if not isinstance(prediction, Prediction):
        raise ContractError(f"`predict` must return a Prediction, not {type(prediction).__name__}.")
    fields = {
        name: as_array(value) for name, value in vars(prediction).items() if value is not None
    }
    for name, dtype_kinds, description in (
        ("label", "iu", "integers"),
        ("score", "fiu", "numbers"),
        ("reject", "b", "booleans"),
    ):
        values = fields.get(name, np.zeros(count, bool))  # Only `reject` passes if it is absent.
        if values.shape != (count,) or values.dtype.kind not in dtype_kinds:
            raise ContractError(
                f"`{name}` must hold {count} {description}, one per sample, "
                f"but is {values.dtype} of shape {values.shape}."
            )
    label, score = fields["label"], fields["score"]
    if not np.isfinite(score).all():
        raise ContractError(f"{(~np.isfinite(score)).sum()} of {count} scores are NaN or infinite.")
    if label.min() < 0 or label.max() >= method.task.n_classes:
        raise ContractError(
            f"`label` must be a known class, 0 to {method.task.n_classes - 1}. "
            "Say that a sample is unknown in `reject`."
        )
    return Prediction(label.astype("<i8"), score.astype("<f8"), fields.get("reject"))


def check_exportable(cls: type[Method], name: str) -> None:
    """Refuse a method whose score is not written in torch."""
    if cls.predict is not Method.predict:
        reason = cls.why_no_graph or "it defines `predict`, and a graph needs `predict_batch` alone"
        raise UsageError(f"{name} cannot be one graph or module: {reason}. Export it to a folder.")


def joined(predictions: list[Prediction]) -> Prediction:
    """Return the predictions of several sets of samples as one prediction."""
    fields = [name for name, values in vars(predictions[0]).items() if values is not None]
    return Prediction(
        **{name: np.concatenate([vars(part)[name] for part in predictions]) for name in fields}
    )
