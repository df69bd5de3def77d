"""A design holds what another process needs, beside a recipe, to build a backbone again.

This module must not import torch.
"""

from typing import Any

from osr_bench.core.schema import Frozen
from osr_bench.recipe import Recipe

NO_HEAD = "no linear head that makes its logits from its embeddings"
NO_LAYERS = "no inner layers that it names (name them with `--set backbone.layers=A,B`)"


class Anatomy(Frozen):
    """An anatomy describes a module's parts, as following a batch through the module finds them.

    Attributes:
        outputs: The number of logits.
        width: The length of the embedding, or 0 if the module has no embedding.
        heads: The submodules that make the logits.
        shared: Whether all heads take the same input.
        linear: Whether the logits are the mean of the heads' outputs.
        layers: The channel axis of each inner layer.
    """

    outputs: int = 0
    width: int = 0
    heads: tuple[str, ...] = ()
    shared: bool = False
    linear: bool = False
    layers: dict[str, int] = {}  # noqa: RUF012


class TrainerSpec(Frozen):
    """A trainer is the method whose network `--backbone method:NAME` uses, with its settings.

    Attributes:
        method: The method's name.
        version: The method's version.
        params: The parameters that play a part in its training.
        recipe: The recipe of its network.
        backbone_recipe: The recipe that the method finds in `task.backbone`.
    """

    method: str
    version: int
    params: dict[str, Any]
    recipe: Recipe
    backbone_recipe: Recipe


class Design(Frozen):
    """A design says where a backbone's code is, and how the harness builds and reads its module.

    Attributes:
        origin: The reference by which `sources.find` finds the backbone's code.
        config: The result of the backbone's `config`.
        order: The index of each class among the logits. It is empty if they are in order.
        anatomy: The module's parts, or None if the backbone's `head` and `layers` name them all.
    """

    origin: str
    config: dict[str, Any] = {}  # noqa: RUF012
    order: tuple[int, ...] = ()
    anatomy: Anatomy | None = None
