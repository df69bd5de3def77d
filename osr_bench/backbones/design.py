"""All that another process needs, beside a recipe, to build a backbone again. It needs no torch."""

from typing import Any

from osr_bench.core.schema import Frozen

NO_HEAD = "no linear head that makes its logits from its embeddings"
NO_LAYERS = "no inner layers that it names (name them with `--set backbone.layers=A,B`)"


class Anatomy(Frozen):
    """What was found by following a batch through a module."""

    outputs: int = 0  # the number of logits
    width: int = 0  # of the embedding; 0 if there is none
    heads: tuple[str, ...] = ()  # the submodules that make the logits
    shared: bool = False  # they all take the same input
    linear: bool = False  # the logits are the mean of their outputs
    layers: dict[str, int] = {}  # noqa: RUF012  # each one's channel axis


class Design(Frozen):
    origin: str  # what finds the backbone's code
    config: dict[str, Any] = {}  # noqa: RUF012
    order: tuple[int, ...] = ()  # which of its logits each class has, if they are in another order
    anatomy: Anatomy | None = None  # None if the backbone's `head` and `layers` say it all
