"""Speed up any module's inference, with folded BatchNorm, channels last and the CPU's kernels.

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
# The tolerance is a share of each output's largest value. A GPU needs more, because its
# convolutions round their inputs to ten bits.
TOLERANCE = {"cpu": 1e-4, "cuda": 5e-3}


class Shortcuts:
    """Shortcuts are faster `forward` functions for a module's convolutions and BatchNorms.

    They replace the layers' functions for one pass at a time, so a method that looks at the module
    finds it unchanged.

    Attributes:
        pairs: Each convolution with the BatchNorm that is folded into it.
        reordered: Whether the channels come last, as the CPU's kernels need.
    """

    def __init__(self, module: nn.Module, pairs: Pairs, *, reordered: bool) -> None:
        self.module = module
        self.pairs = pairs
        self.reordered = reordered
        self._convolutions = [cast(nn.Conv2d, m) for m in module.modules() if forwards.is_plain(m)]
        self._versions: list[tuple[int, int]] | None = None
        self._forwards: Forwards = {}

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Use the shortcuts within a `with` block, and make them again if a weight has changed."""
        layers = self._usable_layers()
        modules = [module for pair in layers.items() for module in pair if module is not None]
        versions = [
            (tensor.data_ptr(), tensor._version)
            for module in modules
            for tensor in (*module.parameters(), *module.buffers())
        ]
        if versions != self._versions:
            self._forwards = self._make_forwards(layers)
            self._versions = versions
        with forwards.lent(self._forwards):
            yield

    def _usable_layers(self) -> dict[nn.Conv2d, nn.BatchNorm2d | None]:
        """Return each convolution that may take a shortcut now, with any BatchNorm to fold in.

        A layer is left out if it has gained a hook, a gradient or the training mode since `find`.
        """
        layers = {}
        for layer in self._convolutions:
            if forwards.is_plain(layer) and not _learns(layer):
                norm = self.pairs.get(layer)
                layers[layer] = norm if norm and _is_settled(norm) else None
        return layers

    @torch.inference_mode(False)
    @torch.no_grad()
    def _make_forwards(self, layers: dict[nn.Conv2d, nn.BatchNorm2d | None]) -> Forwards:
        replacements: Forwards = {}
        for layer, norm in layers.items():
            weight, bias = _folded(layer, norm) if norm else (layer.weight, layer.bias)
            weight = channels_last(weight) if self.reordered else weight
            replacements[layer] = Convolution(layer, (weight, bias), kernel=self.reordered)
            if norm:
                replacements[norm] = _after_folding(norm)
        return forwards.with_units(self.module, replacements)


def find(module: nn.Module, run: Pass, like: Tensor) -> Shortcuts | None:
    """Return the fastest shortcuts that keep the module's outputs, or None if no shortcut does.

    Args:
        module: The network.
        run: A function that passes a batch through the network in float32.
        like: A batch with the shape and the device of the batches to come.
    """
    device_type = like.device.type
    if like.ndim != 4 or device_type not in TOLERANCE:
        return None
    if not any(map(forwards.is_plain, module.modules())):
        return None
    x = torch.rand(2, *like.shape[1:], generator=torch.Generator().manual_seed(0))
    x = channels_last(x.to(like.device))
    gpus = [like.device] if device_type == "cuda" else []
    with torch.no_grad(), torch.random.fork_rng(gpus):
        expected, pairs = _watch_pass(module, run, x)
        candidates = []
        if pairs:
            candidates.append(Shortcuts(module, pairs, reordered=True))
            candidates.append(Shortcuts(module, pairs, reordered=False))
        candidates.append(Shortcuts(module, {}, reordered=True))
        for shortcuts in candidates:
            # A module's `view` raises a RuntimeError if the channels come last.
            with suppress(RuntimeError), shortcuts.taken():
                if _agree(run(x), expected, TOLERANCE[device_type]):
                    return shortcuts
    return None


def _watch_pass(module: nn.Module, run: Pass, x: Tensor) -> tuple[dict[str, Tensor], Pairs]:
    """Run one pass, and return its outputs and the pairs that could be folded.

    In such a pair, the BatchNorm took the convolution's output directly, and both ran only once.
    """
    calls: Counter[nn.Module] = Counter()
    pairs: Pairs = {}
    # Each output is held beside its convolution, so that no other tensor gets the output's id.
    by_output_id: dict[int, tuple[nn.Conv2d, Tensor]] = {}

    def after_convolution(layer: nn.Conv2d, inputs: object, output: Tensor) -> None:
        calls[layer] += 1
        by_output_id[id(output)] = layer, output

    def before_norm(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        calls[norm] += 1
        if inputs and id(inputs[0]) in by_output_id:
            layer, _ = by_output_id.pop(id(inputs[0]))
            pairs[layer] = norm

    with ExitStack() as hooks:
        for layer in module.modules():
            if forwards.is_plain(layer):
                hooks.enter_context(layer.register_forward_hook(after_convolution))
            elif isinstance(layer, nn.BatchNorm2d) and _is_settled(layer):
                hooks.enter_context(layer.register_forward_pre_hook(before_norm))
        outputs = run(x)
    return outputs, {conv: norm for conv, norm in pairs.items() if calls[conv] == calls[norm] == 1}


def _agree(outputs: dict[str, Tensor], expected: dict[str, Tensor], tolerance: float) -> bool:
    return all(
        bool((outputs[name] - values).abs().max() <= tolerance * values.abs().max())
        for name, values in expected.items()
        if values.numel()
    )


def _learns(layer: nn.Module) -> bool:
    return any(weight.requires_grad for weight in layer.parameters())


def _is_settled(norm: nn.BatchNorm2d) -> bool:
    """Return whether a BatchNorm is a fixed scale and shift, whose input no other code watches."""
    has_hooks = norm._forward_pre_hooks or norm._forward_hooks or norm._backward_hooks
    if has_hooks or "forward" in vars(norm):
        return False
    return norm.running_var is not None and not norm.training and not _learns(norm)


def _folded(layer: nn.Conv2d, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of one convolution that does the work of both layers."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    statistics = norm.running_mean, norm.running_var, norm.eps
    return nn.utils.fuse_conv_bn_weights(
        layer.weight, layer.bias, *statistics, norm.weight, norm.bias
    )


def _after_folding(norm: nn.BatchNorm2d) -> Callable[[Tensor], Tensor]:
    """Return the work that remains for a folded BatchNorm: the activation that timm puts inside."""
    activation: Callable[[Tensor], Tensor] = getattr(norm, "act", lambda x: x)
    return activation
