"""The adapter gives every backbone's module the one form that the harness runs."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.backbones.design import NO_HEAD, NO_LAYERS, Anatomy
from osr_bench.backbones.placement import on_cpu
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.layers import Head
from osr_bench.method import Task
from osr_bench.recipe import Recipe


class Adapter(nn.Module):
    """An adapter wraps a backbone's module, and returns a dict of "logits" and "embeddings".

    The adapter takes vectors, or images with values in [0, 1]. The logits come from the module's
    head, unless a linear probe replaces that head.

    Attributes:
        order: The index of each class among the module's logits, or None if they are in order.
        contiguous: Whether the module must be kept out of the channels-last layout.
    """

    mean: Tensor
    std: Tensor
    order: Tensor | None

    def __init__(
        self,
        model: nn.Module,
        task: Task,
        anatomy: Anatomy,
        *,
        order: tuple[int, ...] = (),
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        recipe = task.backbone
        self.model = on_cpu(model).float()
        self.kind = task.kind
        self.recipe = recipe
        self.anatomy = anatomy
        self.contiguous = not channels_last
        first_convolution = next((m for m in model.modules() if isinstance(m, nn.Conv2d)), None)
        self.takes_colour = first_convolution is not None and first_convolution.in_channels == 3
        for name, values in (("mean", recipe.mean or (0.0,)), ("std", recipe.std or (1.0,))):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)
        self.register_buffer("order", torch.tensor(order) if order else None, persistent=False)
        has_probe = recipe.probed and anatomy.width > 0
        self.probe = Head(anatomy.width, task.n_classes) if has_probe else None
        self._head_inputs: list[Tensor] = []
        for name in anatomy.heads:
            model.get_submodule(name).register_forward_hook(self._keep_head_input)

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but keep BatchNorm in evaluation mode if there is a probe.

        The probe was fitted under the present BatchNorm statistics, so they must not change.
        """
        super().train(mode)
        if self.probe:
            for layer in self.model.modules():
                if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                    layer.eval()
        return self

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        self._head_inputs.clear()
        outputs = outputs_of(self.model(self.prepared(x)))
        if "embeddings" not in outputs and self._head_inputs:
            distinct_inputs = self._head_inputs[:1] if self.anatomy.shared else self._head_inputs
            outputs["embeddings"] = torch.cat(distinct_inputs, 1)
        self._head_inputs.clear()
        if self.probe:
            embeddings = outputs.get("embeddings", outputs["logits"])
            return {"logits": self.probe(embeddings), "embeddings": embeddings}
        if self.order is not None:
            outputs["logits"] = outputs["logits"].index_select(1, self.order)
        return outputs

    def prepared(self, x: Tensor) -> Tensor:
        """Return a batch with the size, channels and normalisation that the module expects."""
        if not self.kind.is_image:
            return x
        if self.recipe.input_size and x.shape[2:] != (self.recipe.input_size,) * 2:
            x = _resized(x, self.recipe.input_size, self.recipe)
        if self.takes_colour and x.shape[1] == 1:
            x = x.expand(-1, 3, -1, -1)
        if self.recipe.mean or self.recipe.std:
            is_grey = x.shape[1] == 1
            mean, std = (self.mean.mean(), self.std.mean()) if is_grey else (self.mean, self.std)
            x = (x - mean) / std
        elif not self.recipe.is_built_in:
            x = x.clone()  # Code from outside the harness may change its input in place.
        return x.contiguous() if self.contiguous else x

    def linear_head(self) -> tuple[Array, Array]:
        """Return W and b, such that logits = embeddings @ W.T + b."""
        if self.probe:
            weight, bias = self.probe.weight.detach(), self.probe.bias.detach()
        elif self.anatomy.linear:
            weight, bias = self._merged_heads()
        else:
            raise UsageError(f"The backbone has {NO_HEAD}.")
        return weight.detach().cpu().double().numpy(), bias.detach().cpu().double().numpy()

    def layer_readers(self) -> dict[nn.Module, Callable[[Any], Tensor]]:
        """Return each inner layer, with a function that puts its output's channels first."""
        if not self.anatomy.layers:
            raise UsageError(f"The backbone has {NO_LAYERS}.")
        return {
            self.model.get_submodule(name): partial(_channels_first, axis=axis)
            for name, axis in self.anatomy.layers.items()
        }

    def _merged_heads(self) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of a single layer that gives the mean of all heads."""
        heads = [self.model.get_submodule(name) for name in self.anatomy.heads]
        weights, biases = zip(*map(_weight_and_bias, heads), strict=True)
        self._head_inputs.clear()  # Measuring a head runs its hook.
        weight = torch.stack(weights).sum(0) if self.anatomy.shared else torch.cat(weights, 1)
        weight = weight / len(heads)
        bias = torch.stack(biases).mean(0)
        if self.order is not None:
            return weight[self.order], bias[self.order]
        return weight, bias

    def _keep_head_input(
        self, head: nn.Module, inputs: tuple[Tensor, ...], output: Tensor
    ) -> Tensor:
        """Keep a head's input, and return its output in float32, as bfloat16 would tie scores."""
        x = inputs[0].float()
        self._head_inputs.append(pooled(x, head))
        if output.dtype == torch.float32:
            return output
        with torch.autocast(x.device.type, enabled=False):
            exact: Tensor = head.forward(x)
        return exact


