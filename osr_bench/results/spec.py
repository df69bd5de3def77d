"""What a run is: as the user asked for it (`Request`), and resolved to content (`Spec`)."""

from typing import Any, Literal

from osr_bench.core.files import digest_of
from osr_bench.core.options.declarations import RunOptions
from osr_bench.core.schema import Frozen
from osr_bench.data.spec import AuxiliarySpec, DataRequest, DataSpec
from osr_bench.recipe import Recipe


class Request(RunOptions):
    """It may hold paths, so it is no part of any key. It lists only the changed settings."""

    method: str
    data: DataRequest
    seed: int = 0
    params: dict[str, Any] = {}  # noqa: RUF012
    recipe: dict[str, Any] = {}  # noqa: RUF012
    backbone_changes: dict[str, Any] = {}  # noqa: RUF012  # if `recipe` is that of its own network

    def of_backbone(self) -> "Request":
        """For a method whose own network starts from the shared backbone."""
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
    auxiliary: AuxiliarySpec | None = None
    retired: dict[str, Any] = {}  # noqa: RUF012  # changed settings that no longer exist

    @property
    def first_recipe(self) -> Recipe:
        """That of the network which is trained, or loaded, first."""
        return self.backbone_recipe or self.recipe

    def key(self) -> str:
        return digest_of(self.model_dump(mode="json"))

    def setting(self) -> str:
        """Equal for runs that differ in their seed and split alone: only they may be pooled."""
        data, rest = self.dataset, self.model_dump(mode="json", exclude={"seed", "dataset"})
        content: list[object] = [rest, data.name, data.identity()]
        if data.fit:  # a benchmark has one table, whatever the size and the training images
            content += [data.shape, data.train if data.split is None else None]
        return digest_of(content)
