"""What a run is: as the user asked for it (`Request`), and resolved to content (`Spec`)."""

from typing import Any, Literal

from osr_bench.core.files import digest_of
from osr_bench.core.schema import Frozen, Keyed
from osr_bench.data.spec import AuxiliarySpec, DataRequest, DataSpec
from osr_bench.recipe import Recipe


class Request(Frozen):
    """It may hold paths, so it is no part of any key. It lists only the changed settings."""

    method: str
    data: DataRequest
    preset: Literal["smoke", "fast", "strong", "paper"]
    seed: int = 0
    params: dict[str, Any] = {}  # noqa: RUF012
    recipe: dict[str, Any] = {}  # noqa: RUF012
    backbone: str | None = None  # the name that --backbone takes
    pretrained: bool = False
    checkpoint: str | None = None
    frozen: bool = False
    class_order: tuple[str, ...] = ()
    backbone_recipe: dict[str, Any] = {}  # noqa: RUF012  # if `recipe` is that of its own network
    auxiliary: str | None = None

    def of_backbone(self) -> "Request":
        """For a method whose own network starts from the shared backbone."""
        return self.model_copy(update={"recipe": self.backbone_recipe, "backbone_recipe": {}})


class Spec(Keyed):
    """Everything that a run's numbers depend on, and no path, host or time."""

    always_keyed = ("code",)

    method: str
    version: int
    code: str | None = None  # the hash of the method's code; older records may have none
    params: dict[str, Any]
    dataset: DataSpec
    preset: Literal["smoke", "fast", "strong", "paper"]
    own_network: bool
    recipe: Recipe
    training_version: int
    seed: int
    backbone: Recipe | None = None  # the shared one, if its own network starts from that
    auxiliary: AuxiliarySpec | None = None

    @property
    def first_recipe(self) -> Recipe:
        """That of the network which is trained, or loaded, first."""
        return self.backbone or self.recipe

    def key(self) -> str:
        return digest_of(self.key_content())

    def setting(self) -> str:
        """Equal for runs that differ in their seed and split alone: only they may be pooled."""
        rest = {k: v for k, v in self.key_content().items() if k not in ("seed", "dataset")}
        size = [self.dataset.shape] * bool(self.dataset.fit)  # a benchmark's sizes share a table
        # A benchmark has one table whichever training images are at hand, but other rows.
        training = [self.dataset.train] if self.dataset.fit and self.dataset.split is None else []
        return digest_of([rest, self.dataset.name, self.dataset.identity(), *size, *training])
