"""What an experiment is: every setting that can change a key, a number or a table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from osr_bench.core.schema import Frozen
from osr_bench.core.user_code import held_objects
from osr_bench.errors import choose
from osr_bench.planning.class_order import listed as listed_classes
from osr_bench.planning.fields import Lowered, Names, Seeds

PAPER_METHODS = ("softmax", "openmax", "aosr", "crosr", "cgdl")
PAPER_SEEDS = {"mnist": (0, 1, 2, 3, 4), "cifar10": (0, 1, 2)}


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _backbone(value: Any) -> Any:
    return (
        _text(value) if value is None or isinstance(value, str | Path) else held_objects.hold(value)
    )


def _items(value: Any) -> Any:
    """Not yet split at their commas, since the name of a class may hold one."""
    items = [value] if isinstance(value, str | Path | int) else value
    return list(map(str, items)) if isinstance(items, list | tuple | range) else value


class Experiment(Frozen):
    methods: Names = ()
    datasets: Names = ()
    seeds: Seeds = Field((0,), min_length=1)
    preset: Annotated[Literal["smoke", "fast", "strong", "paper"], Lowered] = "fast"
    set: dict[str, Any] = {}  # noqa: RUF012
    unknown: Annotated[tuple[str, ...], BeforeValidator(_items)] = ()
    skip_unreadable: bool = False
    image_size: int | None = Field(None, ge=4, le=1024)
    backbone: Annotated[str | None, BeforeValidator(_backbone)] = None
    pretrained: bool = False
    frozen: bool = False
    float32: bool = False
    checkpoint: Path | None = None
    class_order: Annotated[tuple[str, ...], BeforeValidator(listed_classes)] = ()
    auxiliary: Annotated[str | None, BeforeValidator(_text)] = None
    select: Annotated[Literal["oracle", "holdout", "outliers"] | None, Lowered] = None


def of_the_paper(given: Experiment) -> list[Experiment]:
    """Those of Fang et al. (2021), as far as `given` does not say otherwise."""
    names = [choose("data set of the paper", name, PAPER_SEEDS) for name in given.datasets]
    return [
        given.model_copy(
            update={"methods": given.methods or PAPER_METHODS, "datasets": (name,)}
            | ({} if "seeds" in given.model_fields_set else {"seeds": PAPER_SEEDS[name]})
        )
        for name in names or PAPER_SEEDS
    ]
