"""Validate typed settings, and word the errors in the user's terms."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from osr_bench.errors import UsageError, choose

MAX_TOML_BYTES = 1_000_000


class Frozen(BaseModel):
    """A model that is immutable, and refuses undeclared keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Model = TypeVar("Model", bound=BaseModel)


def changed_fields(model: BaseModel) -> list[str]:
    """Return the names of the fields that differ from their defaults."""
    fields = type(model).model_fields
    return [
        name
        for name, value in model
        if value != fields[name].get_default(call_default_factory=True)
    ]


def spell_keys(names: Collection[str], values: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Return `values` with each key spelt as in `names`, whatever its letter case or hyphens."""
    spelt: dict[str, Any] = {}
    for key, value in values.items():
        name = choose(kind, key.replace("-", "_"), names)
        if name in spelt:
            raise UsageError(f"The {kind} {name!r} is given twice.")
        spelt[name] = value
    return spelt


def describe(error: ValidationError) -> str:
    """Return the first three faults of a failed validation as one line."""
    return "; ".join(_describe_fault(fault) for fault in error.errors()[:3])


def _describe_fault(fault: Mapping[str, Any]) -> str:
    place = ".".join(map(str, fault["loc"]))
    message = str(fault["msg"]).removeprefix("Value error, ")
    if not place or fault["type"] == "missing":
        return f"{place}: {message}".lstrip(": ")
    return f"{place} = {repr(fault['input'])[:60]}: {message}"


def parse(model: type[Model], values: Mapping[str, Any], kind: str) -> Model:
    """Validate a user's values. `kind` says what a key is, as in "parameter of aosr"."""
    try:
        return model.model_validate(spell_keys(model.model_fields, values, kind))
    except ValidationError as error:
        raise UsageError(f"Wrong {kind}: {describe(error)}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise ValueError("it is larger than 1 MB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path} as TOML: {error}") from None
