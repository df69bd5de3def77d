"""Define a run as the user asked for it (`Request`), and as resolved to content (`Spec`)."""

from typing import Any, Literal

from osr_bench.backbones.design import TrainerSpec
from osr_bench.core.files import digest_of
from osr_bench.core.options.declarations import RunOptions
from osr_bench.core.schema import Frozen
from osr_bench.data.spec import AuxiliarySpec, DataRequest, DataSpec
from osr_bench.recipe import Recipe


class Request(RunOptions):
    """A run as the user asked for it, with only the settings that the user changed.

    A request may hold paths, so it is no part of any key.
    """

    method: str
    data: DataRequest
    seed: int = 0
    params: dict[str, Any] = {}  # noqa: RUF012
    recipe: dict[str, Any] = {}  # noqa: RUF012
    # If `recipe` changes the method's own network, the changes to the shared backbone are here.
    backbone_changes: dict[str, Any] = {}  # noqa: RUF012
    # Under `--backbone method:NAME`, these are the changes to that method and to its recipe.
    trainer_params: dict[str, Any] = {}  # noqa: RUF012
    trainer_recipe: dict[str, Any] = {}  # noqa: RUF012

    def for_trainer(self, method: str) -> "Request":
        """Return the request for the `method` whose network this request's backbone is."""
        settings = {"params": self.trainer_params, "recipe": self.trainer_recipe}
        cleared: dict[str, Any] = {"backbone": None, "trainer_params": {}, "trainer_recipe": {}}
        return self.model_copy(update={"method": method} | settings | cleared)

    def for_backbone(self) -> "Request":
        """Return the request for the shared backbone that the method's own network starts from."""
        return self.model_copy(update={"recipe": self.backbone_changes, "backbone_changes": {}})


class Spec(Frozen):
    """Everything that a run's numbers depend on, and no path, host or time."""

    method: str
    version: int
    code: str | None = None  # the hash of the method's code, if it is known
    params: dict[str, Any]
    dataset: DataSpec
    preset: Literal["smoke", "fast", "strong", "paper"]
    own_network: bool
    recipe: Recipe
    training_version: int
    seed: int
    backbone_recipe: Recipe | None = None  # if the method's own network starts from the backbone
    trainer: TrainerSpec | None = None  # if the backbone is the network of another method
    auxiliary: AuxiliarySpec | None = None
    encoder: Recipe | None = None  # of the network that turns texts into vectors
    encoded_width: int | None = None  # the length of the vectors that texts or table rows become
    retired: dict[str, Any] = {}  # noqa: RUF012  # changed settings that no longer exist

    @property
    def first_recipe(self) -> Recipe:
        """Return the recipe of the network that is trained, or loaded, first."""
        return self.encoder or self.backbone_recipe or self.recipe

    @property
    def backbone_name(self) -> str:
        """Return the backbone that --backbone names. A method's network may follow an encoder."""
        return (self.recipe if self.trainer else self.first_recipe).network

    def key(self) -> str:
        return digest_of(self.model_dump(mode="json"))

    def pooling_key(self) -> str:
        """Return a digest that is equal for runs that differ only in their seed and split.

        Only such runs may be pooled.
        """
        data = self.dataset
        other_fields = self.model_dump(mode="json", exclude={"seed", "dataset", "encoded_width"})
        content: list[object] = [other_fields, data.name, data.identity()]
        # A benchmark has one table, so its identity leaves out the size and the training images.
        if data.fit:
            content += [data.shape, None if data.varies_by_seed else data.train]
        return digest_of(content)
