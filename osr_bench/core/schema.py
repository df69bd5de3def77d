"""The base of every typed setting, and validation errors in the user's terms."""

import json
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from osr_bench.core.files import digest_of
from osr_bench.errors import UsageError, choose

MAX_TOML_BYTES = 1_000_000


class Frozen(BaseModel):
    """Immutable, finite, and with no keys but the declared ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Keyed(Frozen):
    """Settings that are hashed into keys. A new field needs only a default to keep them stable.

    That default must mean what the code did before the field existed, and may never change.
    """

    # The fields with a default that release 0.1.0 hashed. Never add to them.
    always_keyed: ClassVar[tuple[str, ...]] = ()

    def key_content(self) -> dict[str, Any]:
        """Plain data, without the later fields that have their default."""
        return self._pruned(self.model_dump(mode="json"))

    def _pruned(self, content: dict[str, Any]) -> dict[str, Any]:
        fields, kept = type(self).model_fields, {}
        for name, plain in content.items():
            value, field = getattr(self, name), fields[name]
            optional = name not in self.always_keyed and not field.is_required()
            if not optional or value != field.get_default(call_default_factory=True):
                kept[name] = value._pruned(plain) if isinstance(value, Keyed) else plain
        return kept


class Checksummed(BaseModel):
    """A small JSON file that fails validation once it is altered. Release 0.1.0's have no sum."""

    checksum: str | None = None

    def to_json(self) -> str:
        content = self.model_dump(mode="json", exclude={"checksum"})
        return json.dumps(content | {"checksum": digest_of(content)}, indent=1)

    @model_validator(mode="before")
    @classmethod
    def _unaltered(cls, content: Any) -> Any:
        if isinstance(content, dict) and content.get("checksum"):
            rest = {name: value for name, value in content.items() if name != "checksum"}
            if digest_of(rest) != content["checksum"]:
                raise ValueError("it does not match its checksum")
        return content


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
