"""The settings of `run`, from a TOML file, the command line or Python."""

import re
import tomllib
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from osr_bench import registry, settings
from osr_bench.errors import UsageError, choose
from osr_bench.schema import Frozen, parse, read_toml, spell_keys

MAX_RUNS = 100_000
MAX_SEED = 2**31 - 1
PAPER_METHODS = ("softmax", "openmax", "aosr", "crosr", "cgdl")
PAPER_SEEDS = {"mnist": (0, 1, 2, 3, 4), "cifar10": (0, 1, 2)}
_ALIASES = {"method": "methods", "dataset": "datasets", "seed": "seeds", "devices": "device"}


def _names(value: Any) -> Any:
    """A list, or text with commas between its items. A path that exists stays whole."""
    items = [value] if isinstance(value, str | Path | int | type) else value
    if not isinstance(items, list | tuple):
        return value
    items = [registry.reference_to(item) if isinstance(item, type) else item for item in items]
    split = [[i] if "," in i and Path(i).exists() else i.split(",") for i in map(str, items)]
    return list(dict.fromkeys(name.strip() for names in split for name in names if name.strip()))


def _seeds(value: Any) -> Any:
    seeds: list[int] = []
    for item in _names(list(value) if isinstance(value, range) else value):
        match = re.fullmatch(r"(\d{1,10})(?:\s*(?:-|–|\.\.)\s*(\d{1,10}))?", str(item))
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError("write seeds as 3, as 0-4 or as 0,2,5")
        first, last = int(match[1]), int(match[2] or match[1])
        if len(seeds) + last - first >= MAX_RUNS or last > MAX_SEED:
            raise ValueError(f"at most {MAX_RUNS:,} seeds, none above {MAX_SEED}")
        seeds += range(first, last + 1)
    return list(dict.fromkeys(seeds))


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Word = Annotated[str, Field(pattern=r"^[\w@%+=:,./&|*\[\]-]+$")]  # safe on an #SBATCH line


class Slurm(Frozen):
    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    gpus: int = Field(0, ge=0, le=1)  # per job; a run uses one
    cpus: PositiveInt = 2
    memory: Word | None = None
    time: PositiveInt = 120  # minutes
    parallel: PositiveInt = 64  # jobs of an array that run at once
    requeues: int = Field(10, ge=0)  # after reaching the time limit
    setup: tuple[str, ...] = ()  # shell lines, such as `module load cuda`

    @field_validator("time", mode="before")
    @classmethod
    def _minutes(cls, value: Any) -> Any:
        if not isinstance(value, str) or value.isdigit():
            return value
        if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", value)):
            raise ValueError('give minutes, "HH:MM:SS" or "D-HH:MM:SS"')
        days, hours, minutes, seconds = (int(number or 0) for number in match.groups())
        return (days * 24 + hours) * 60 + minutes + (seconds > 0)


class Matrix(Frozen):
    """What to run, then where and how. Only the first group can change a key."""

    methods: Names = ()
    datasets: Names = ()
    seeds: Annotated[tuple[int, ...], BeforeValidator(_seeds)] = Field((0,), min_length=1)
    preset: Annotated[Literal["smoke", "fast", "paper"], Lowered] = "fast"
    set: dict[str, Any] = {}  # noqa: RUF012
    unknown: Names = ()
    image_size: int | None = Field(None, ge=4, le=1024)
    backbone: str | None = None
    pretrained: bool = False
    checkpoint: Path | None = None
    select: Annotated[Literal["oracle", "holdout"] | None, Lowered] = None

    results: Path = settings.DEFAULT_RESULTS
    executor: Annotated[Literal["local", "inline", "slurm"], Lowered] = "local"
    device: Names = Field(("auto",), min_length=1)
    jobs: int | None = Field(None, ge=1, le=1024)
    threads: PositiveInt | None = None
    compile: bool | None = None
    deterministic: bool = False
    offline: bool = False
    force: bool = False
    detach: bool = False
    slurm: Slurm = Slurm()

    @field_validator("device")
    @classmethod
    def _devices(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", name.lower()) for name in names):
            raise ValueError("a device is auto, cpu, mps, cuda or cuda:N")
        return tuple(name.lower() for name in names)


IDENTIFYING = list(takewhile(lambda name: name != "results", Matrix.model_fields))


def of_the_paper(matrix: Matrix) -> list[Matrix]:
    """The matrix of Fang et al. (2021), as far as `matrix` does not say otherwise."""
    names = [choose("data set of the paper", name, PAPER_SEEDS) for name in matrix.datasets]
    return [
        matrix.model_copy(
            update={"methods": matrix.methods or PAPER_METHODS, "datasets": (name,)}
            | ({} if "seeds" in matrix.model_fields_set else {"seeds": PAPER_SEEDS[name]})
        )
        for name in names or PAPER_SEEDS
    ]


def build(config: str | Path | None = None, **given: Any) -> Matrix:
    """The file's settings, overridden by those of `given` that are not None."""
    values = _read(Path(config)) if config else {}
    for name, value in _spell(given).items():
        if name in ("set", "slurm"):
            values[name] = values.get(name, {}) | value
        else:
            values[name] = value
    return parse(Matrix, values, "setting")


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
        raise UsageError("A setting is given under both its singular and its plural name.")
    spelt = spell_keys(Matrix, dict(named), "setting")
    for name in ("set", "slurm"):
        if not isinstance(spelt.get(name, {}), Mapping):
            raise UsageError(f"The setting {name!r} must be a table of names and values.")
    if "set" in spelt:
        spelt["set"] = _dotted(spelt["set"])
    if "slurm" in spelt:
        spelt["slurm"] = spell_keys(Slurm, spelt["slurm"], "Slurm setting")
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

    for name in ("results", "checkpoint"):
        if isinstance(values.get(name), str):
            values[name] = placed(values[name])
    for name, plugins in (("methods", registry.methods), ("datasets", registry.datasets)):
        if isinstance(references := _names(values.get(name)), list):
            values[name] = [
                placed(r) if not plugins.has(r) and (".py" in r or Path(placed(r)).exists()) else r
                for r in references
            ]
    return values
