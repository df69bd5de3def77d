"""The settings of `run`, from a TOML file, the command line or Python."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osr_bench.core import registry
from osr_bench.core.options.declarations import Execution, Experiment
from osr_bench.core.options.flags import flags_of
from osr_bench.core.options.slurm import Slurm
from osr_bench.core.options.values import listed
from osr_bench.core.schema import parse, read_toml, spell_keys
from osr_bench.errors import UsageError

_FLAGS = flags_of(Experiment, Execution)
# A setting may also be named as its flag is, such as "method" for "methods".
_ALIASES = {name[2:]: option for option, flag in _FLAGS.items() for name in flag.names}
_ALIASES["devices"] = "device"


@dataclass(frozen=True)
class Matrix:
    """Users write one flat list of settings. Each belongs to one of these halves."""

    experiment: Experiment
    execution: Execution


def build(config: str | Path | None = None, **given: Any) -> Matrix:
    """The file's settings, overridden by those of `given` that are not None."""
    values = _read(Path(config)) if config else {}
    for name, value in _spell(given).items():
        if name in ("set", "slurm"):
            values[name] = values.get(name, {}) | value
        else:
            values[name] = value
    what = {name: values.pop(name) for name in Experiment.model_fields if name in values}
    return Matrix(parse(Experiment, what, "setting"), parse(Execution, values, "setting"))


def assignments(texts: list[str]) -> dict[str, Any]:
    """`--set NAME=VALUE` options. Commas between values make a grid."""
    values: dict[str, Any] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not value:
            raise UsageError(f"Write {text!r} as NAME=VALUE, for example aosr.beta=0.1.")
        if name in values:
            raise UsageError(f"{name} is set twice. For a grid, write {name}=A,B.")
        try:
            items = tomllib.loads(f"items = [{value}]")["items"]
        except (tomllib.TOMLDecodeError, RecursionError):
            items = [item.strip() for item in value.split(",")]
        values[name] = items[0] if len(items) == 1 else items
    return values


def _spell(values: Mapping[str, Any]) -> dict[str, Any]:
    named = [(_ALIASES.get(k.lower(), k), v) for k, v in values.items() if v is not None]
    if len(dict(named)) < len(named):
        raise UsageError("A setting is given twice, as under its singular and its plural name.")
    spelt = spell_keys([*Experiment.model_fields, *Execution.model_fields], dict(named), "setting")
    for name in ("set", "slurm"):
        if not isinstance(spelt.get(name, {}), Mapping):
            raise UsageError(f"The setting {name!r} must be a table of names and values.")
    if "set" in spelt:
        spelt["set"] = _dotted(spelt["set"])
    if "slurm" in spelt:
        spelt["slurm"] = spell_keys(Slurm.model_fields, spelt["slurm"], "Slurm setting")
    return spelt


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        nested = isinstance(value, Mapping) and prefix.count(".") < 2
        flat |= _dotted(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def _read(path: Path) -> dict[str, Any]:
    """Paths in a file count from the file's folder."""
    values = _spell(read_toml(path))

    def placed(text: str) -> str:
        return str(path.parent / Path(text.replace("\\", "/")).expanduser())

    def plugin(reference: str, plugins: registry.Registry[Any]) -> str:
        if reference.startswith("hf:."):
            return f"hf:{Path(placed(reference[3:])).absolute()}"
        is_file = ".py" in reference or Path(placed(reference)).exists()
        return placed(reference) if is_file and not plugins.has(reference) else reference

    for name, flag in _FLAGS.items():
        if flag.is_path and isinstance(values.get(name), str):
            values[name] = placed(values[name])
    if isinstance(outliers := values.get("auxiliary"), str) and re.search(r"[./\\]", outliers):
        is_file = os.path.exists(placed(outliers))  # noqa: PTH110  # never raises
        values["auxiliary"] = str(Path(placed(outliers)).absolute()) if is_file else outliers
    backbone, order = values.get("backbone"), values.get("class_order")
    if isinstance(backbone, str) and registry.split_file_reference(backbone):
        values["backbone"] = placed(backbone)
    elif isinstance(backbone, str) and backbone.startswith("hf:."):
        values["backbone"] = plugin(backbone, registry.backbones)
    if isinstance(order, str) and os.path.isfile(placed(order)):  # noqa: PTH113  # never raises
        values["class_order"] = placed(order)
    if isinstance(unknown := values.get("unknown"), str | list):
        items = [unknown] if isinstance(unknown, str) else unknown
        is_path = re.compile(r"\.\.?[/\\]").match
        values["unknown"] = [
            str(Path(placed(i)).absolute()) if is_path(str(i)) else i for i in items
        ]
    for name, plugins in (("methods", registry.methods), ("datasets", registry.datasets)):
        if isinstance(references := listed(values.get(name)), list):
            values[name] = [plugin(reference, plugins) for reference in references]
    return values
