"""The recipe, which decides what network is built and how it is trained, given data and a seed.

Each class below holds the fields of one concern. `Recipe` joins them, because users set them all
under one name, as in `--set backbone.epochs=20`.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt

from osr_bench.core.schema import Frozen, parse

if TYPE_CHECKING:
    from osr_bench.samples.kind import SampleKind

Share = Annotated[float, Field(gt=0, le=1)]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
ModuleName = Annotated[str, BeforeValidator(str)]  # a layer may be called 3

GIVEN = "given"  # the name of the backbone whose outputs the data files hold
SCORES = "scores"  # the name of the network in a record that `evaluate` made


class Identity(Frozen):
    """The fields that name the network and its starting weights. Options fill them in."""

    network: str = Field("", description="what --backbone takes, without any folder")
    version: int = Field(1, ge=0, description="the version of the backbone's plugin")
    code: str | None = Field(None, description="digest of its configuration and of a user's code")
    pretrained: bool = Field(False, description="start from published weights")
    weights: str | None = Field(None, description="digest of the starting weights, if any")
    frozen: bool = Field(False, description="fit a linear probe on the embeddings, and no more")
    class_order: tuple[str, ...] = Field((), description="the class of each of its logits")
    prompts: tuple[str, ...] = Field((), description="the texts that make a zero-shot head")
    class_names: tuple[str, ...] = Field((), description="what those texts call the classes")


class Architecture(Frozen):
    """The fields that set the size and the last layers of a built-in network."""

    widths: tuple[PositiveInt, ...] = Field((), description="channels or units of each stage")
    average: bool = Field(False, description="airnet and convnet end in a mean, not a maximum")
    embedding: int = Field(0, ge=0, description="a 1×1 convolution first widens them to this")


class NamedParts(Frozen):
    """The fields that name parts of a network or a checkpoint, if the harness cannot find them."""

    entry: str = Field("", description="which of a checkpoint's networks to load, such as its EMA")
    head: tuple[ModuleName, ...] = Field((), description="the submodule that makes the logits")
    layers: tuple[ModuleName, ...] = Field(
        (), description="the inner layers: NAME, NAME:first or NAME:last"
    )


class Scaling(Frozen):
    """The fields that say how an image is brought to the network's input size."""

    crop: Share = Field(1.0, description="images are scaled to input_size / crop, then cut")
    stretch: bool = Field(False, description="both sides are scaled to that, not just the shorter")
    interpolation: Interpolation | None = Field(None, description="the filter of that scaling")


class ImageInput(Scaling):
    """The fields that say how images are scaled and normalised for the network."""

    input_size: PositiveInt | None = Field(None, description="the side at which it sees images")
    mean: tuple[float, ...] = Field((), description="subtracted from the channels in [0, 1]")
    std: tuple[PositiveFloat, ...] = Field((), description="divides the channels afterwards")


class Budget(Frozen):
    """The fields that say how much the network is trained."""

    epochs: int = Field(10, ge=0, le=100_000, description="passes over the training set")
    max_samples: int | None = Field(None, ge=2, description="train on a subset of this size")


class Steps(Frozen):
    """The fields that set the batch, the optimiser and the augmentation of each training step."""

    batch_size: int = Field(128, ge=2, description="samples in each training step")
    optimizer: Literal["adamw", "sgd", "muon"] = "adamw"
    lr: float = Field(4e-3, gt=0, description="peak learning rate")
    adam_lr: float = Field(3e-3, gt=0, description="under muon, the rate of the other parameters")
    momentum: float = Field(0.9, ge=0, lt=1, description="of SGD or Muon; β₁ of AdamW")
    weight_decay: float = Field(0.0, ge=0, description="as the optimiser defines it")
    schedule: Literal["linear", "cosine", "halving", "constant"] = "cosine"
    warmup: float = Field(0.0, ge=0, lt=1, description="share of the steps that raise the rate")
    halve_every: int = Field(30, ge=1, description="epochs, under the halving schedule")
    shift: int = Field(0, ge=0, description="largest random shift, in pixels")
    flip: bool = Field(False, description="mirror each image in every other epoch")
    scales: tuple[Share, ...] = Field(
        (1.0,), min_length=1, description="image sizes, each for an equal share of the epochs"
    )
    cutout: float = Field(
        0.0, ge=0, le=1, description="side of a grey patch, as a share of the image's"
    )
    probe_first: bool = Field(False, description="fine-tune from a probe, with BatchNorm fixed")


class Computation(Frozen):
    """The fields that say how the network's outputs are computed."""

    mirror_average: bool = Field(False, description="predict from an image and its mirror image")
    float32: bool = Field(False, description="never train in bfloat16")


def fields_of(*groups: type[BaseModel]) -> set[str]:
    """Return the names of the fields that the given classes declare."""
    return {name for group in groups for name in group.model_fields}


# pydantic lists the fields of the last base first, and labels show them in that order.
class Recipe(NamedParts, Computation, Steps, Budget, ImageInput, Architecture, Identity):
    """A network's identity, architecture, preprocessing and training.

    Change the backbone's recipe with `--set backbone.FIELD=VALUE`, and that of a method's own
    network with `--set METHOD.recipe.FIELD=VALUE`.
    """

    @property
    def is_built_in(self) -> bool:
        """Return whether the network is a built-in one. No other network has `widths`."""
        return bool(self.widths)

    @property
    def is_fixed(self) -> bool:
        """Return whether the network is trained already, so that all seeds share its weights."""
        return not self.epochs and (self.weights is not None or self.network == GIVEN)

    @property
    def is_zero_shot(self) -> bool:
        """Return whether the head is made of the prompts' embeddings, and of no training sample."""
        return bool(self.prompts)

    @property
    def probed(self) -> bool:
        """Return whether a linear probe, fitted or zero-shot, replaces the network's head."""
        return self.frozen or self.probe_first or self.is_zero_shot

    @property
    def has_own_head(self) -> bool:
        """Return whether the network is used with the head that it came with."""
        return self.is_fixed and not self.probed

    def averages_mirrors(self, kind: "SampleKind") -> bool:
        """Return whether samples of this kind are predicted together with their mirror images."""
        return self.mirror_average and kind.is_image

    def changed(self, **changes: Any) -> Self:
        """Return a validated copy of the recipe in which some fields have new values.

        Args:
            **changes: The new values, by field name.

        Raises:
            UsageError: A name is not a field, or a value is out of its range.
        """
        return parse(type(self), {**self.model_dump(), **changes}, "recipe setting")
