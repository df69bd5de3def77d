"""Find a module's head and inner layers, by following a batch through it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from osr_bench.backbones.adapter import first_tensor, outputs_of, pooled
from osr_bench.backbones.design import Anatomy
from osr_bench.errors import UsageError, unknown_name
from osr_bench.samples.kind import SampleKind

BULK = 0.6  # A child that makes more than this share of the calls is split into its own stages.
_CHANNELS_FIRST = nn.Conv1d, nn.Conv2d, nn.BatchNorm2d, nn.GroupNorm
_CHANNELS_LAST = nn.Linear, nn.LayerNorm
_AFFINE = nn.Linear, nn.BatchNorm1d, nn.Dropout, nn.Identity


@dataclass
class _Call:
    """A call is one run of a submodule.

    Attributes:
        shape: The shape of the submodule's output.
        inner: The positions in `Trace.calls` of the calls that the submodule made.
    """

    name: str
    module: nn.Module
    input: Tensor | None
    shape: tuple[int, ...]
    inner: range


class Trace:
    """A trace records what a module's submodules did with one batch.

    Attributes:
        calls: Every call of a submodule, in the order in which the calls ended.
        single_calls: The calls of the submodules that ran exactly once, by name.
        outputs: The module's "logits", and any "embeddings".
    """

    def __init__(self, model: nn.Module, x: Tensor, kind: SampleKind) -> None:
        self.model = model.eval()
        self.x = x
        self.kind = kind
        self.calls: list[_Call] = []
        self.outputs = self._run_and_record()
        counts = Counter(call.name for call in self.calls)
        self.single_calls = {call.name: call for call in self.calls if counts[call.name] == 1}
        logits = self.outputs["logits"]
        if logits.ndim != 2 or len(logits) != len(x):
            raise UsageError(
                f"The backbone returns shape {tuple(logits.shape)} for {len(x)} "
                "samples, and not a row for each."
            )

    def anatomy(
        self, head: Sequence[str], layers: Mapping[str, int | None], *, probed: bool
    ) -> Anatomy:
        """Return the module's anatomy.

        Args:
            head: The heads that the user or the backbone declared, if any.
            layers: The inner layers that the user or the backbone declared, if any.
            probed: Whether the module gets a linear probe, so that it needs no head.
        """
        submodules = dict(self.model.named_modules())
        for name in (*head, *layers):
            if name not in submodules:
                raise unknown_name("submodule of the backbone", name, filter(None, submodules))
        n_logits = self.outputs["logits"].shape[1]
        embeddings = self.outputs.get("embeddings")
        axes = self._layers(layers)
        if embeddings is not None and head:
            width = embeddings.shape[1]
            return Anatomy(outputs=n_logits, width=width, heads=head, linear=True, layers=axes)

        heads, linear = self._heads(head, n_logits)
        inputs = [pooled(call.input, call.module) for call in heads if call.input is not None]
        shared = len(inputs) > 1 and all(torch.equal(inputs[0], x) for x in inputs)
        width = inputs[0].shape[1] if shared else sum(x.shape[1] for x in inputs)
        if embeddings is not None:
            linear = linear and embeddings.shape[1] == width
            width = embeddings.shape[1]
        elif probed and not width:
            width = n_logits  # The output of an encoder without a head is its embedding.
        return Anatomy(
            outputs=n_logits,
            width=width,
            heads=tuple(call.name for call in heads),
            shared=shared,
            linear=linear,
            layers=axes,
        )

    def _run_and_record(self) -> dict[str, Tensor]:
        """Pass the batch through the module, fill `calls`, and return the outputs."""
        starts: list[int] = []

        def started(module: nn.Module, inputs: Any) -> None:
            starts.append(len(self.calls))

        def ended(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
            shape = getattr(first_tensor(output), "shape", ())
            inner = range(starts.pop(), len(self.calls))
            self.calls.append(_Call(name, module, first_tensor(inputs), tuple(shape), inner))

        with ExitStack() as hooks:
            for name, module in list(self.model.named_modules())[1:]:
                if not isinstance(module, torch.jit.ScriptModule):
                    hooks.enter_context(module.register_forward_pre_hook(started))
                    hooks.enter_context(module.register_forward_hook(partial(ended, name)))
            return self._run(self.x)

    @torch.no_grad()
    def _run(self, x: Tensor) -> dict[str, Tensor]:
        return outputs_of(self.model(x.clone()))

    def _heads(self, declared: Sequence[str], n_logits: int) -> tuple[list[_Call], bool]:
        """Return the calls of the heads, and whether the logits are the mean of their outputs.

        If no head is declared, the last layer that has `n_logits` outputs is tried, and then the
        last two such layers together.
        """
        if declared:
            if missing := [name for name in declared if name not in self.single_calls]:
                raise UsageError(f"The head {missing[0]!r} does not run exactly once in a pass.")
            heads = [self.single_calls[name] for name in declared]
            return heads, all(map(_is_affine, heads)) and self._role(heads) == "linear"
        candidates = [
            call for call in self.single_calls.values() if _output_width(call.module) == n_logits
        ]
        if not candidates:
            return [], False
        for heads in (candidates[-1:], candidates[-2:]):
            if role := self._role(heads):
                return [self._with_its_norm(call) for call in heads], role == "linear"
        return [], False

    def _role(self, heads: Sequence[_Call]) -> Literal["linear", "sole"] | None:
        """Return how the logits depend on the outputs of these layers.

        The role is "linear" if the logits are the mean of the outputs, and "sole" if the logits are
        another function of the outputs alone, as with a temperature. Otherwise the result is None.
        The test replaces the outputs by random values, since an untrained head may give only zeros.
        """
        logits = self.outputs["logits"]
        random = torch.Generator().manual_seed(0)
        values = [torch.randn(logits.shape, generator=random) for _ in heads]

        def replaced(value: Tensor, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            if isinstance(module, nn.Conv2d):
                return value[..., None, None].expand_as(output).clone()
            position_axes = [1 for _ in output.shape[1:-1]]
            return value.view(len(value), *position_axes, -1).expand_as(output).clone()

        if any(call.shape[0] != len(logits) for call in heads):
            return None
        with ExitStack() as hooks:
            for call, value in zip(heads, values, strict=True):
                hooks.enter_context(call.module.register_forward_hook(partial(replaced, value)))
            result = self._run(self.x)["logits"]
            if torch.allclose(result, torch.stack(values).mean(0), atol=1e-4):
                return "linear"
            ignores_input = torch.allclose(result, self._run(-self.x)["logits"], atol=1e-7)
        return "sole" if ignores_input and not torch.allclose(result, logits) else None

    def _with_its_norm(self, call: _Call) -> _Call:
        """Return the call of a last layer's parent if that packs a BatchNorm with the layer.

        Such a BatchNorm belongs to the head. In any other case, the layer's call is returned.
        """
        parent = self.single_calls.get(call.name.rpartition(".")[0])
        if parent is None:
            return call
        has_norm = any(isinstance(child, nn.BatchNorm1d) for child in parent.module.children())
        return parent if has_norm and _is_affine(parent) else call

    def _layers(self, declared: Mapping[str, int | None]) -> dict[str, int]:
        """Return the inner layers in the order in which they ran, each with its channel axis.

        A layer whose axis cannot be told is left out.
        """
        if not self.kind.is_image:
            return {}
        names = [name for name in declared if self._gives_maps(name)] or self._stages(self.model)
        axes = {name: declared.get(name) or self._axis(self.single_calls[name]) for name in names}
        for name in names:
            if not axes[name]:  # The layer may have as many channels as columns.
                axes[name] = self._common_axis(axes, rank=len(self.single_calls[name].shape))
        return {name: axis for name in self.single_calls if (axis := axes.get(name))}

    def _common_axis(self, axes: Mapping[str, int | None], rank: int) -> int | None:
        """Return the channel axis of the layers whose outputs have this rank, if they all agree."""
        known_axes = {
            axis
            for name, axis in axes.items()
            if axis and len(self.single_calls[name].shape) == rank
        }
        return known_axes.pop() if len(known_axes) == 1 else None

    def _gives_maps(self, name: str) -> bool:
        """Return whether a submodule ran once, and gave maps or tokens for each sample."""
        shape = self.single_calls[name].shape if name in self.single_calls else ()
        return len(shape) in (3, 4) and shape[0] == len(self.x)

    def _stages(self, module: nn.Module, prefix: str = "") -> list[str]:
        """Return the names of a module's blocks, or of its convolutions if blocks are too few."""
        called_names = {call.name for call in self.calls}
        children = dict(_called_children(module, prefix, called_names))
        n_calls = sum(call.name.startswith(prefix) for call in self.calls)
        for name, child in children.items():
            if name in self.single_calls and len(self.single_calls[name].inner) > BULK * n_calls:
                inner_stages = self._stages(child, f"{name}.")
                if len(inner_stages) > 1:
                    return inner_stages
        with_maps = {name: child for name, child in children.items() if self._gives_maps(name)}
        blocks = [name for name, child in with_maps.items() if _is_block(child)]
        if len(blocks) > 1:
            return blocks
        convolutions = [name for name, child in with_maps.items() if isinstance(child, nn.Conv2d)]
        return convolutions or blocks

    def _axis(self, call: _Call) -> int | None:
        """Return the channel axis of a call's output: 1, -1, or None if it cannot be told.

        A square image gives square maps, so the axis of another length holds the channels.
        """
        shape = call.shape
        is_square_image = len(shape) == 4 and self.x.shape[2] == self.x.shape[3]
        if not is_square_image or len(set(shape[1:])) != 2:
            return self._axis_from_layers(call)
        if shape[2] == shape[3]:
            return 1
        if shape[1] == shape[2]:
            return -1
        return None

    def _axis_from_layers(self, call: _Call) -> int | None:
        """Tell the channel axis from the layers within a call, or else from the layer before it.

        Convolutions put their channels first, and linear layers and LayerNorm put theirs last.
        """
        telling_types = *_CHANNELS_FIRST, *_CHANNELS_LAST
        so_far = [
            c for c in self.calls[: call.inner.stop + 1] if isinstance(c.module, telling_types)
        ]
        within = [c for c in so_far if f"{c.name}.".startswith(f"{call.name}.")]
        telling = within or so_far[-1:]
        first_widths = {c.shape[1] for c in telling if isinstance(c.module, _CHANNELS_FIRST)}
        last_widths = {c.shape[-1] for c in telling if isinstance(c.module, _CHANNELS_LAST)}
        if len(call.shape) == 4 and first_widths and not last_widths:
            return 1
        may_be_first = call.shape[1] in first_widths
        # A convolution's patches may have become tokens, which have their channels last.
        may_be_last = call.shape[-1] in (last_widths or first_widths)
        if may_be_first == may_be_last:
            return None
        return 1 if may_be_first else -1


