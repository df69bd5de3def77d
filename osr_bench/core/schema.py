"""The base of every typed setting, and validation errors in the user's terms."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from osr_bench.errors import UsageError, choose

MAX_TOML_BYTES = 1_000_000


class Frozen(BaseModel):
    """Immutable, finite, and with no keys but the declared ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Model = TypeVar("Model", bound=BaseModel)


def changed_fields(model: BaseModel) -> list[str]:
    """Those that differ from their default."""
    fields = type(model).model_fields
    return [k for k, value in model if value != fields[k].get_default(call_default_factory=True)]


def spell_keys(names: Collection[str], values: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """`values` under the right `names`, whatever the letter case or hyphens."""
    spelt: dict[str, Any] = {}
    for key, value in values.items():
        name = choose(kind, key.replace("-", "_"), names)
        if name in spelt:
            raise UsageError(f"The {kind} {name!r} is given twice.")
        spelt[name] = value
    return spelt


def describe(error: ValidationError) -> str:
    def one(detail: Mapping[str, Any]) -> str:
        place = ".".join(map(str, detail["loc"]))
        message = str(detail["msg"]).removeprefix("Value error, ")
        if not place or detail["type"] == "missing":
            return f"{place}: {message}".lstrip(": ")
        return f"{place} = {repr(detail['input'])[:60]}: {message}"

    return "; ".join(one(detail) for detail in error.errors()[:3])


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
