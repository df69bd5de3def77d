"""Gather the settings of `run` from a TOML file, the command line or Python."""

import os
import re
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osr_bench.backbones import method_network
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
_TABLES = "set", "slurm"  # the settings whose value is a table of further settings
BUNDLE_KEY = "bundle_format"  # Only the matrix of a bundle has this key.


@dataclass(frozen=True)
class Matrix:
    """A user's flat list of settings, divided into what is to be run and how it is run."""

    experiment: Experiment
    execution: Execution


def build(config: str | Path | None = None, **overrides: Any) -> Matrix:
    """Return the settings of the file `config`, changed by the `overrides` that are not None."""
    values = _read(Path(config)) if config else {}
    for name, value in _with_declared_names(overrides).items():
        if name in _TABLES:
            values[name] = values.get(name, {}) | value
        else:
            values[name] = value
    experiment = {name: values.pop(name) for name in Experiment.model_fields if name in values}
    return Matrix(parse(Experiment, experiment, "setting"), parse(Execution, values, "setting"))


def assignments(texts: list[str]) -> dict[str, Any]:
    """Parse the texts of `--set NAME=VALUE` options. Commas between values make a grid."""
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


def _with_declared_names(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are not None, each under the name that its declaration has."""
    unaliased = {}
    for key, value in values.items():
        if value is None:
            continue
        name = _ALIASES.get(key.lower(), key)
        if name in unaliased:
            raise UsageError("A setting is given twice, as under its singular and its plural name.")
        unaliased[name] = value
    settings = spell_keys([*Experiment.model_fields, *Execution.model_fields], unaliased, "setting")
    for name in _TABLES:
        if not isinstance(settings.get(name, {}), Mapping):
            raise UsageError(f"The setting {name!r} must be a table of names and values.")
    if "set" in settings:
        settings["set"] = _dotted(settings["set"])
    if "slurm" in settings:
        settings["slurm"] = spell_keys(Slurm.model_fields, settings["slurm"], "Slurm setting")
    return settings


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested tables into names such as `arpl.recipe.lr`, at most three levels deep."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, Mapping) and prefix.count(".") < 2:
            flat |= _dotted(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _read(path: Path) -> dict[str, Any]:
    """Return the settings of a TOML file. Relative paths in the file count from its folder."""
    content = read_toml(path)
    if BUNDLE_KEY in content:
        command = shlex.join(["osr-bench", "repeat", str(path.parent)])
        raise UsageError(
            f"{path} is the matrix of a bundle. Run it with `{command}`, and add --trust-code if "
            "you trust the bundle's code."
        )
    values = _with_declared_names(content)
    folder = path.parent
    for name, flag in _FLAGS.items():
        if flag.is_path and isinstance(values.get(name), str):
            values[name] = _from_folder(folder, values[name])

    # Each of the settings below may hold either a name or a path.
    if isinstance(outliers := values.get("auxiliary"), str):
        values["auxiliary"] = _locate_outliers(folder, outliers)
    if isinstance(backbone := values.get("backbone"), str):
        values["backbone"] = _locate_backbone(folder, backbone)
    for name in ("class_order", "class_names"):
        if isinstance(classes := values.get(name), str):
            file = _from_folder(folder, classes)
            if os.path.isfile(file):  # noqa: PTH113  # Unlike Path.is_file, this never raises.
                values[name] = file
    for name in ("unknown", "shift"):
        if isinstance(sets := values.get(name), str | list):
            items = [sets] if isinstance(sets, str) else sets
            values[name] = [_locate_set(folder, item) for item in items]
    for name, plugins in (("methods", registry.methods), ("datasets", registry.datasets)):
        if isinstance(references := listed(values.get(name)), list):
            values[name] = [_locate_plugin(folder, reference, plugins) for reference in references]
    return values


def _from_folder(folder: Path, path: str) -> str:
    return str(folder / Path(path.replace("\\", "/")).expanduser())


def _absolute(folder: Path, path: str) -> str:
    return str(Path(_from_folder(folder, path)).absolute())


def _locate_outliers(folder: Path, reference: str) -> str:
    looks_like_path = re.search(r"[./\\]", reference)
    # Unlike Path.exists, os.path.exists never raises.
    if looks_like_path and os.path.exists(_from_folder(folder, reference)):  # noqa: PTH110
        return _absolute(folder, reference)
    return reference


def _locate_backbone(folder: Path, reference: str) -> str:
    if reference.lower().startswith(method_network.PREFIX):
        method = reference[len(method_network.PREFIX) :].strip()
        return method_network.PREFIX + _locate_plugin(folder, method, registry.methods)
    if registry.split_file_reference(reference):
        return _from_folder(folder, reference)
    if reference.startswith("hf:."):
        return _locate_plugin(folder, reference, registry.backbones)
    return reference


def _locate_set(folder: Path, item: Any) -> Any:
    starts_like_relative_path = re.match(r"\.\.?[/\\]", str(item))
    return _absolute(folder, item) if starts_like_relative_path else item


def _locate_plugin(folder: Path, reference: str, plugins: registry.Registry[Any]) -> str:
    if reference.startswith("hf:."):
        return "hf:" + _absolute(folder, reference.removeprefix("hf:"))
    is_file = ".py" in reference or Path(_from_folder(folder, reference)).exists()
    if is_file and not plugins.has(reference):
        return _from_folder(folder, reference)
    return reference
