"""Validate the `[slurm]` table of a matrix file."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from osr_bench.core.schema import Frozen

# A word holds only characters that are safe on an #SBATCH line.
Word = Annotated[str, Field(pattern=r"^[\w@%+=:,./&|*\[\]-]+$")]

# These sbatch options are set through a field of `Slurm`, and not through `options`.
_FIELD_OF = {name: name for name in ("partition", "account", "qos", "constraint", "gres", "time")}
_FIELD_OF |= {"cpus-per-task": "cpus", "mem": "memory"}
# The job arrays and their logs rely on these sbatch options.
_RESERVED = ("array", "dependency", "output", "error", "open-mode", "signal", "wrap", "wait")
# These sbatch options must be 1, or srun would start each job several times.
_RESERVED_SIZES = ("nodes", "ntasks", "ntasks-per-node")


class Slurm(Frozen):
    """The settings of each Slurm job. The fields that are not listed here are passed to sbatch.

    Attributes:
        gpus: The number of GPUs of a job. A run uses at most one GPU.
        gres: The resources to request in place of `gpus`, such as "gpu:a100:1" for a type of GPU.
        time: The time limit, in minutes.
        parallel: The number of an array's jobs that run at once.
        requeues: How often a job is queued again after it reaches the time limit.
        setup: The shell lines that run before a job, such as `module load cuda`.
        options: Any other sbatch options, by their long names.
    """

    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    gpus: int = Field(0, ge=0, le=1)
    gres: Word | None = None
    cpus: PositiveInt = 2
    memory: Word | None = None
    time: PositiveInt = 120
    parallel: PositiveInt = 64
    requeues: int = Field(10, ge=0)
    setup: tuple[str, ...] = ()
    options: dict[str, bool | int | str] = {}  # noqa: RUF012

    @property
    def resources(self) -> str | None:
        """Return the value of sbatch's `--gres`, or None if a job needs no such resource."""
        if self.gres:
            return self.gres
        return "gpu:1" if self.gpus else None

    @property
    def has_gpu(self) -> bool:
        if any(re.match("gpus($|-per)", name) for name in self.options):
            return True
        return bool(re.search(r"(^|,|gres[:/])gpu\b", self.resources or ""))

    @field_validator("gpus", mode="before")
    @classmethod
    def _refuse_gpu_type(cls, value: Any) -> Any:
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
        if seconds:
            minutes += 1  # round up
        return (days * 24 + hours) * 60 + minutes

    @field_validator("options")
    @classmethod
    def _sbatch_options(cls, as_written: dict[str, Any]) -> dict[str, Any]:
        options = {}
        for key, value in as_written.items():
            name = key.strip().lower().removeprefix("--").replace("_", "-")
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ValueError(f"{key!r} is not the long name of an sbatch option")
            if not str(value).isprintable():
                raise ValueError(f"the value of {name} must be one line of text")
            if name in _FIELD_OF:
                raise ValueError(f"set slurm.{_FIELD_OF[name]} in place of the option {name}")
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
