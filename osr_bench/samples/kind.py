"""The interface through which the harness handles any kind of sample."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

    from osr_bench.recipe import Recipe

Shape = tuple[int, ...]


class Draws(Protocol):
    """The random numbers that augment one training batch. Each tensor has a row per sample."""

    def shifts_and_flips(self) -> tuple[Tensor, Tensor]:
        """Return each sample's shift in pixels, and whether the sample is mirrored."""

    def centres(self) -> Tensor:
        """Return the centre of each sample's cut-out patch, as shares of the two sides."""


class SampleKind:
    """A kind of sample. By default, samples reach a network as they are stored.

    Attributes:
        name: The kind's name in records and in messages.
        dtype: The type of the stored values.
        is_image: Whether a sample has a height, a width and channels.
        has_samples: Whether the data holds real samples, which a network or a method can read.
    """

    name: ClassVar[str] = "samples"
    dtype: ClassVar[str] = "float32"
    is_image: ClassVar[bool] = False
    has_samples: ClassVar[bool] = True

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(self.name)

    def preset_family(self, shape: Shape) -> str:
        """Return the name under which the presets list the recipes for such samples."""
        return "vectors"

    def network_shape(self, shape: Shape) -> Shape:
        """Return the shape in which a network sees a sample that is stored in `shape`."""
        return shape

    def network_input(self, batch: Tensor) -> Tensor:
        """Convert a batch of stored samples to the form that networks take."""
        return batch

    def training_input(self, batch: Tensor, recipe: Recipe, epoch: int, draws: Draws) -> Tensor:
        """Augment a batch of stored samples, and convert it as `network_input` does."""
        return self.network_input(batch)

    def thumbnails(self, batch: NDArray[Any]) -> NDArray[Any] | None:
        """Return unit vectors that are close for near copies, or None if the kind has none."""
        return None
