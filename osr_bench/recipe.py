"""Everything that decides how a network is trained, apart from its data and seed."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from osr_bench.core.schema import Keyed, parse

Share = Annotated[float, Field(gt=0, le=1)]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Name = Annotated[str, BeforeValidator(str)]  # a layer may be called 3


class Recipe(Keyed):
    """A network's architecture, optimiser, schedule and augmentation.

    Change the backbone's with `--set backbone.FIELD=VALUE`, and that of a method's own network
    with `--set METHOD.recipe.FIELD=VALUE`. Each field is described where it is declared.
    """

    always_keyed = (
        *("network", "widths", "pretrained", "weights", "input_size", "mean", "std", "epochs"),
        *("batch_size", "max_samples", "optimizer", "lr", "adam_lr", "momentum", "weight_decay"),
        *("schedule", "warmup", "halve_every", "shift", "flip", "scales", "mirror_average"),
    )

    network: str = Field("", description="what --backbone takes, without any folder")
    widths: tuple[PositiveInt, ...] = Field((), description="channels or units of each stage")
    pretrained: bool = Field(False, description="start from published weights")
    weights: str | None = Field(None, description="digest of the starting weights, if any")
    input_size: PositiveInt | None = Field(None, description="the side at which it sees images")
    mean: tuple[float, ...] = Field((), description="subtracted from the channels in [0, 1]")
    std: tuple[PositiveFloat, ...] = Field((), description="divides them afterwards")
    epochs: int = Field(10, ge=0, le=100_000, description="passes over the training set")
    batch_size: int = Field(128, ge=2, description="samples in each training step")
    max_samples: int | None = Field(None, ge=2, description="train on a subset of this size")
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
    mirror_average: bool = Field(False, description="predict from an image and its mirror image")
    float32: bool = Field(False, description="never compute in bfloat16")
    fused: bool = Field(False, description="only names a row: --no-fused chooses the kernels")
    cutout: float = Field(
        0.0, ge=0, le=1, description="side of a grey patch, as a share of the image's"
    )
    average: bool = Field(False, description="airnet and convnet end in a mean, not a maximum")
    embedding: int = Field(0, ge=0, description="a 1×1 convolution first widens them to this")

    version: int = Field(0, ge=0, description="of the backbone; 0 if it needs no adapter")
    code: str | None = Field(None, description="digest of its configuration and of a user's code")
    crop: Share = Field(1.0, description="images are scaled to input_size / crop, then cut")
    stretch: bool = Field(False, description="both sides are scaled to that, not just the shorter")
    interpolation: Interpolation | None = Field(None, description="of that scaling")
    frozen: bool = Field(False, description="fit a linear probe on the embeddings, and no more")
    probe_first: bool = Field(False, description="fine-tune from a probe, with BatchNorm fixed")
    entry: str = Field("", description="which of a checkpoint's networks to load, such as its EMA")
    class_order: tuple[str, ...] = Field((), description="the class of each of its logits")
    head: tuple[Name, ...] = Field((), description="the submodule that makes the logits")
    layers: tuple[Name, ...] = Field(
        (), description="the inner ones: NAME, NAME:first or NAME:last"
    )

    @property
    def is_fixed(self) -> bool:
        """Whether every seed gets the same network."""
        return not self.epochs and bool(self.version or (self.weights and not self.pretrained))

    @property
    def probed(self) -> bool:
        """Whether a linear probe takes the place of its head."""
        return self.frozen or self.probe_first

    @property
    def has_own_head(self) -> bool:
        """Whether the network is used with the head that it came with."""
        return self.is_fixed and not self.probed

    def changed(self, **changes: Any) -> Self:
        """Return a validated copy with other values.

        Args:
            **changes: New values, by field name.

        Raises:
            UsageError: A name is no field, or a value is out of its range.
        """
        return parse(type(self), {**self.model_dump(), **changes}, "recipe setting")
