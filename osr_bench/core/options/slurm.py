"""The `[slurm]` table of a matrix file."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from osr_bench.core.schema import Frozen

Word = Annotated[str, Field(pattern=r"^[\w@%+=:,./&|*\[\]-]+$")]  # safe on an #SBATCH line

# sbatch options that a key of `Slurm` sets, and those on which the arrays and their logs rely.
_OWN_KEY = {name: name for name in ("partition", "account", "qos", "constraint", "gres", "time")}
_OWN_KEY |= {"cpus-per-task": "cpus", "mem": "memory"}
_RESERVED = ("array", "dependency", "output", "error", "open-mode", "signal", "wrap", "wait")
_RESERVED_SIZES = ("nodes", "ntasks", "ntasks-per-node")  # srun would start each job several times


class Slurm(Frozen):
    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    gpus: int = Field(0, ge=0, le=1)  # per job; a run uses one
    gres: Word | None = None  # in place of `gpus`, to name a type: "gpu:a100:1"
    cpus: PositiveInt = 2
    memory: Word | None = None
    time: PositiveInt = 120  # minutes
    parallel: PositiveInt = 64  # jobs of an array that run at once
    requeues: int = Field(10, ge=0)  # after reaching the time limit
    setup: tuple[str, ...] = ()  # shell lines, such as `module load cuda`
    options: dict[str, bool | int | str] = {}  # noqa: RUF012  # further sbatch options

    @property
    def resources(self) -> str | None:
        """The value of `--gres`."""
        return self.gres or ("gpu:1" if self.gpus else None)

    @property
    def has_gpu(self) -> bool:
        by_option = any(re.match("gpus($|-per)", name) for name in self.options)
        return by_option or bool(re.search(r"(^|,|gres[:/])gpu\b", self.resources or ""))

    @field_validator("gpus", mode="before")
    @classmethod
    def _a_count(cls, value: Any) -> Any:
        if isinstance(value, str) and not value.strip().isdigit():
            raise ValueError('give 0 or 1; for a type of GPU, write gres = "gpu:a100:1"')
        return value

    @field_validator("time", mode="before")
    @classmethod
    def _minutes(cls, value: Any) -> Any:
        if not isinstance(value, str) or value.isdigit():
            return value
        if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", value)):
            raise ValueError('give minutes, "HH:MM:SS" or "D-HH:MM:SS"')
        days, hours, minutes, seconds = (int(number or 0) for number in match.groups())
        return (days * 24 + hours) * 60 + minutes + (seconds > 0)

    @field_validator("options")
    @classmethod
    def _sbatch_options(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {}
        for key, value in given.items():
            name = key.strip().lower().removeprefix("--").replace("_", "-")
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ValueError(f"{key!r} is not the long name of an sbatch option")
            if not str(value).isprintable():
                raise ValueError(f"the value of {name} must be one line of text")
            if name in _OWN_KEY:
                raise ValueError(f"set slurm.{_OWN_KEY[name]} in place of the option {name}")
            if name in _RESERVED or (name in _RESERVED_SIZES and str(value) != "1"):
                raise ValueError(f"osr-bench sets {name} itself")
            if name in options:
                raise ValueError(f"{name} is given twice")
            options[name] = value
        return {name: value for name, value in options.items() if value is not False}

    @model_validator(mode="after")
    def _gpus_agree(self) -> Self:
        if self.gpus and self.gres and "gpu" not in self.gres:
            raise ValueError(f'gres replaces gpus: write gres = "gpu:1,{self.gres}"')
        return self