def _called_children(
    parent: nn.Module, prefix: str, called_names: set[str]
) -> Iterator[tuple[str, nn.Module]]:
    """Yield the children that ran, with their full names."""
    for name, child in parent.named_children():
        if prefix + name in called_names:
            yield prefix + name, child
        else:  # A list of modules is never called itself, but its members are.
            yield from _called_children(child, f"{prefix}{name}.", called_names)


def _is_block(module: nn.Module) -> bool:
    """Return whether a module has both children and weights."""
    return bool(list(module.children()) and list(module.parameters()))


def _output_width(module: nn.Module) -> int | None:
    """Return the number of outputs of a linear layer or a 1×1 convolution, and otherwise None."""
    if isinstance(module, nn.Linear):
        return module.out_features
    if isinstance(module, nn.Conv2d) and module.kernel_size == (1, 1) and module.groups == 1:
        return module.out_channels
    return None


def _is_affine(call: _Call) -> bool:
    """Return whether a call is one linear layer, alone or among layers that keep it affine."""
    if _output_width(call.module):
        return True
    parts = list(call.module.children())
    has_one_linear_layer = sum(isinstance(part, nn.Linear) for part in parts) == 1
    takes_vectors = call.input is not None and call.input.ndim == 2
    return (
        takes_vectors and has_one_linear_layer and all(isinstance(part, _AFFINE) for part in parts)
    )