def outputs_of(returned: Any) -> dict[str, Tensor]:
    """Return the "logits" and any "embeddings" in a module's tensor, dict or named tuple."""
    if isinstance(returned, Tensor):
        return {"logits": returned}
    if isinstance(returned, Mapping):
        fields = returned
    elif hasattr(returned, "_asdict"):
        fields = returned._asdict()
    else:
        fields = {}
    if not isinstance(fields.get("logits"), Tensor):
        raise UsageError(
            f"The backbone returns a {type(returned).__name__}, and which part holds the logits "
            'cannot be told. Return them alone, or a dict of "logits" and "embeddings".'
        )
    return {name: fields[name] for name in ("logits", "embeddings") if name in fields}


def first_tensor(output: Any) -> Tensor | None:
    """Return the first tensor of a layer's output, or None if the output starts with no tensor.

    A layer may return several tensors. HRNet's layers return a tensor for each resolution.
    """
    values = list(output.values()) if isinstance(output, Mapping) else output
    if isinstance(values, list | tuple):
        return first_tensor(values[0]) if values else None
    return output if isinstance(output, Tensor) else None


def pooled(x: Tensor, head: nn.Module) -> Tensor:
    """Return the mean of a head's input over its positions, which commutes with a linear head."""
    if x.ndim == 2:
        return x
    if isinstance(head, nn.Conv2d):
        return x.flatten(2).mean(2)
    return x.flatten(1, -2).mean(1)


def _channels_first(output: Any, axis: int) -> Tensor:
    """Return a layer's output with the shape (n, channels, height, width).

    Tokens become a single column. The result is a copy, because later layers may work in place.
    """
    x = first_tensor(output)
    assert x is not None
    if (
        axis == 1
        and isinstance(output, tuple)
        and all(_is_map_of_same_size(x, part) for part in output)
    ):
        x = torch.cat(output, 1)  # A dual path network returns its two paths apart.
    x = x.movedim(axis, 1).to(torch.float32, copy=True)
    return x[..., None] if x.ndim == 3 else x


def _is_map_of_same_size(x: Tensor, other: Any) -> bool:
    return isinstance(other, Tensor) and x.ndim == 4 and other.shape[2:] == x.shape[2:]


@torch.no_grad()
def _weight_and_bias(head: nn.Module) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of the affine map that a head computes.

    They are measured from the head's outputs for zero and for the unit vectors, so that any
    BatchNorm within the head counts too.
    """
    if isinstance(head, Head):
        bias = head.weight.new_zeros(len(head.weight)) if head.bias is None else head.bias
        return head.weight, bias
    weight = [m for m in head.modules() if isinstance(m, nn.Linear | nn.Conv2d)][-1].weight
    width = weight.shape[1]
    points = torch.cat([weight.new_zeros(1, width), torch.eye(width, device=weight.device)])
    values = head(points.view(-1, *weight.shape[1:])).flatten(1)
    return (values[1:] - values[0]).T, values[0]


def _resized(x: Tensor, side: int, recipe: Recipe) -> Tensor:
    """Scale and crop a batch, as `images.crop_image` does for a single image.

    Torch has no Lanczos filter, so the bicubic filter takes its place.
    """
    scaled = math.floor(side / recipe.crop + 1e-6)
    if recipe.stretch:
        sizes = [scaled, scaled]
    else:
        sizes = [scaled * length // min(x.shape[2:]) for length in x.shape[2:]]
    if recipe.interpolation == "nearest":
        x = F.interpolate(x, sizes, mode="nearest-exact")
    else:
        mode = "bilinear" if recipe.interpolation in ("bilinear", None) else "bicubic"
        x = F.interpolate(x, sizes, mode=mode, antialias=True).clamp(0, 1)
    top, left = (round((size - side) / 2) for size in sizes)
    return x[:, :, top : top + side, left : left + side]
