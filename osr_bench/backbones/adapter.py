"""Any backbone's module in the one form that the harness runs."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.backbones.design import NO_HEAD, NO_LAYERS, Anatomy
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.layers import Head
from osr_bench.method import Task
from osr_bench.recipe import Recipe


class Adapter(nn.Module):
    """Takes images in [0, 1], or vectors, and returns a dict of "logits" and "embeddings".

    The logits are the module's own, or else those of a probe, which then replaces its head.
    `order` says which of the module's logits each class has.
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
        recipe, self.kind = task.backbone, task.kind
        self.model, self.recipe, self.anatomy = model.float(), recipe, anatomy
        self.contiguous = not channels_last
        first = next((m for m in model.modules() if isinstance(m, nn.Conv2d)), None)
        self.colour = first is not None and first.in_channels == 3
        for name, values in (("mean", recipe.mean or (0.0,)), ("std", recipe.std or (1.0,))):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)
        self.register_buffer("order", torch.tensor(order) if order else None, persistent=False)
        probed = recipe.probed and anatomy.width
        self.probe = Head(anatomy.width, task.n_classes) if probed else None
        self._taken: list[Tensor] = []
        for name in anatomy.heads:
            model.get_submodule(name).register_forward_hook(self._take)

    def train(self, mode: bool = True) -> Self:
        """A probe was fitted under the present BatchNorm statistics, so they must stay."""
        super().train(mode)
        for layer in self.model.modules() if self.probe else ():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.eval()
        return self

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        self._taken.clear()
        outputs = outputs_of(self.model(self.prepared(x)))
        if "embeddings" not in outputs and self._taken:
            outputs["embeddings"] = torch.cat(self._taken[: 1 if self.anatomy.shared else None], 1)
        self._taken.clear()
        if self.probe:
            embeddings = outputs.get("embeddings", outputs["logits"])
            return {"logits": self.probe(embeddings), "embeddings": embeddings}
        if self.order is not None:
            outputs["logits"] = outputs["logits"].index_select(1, self.order)
        return outputs

    def prepared(self, x: Tensor) -> Tensor:
        if not self.kind.is_image:
            return x
        if self.recipe.input_size and x.shape[2:] != (self.recipe.input_size,) * 2:
            x = _resized(x, self.recipe.input_size, self.recipe)
        if self.colour and x.shape[1] == 1:
            x = x.expand(-1, 3, -1, -1)
        if self.recipe.mean or self.recipe.std:
            is_grey = x.shape[1] == 1
            mean, std = (self.mean.mean(), self.std.mean()) if is_grey else (self.mean, self.std)
            x = (x - mean) / std
        elif not self.recipe.is_built_in:
            x = x.clone()  # other code than ours may change its input in place
        return x.contiguous() if self.contiguous else x

    def linear_head(self) -> tuple[Array, Array]:
        """W and b, such that logits = embeddings @ W.T + b."""
        anatomy = self.anatomy
        if self.probe:
            weight, bias = self.probe.weight.detach(), self.probe.bias.detach()
        elif anatomy.linear:
            heads = [self.model.get_submodule(name) for name in anatomy.heads]
            weights, biases = zip(*map(_affine, heads), strict=True)
            self._taken.clear()
            weight = torch.stack(weights).sum(0) if anatomy.shared else torch.cat(weights, 1)
            weight, bias = weight / len(heads), torch.stack(biases).mean(0)
            if self.order is not None:
                weight, bias = weight[self.order], bias[self.order]
        else:
            raise UsageError(f"The backbone has {NO_HEAD}.")
        return weight.detach().cpu().double().numpy(), bias.detach().cpu().double().numpy()

    def readers(self) -> dict[nn.Module, Callable[[Any], Tensor]]:
        """Each inner layer, with what brings its output into the common layout."""
        if not self.anatomy.layers:
            raise UsageError(f"The backbone has {NO_LAYERS}.")
        return {
            self.model.get_submodule(name): partial(_channels_first, axis=axis)
            for name, axis in self.anatomy.layers.items()
        }

    def _take(self, head: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        """Keep the head's input. Its output is made in float32, as bfloat16 would tie scores."""
        x = inputs[0].float()
        self._taken.append(pooled(x, head))
        if output.dtype == torch.float32:
            return output
        with torch.autocast(x.device.type, enabled=False):
            exact: Tensor = head.forward(x)
        return exact


def outputs_of(returned: Any) -> dict[str, Tensor]:
    if isinstance(returned, Tensor):
        return {"logits": returned}
    named = returned if isinstance(returned, Mapping) else getattr(returned, "_asdict", dict)()
    if not isinstance(named.get("logits"), Tensor):
        raise UsageError(
            f"The backbone returns a {type(returned).__name__}, and which part holds the logits "
            'cannot be told. Return them alone, or a dict of "logits" and "embeddings".'
        )
    return {name: named[name] for name in ("logits", "embeddings") if name in named}


def first_tensor(output: Any) -> Tensor | None:
    """A layer may return several, as HRNet's do, one for each resolution."""
    values = list(output.values()) if isinstance(output, Mapping) else output
    if isinstance(values, list | tuple):
        return first_tensor(values[0]) if values else None
    return output if isinstance(output, Tensor) else None


def pooled(x: Tensor, head: nn.Module) -> Tensor:
    """The mean over positions, which commutes with a linear head."""
    if x.ndim == 2:
        return x
    return x.flatten(2).mean(2) if isinstance(head, nn.Conv2d) else x.flatten(1, -2).mean(1)


def _channels_first(output: Any, axis: int) -> Tensor:
    """(n, channels, height, width). Tokens become one column. A copy, as layers work in place."""
    x = first_tensor(output)
    assert x is not None
    if axis == 1 and isinstance(output, tuple) and all(_same_map(x, part) for part in output):
        x = torch.cat(output, 1)  # the two paths of a DPN
    x = x.movedim(axis, 1).to(torch.float32, copy=True)
    return x[..., None] if x.ndim == 3 else x


def _same_map(x: Tensor, other: Any) -> bool:
    return isinstance(other, Tensor) and x.ndim == 4 and other.shape[2:] == x.shape[2:]


@torch.no_grad()
def _affine(head: nn.Module) -> tuple[Tensor, Tensor]:
    """From what it does to zero and to the unit vectors, so that BatchNorm counts too."""
    if isinstance(head, Head):
        return head.weight, head.weight.new_zeros(
            len(head.weight)
        ) if head.bias is None else head.bias
    weight = [m for m in head.modules() if isinstance(m, nn.Linear | nn.Conv2d)][-1].weight
    width = weight.shape[1]
    points = torch.cat([weight.new_zeros(1, width), torch.eye(width, device=weight.device)])
    values = head(points.view(-1, *weight.shape[1:])).flatten(1)
    return (values[1:] - values[0]).T, values[0]


def _resized(x: Tensor, side: int, recipe: Recipe) -> Tensor:
    """As `images.crop_image` does it, but for a batch. Torch has no Lanczos filter."""
    scaled = math.floor(side / recipe.crop + 1e-6)
    sizes = [scaled if recipe.stretch else scaled * s // min(x.shape[2:]) for s in x.shape[2:]]
    if recipe.interpolation == "nearest":
        x = F.interpolate(x, sizes, mode="nearest-exact")
    else:
        mode = "bilinear" if recipe.interpolation in ("bilinear", None) else "bicubic"
        x = F.interpolate(x, sizes, mode=mode, antialias=True).clamp(0, 1)
    top, left = (round((size - side) / 2) for size in sizes)
    return x[:, :, top : top + side, left : left + side]
