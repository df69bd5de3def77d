"""Faster inference for any module: BatchNorm folded in, channels last, and the CPU's kernels.

Nothing is known about how a module's code joins its layers. So the pairs to fold are found by
watching one pass, and a shortcut is taken only if it gives the plain outputs for made-up samples.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import cast

import torch
from torch import Tensor, nn

from osr_bench.training.kernels import forwards
from osr_bench.training.kernels.forwards import Convolution, Forwards
from osr_bench.training.kernels.library import channels_last

Pass = Callable[[Tensor], dict[str, Tensor]]
Pairs = dict[nn.Conv2d, nn.BatchNorm2d]
# Of each output's largest value. A GPU's convolutions round their inputs to ten bits.
TOLERANCE = {"cpu": 1e-4, "cuda": 5e-3}


class Shortcuts:
    """They are lent for one pass at a time, so a method that looks at the module finds it whole.

    Attributes:
        pairs: Each convolution with the BatchNorm that is folded into it.
        reordered: Whether the channels come last, as the CPU's kernels need.
    """

    def __init__(self, module: nn.Module, pairs: Pairs, *, reordered: bool) -> None:
        self.module, self.pairs, self.reordered = module, pairs, reordered
        self._convolutions = [cast(nn.Conv2d, m) for m in module.modules() if forwards.is_plain(m)]
        self._state: object = None
        self._forwards: Forwards = {}

    @contextmanager
    def taken(self) -> Iterator[None]:
        """A layer that has since got a hook, a gradient or the training mode is left as it is."""
        usable = {
            layer: norm if (norm := self.pairs.get(layer)) and _is_settled(norm) else None
            for layer in self._convolutions
            if forwards.is_plain(layer) and not _learns(layer)
        }
        parts = [part for pair in usable.items() for part in pair if part is not None]
        tensors = [t for part in parts for t in (*part.parameters(), *part.buffers())]
        if (state := [(t.data_ptr(), t._version) for t in tensors]) != self._state:
            self._state, self._forwards = state, self._made(usable)
        with forwards.lent(self._forwards):
            yield

    @torch.inference_mode(False)
    @torch.no_grad()
    def _made(self, layers: dict[nn.Conv2d, nn.BatchNorm2d | None]) -> Forwards:
        made: Forwards = {}
        for layer, norm in layers.items():
            weight, bias = _folded(layer, norm) if norm else (layer.weight, layer.bias)
            weight = channels_last(weight) if self.reordered else weight
            made[layer] = Convolution(layer, (weight, bias), kernel=self.reordered)
            if norm:
                made[norm] = _after_folding(norm)
        return forwards.with_units(self.module, made)


def find(module: nn.Module, run: Pass, like: Tensor, *, fold: bool) -> Shortcuts | None:
    """The most that keep the outputs of `run`, a float32 pass, for batches `like` this one."""
    kind = like.device.type
    if like.ndim != 4 or kind not in TOLERANCE or not any(map(forwards.is_plain, module.modules())):
        return None
    x = torch.rand(2, *like.shape[1:], generator=torch.Generator().manual_seed(0))
    x = channels_last(x.to(like.device))
    with torch.no_grad(), torch.random.fork_rng([like.device] * (kind == "cuda")):
        expected, pairs = _watched(module, run, x)
        for folded in (pairs, {}) if pairs and fold else ({},):
            for reordered in (True, False) if folded else (True,):
                shortcuts = Shortcuts(module, folded, reordered=reordered)
                with suppress(RuntimeError), shortcuts.taken():  # as `view` raises it
                    if _agree(run(x), expected, TOLERANCE[kind]):
                        return shortcuts
    return None


def _watched(module: nn.Module, run: Pass, x: Tensor) -> tuple[dict[str, Tensor], Pairs]:
    """The outputs, and each BatchNorm that took a convolution's output as it came."""
    calls, pairs = Counter[nn.Module](), Pairs()
    made: dict[int, tuple[nn.Conv2d, Tensor]] = {}

    def after(layer: nn.Conv2d, inputs: object, output: Tensor) -> None:
        calls[layer] += 1
        made[id(output)] = layer, output  # held, so that no other tensor gets its id

    def before(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        calls[norm] += 1
        if inputs and id(inputs[0]) in made:
            pairs[made.pop(id(inputs[0]))[0]] = norm

    with ExitStack() as hooks:
        for layer in module.modules():
            if forwards.is_plain(layer):
                hooks.enter_context(layer.register_forward_hook(after))
            elif isinstance(layer, nn.BatchNorm2d) and _is_settled(layer):
                hooks.enter_context(layer.register_forward_pre_hook(before))
        outputs = run(x)
    return outputs, {layer: n for layer, n in pairs.items() if calls[layer] == calls[n] == 1}


def _agree(found: dict[str, Tensor], expected: dict[str, Tensor], tolerance: float) -> bool:
    return all(
        bool((found[name] - values).abs().max() <= tolerance * values.abs().max())
        for name, values in expected.items()
        if values.numel()
    )


def _learns(layer: nn.Module) -> bool:
    return any(weight.requires_grad for weight in layer.parameters())


def _is_settled(norm: nn.BatchNorm2d) -> bool:
    """Whether it is a fixed scale and shift, whose input nobody watches."""
    watched = norm._forward_pre_hooks or norm._forward_hooks or norm._backward_hooks
    is_own = "forward" in vars(norm)
    return norm.running_var is not None and not (
        norm.training or watched or is_own or _learns(norm)
    )


def _folded(layer: nn.Conv2d, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    statistics = norm.running_mean, norm.running_var, norm.eps
    return nn.utils.fuse_conv_bn_weights(
        layer.weight, layer.bias, *statistics, norm.weight, norm.bias
    )


def _after_folding(norm: nn.BatchNorm2d) -> Callable[[Tensor], Tensor]:
    """timm's BatchNorm has its activation inside."""
    activation: Callable[[Tensor], Tensor] = getattr(norm, "act", lambda x: x)
    return activation
