"""Find a module's head and inner layers, by following a batch through it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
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

BULK = 0.6  # a child that makes more than this share of the calls is split into its own stages
_CHANNELS_FIRST = nn.Conv1d, nn.Conv2d, nn.BatchNorm2d, nn.GroupNorm
_CHANNELS_LAST = nn.Linear, nn.LayerNorm
_AFFINE = nn.Linear, nn.BatchNorm1d, nn.Dropout, nn.Identity


@dataclass
class _Call:
    name: str
    module: nn.Module
    input: Tensor | None
    shape: tuple[int, ...]  # of its output
    inner: range  # the calls that it made


class Trace:
    """Every call of a submodule, in the order in which they ended."""

    def __init__(self, model: nn.Module, x: Tensor, kind: SampleKind) -> None:
        self.kind = kind
        self.model, self.x, self.calls = model.eval(), x, list[_Call]()
        starts: list[int] = []

        def ended(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
            shape = getattr(first_tensor(output), "shape", ())
            inner = range(starts.pop(), len(self.calls))
            self.calls.append(_Call(name, module, first_tensor(inputs), tuple(shape), inner))

        with ExitStack() as hooks:
            for name, module in list(model.named_modules())[1:]:
                if not isinstance(module, torch.jit.ScriptModule):
                    started = module.register_forward_pre_hook(
                        lambda *_: starts.append(len(self.calls))
                    )
                    hooks.enter_context(started)
                    hooks.enter_context(module.register_forward_hook(partial(ended, name)))
            self.outputs = self._run(x)
        counts = Counter(call.name for call in self.calls)
        self.once = {call.name: call for call in self.calls if counts[call.name] == 1}
        if self.outputs["logits"].ndim != 2 or len(self.outputs["logits"]) != len(x):
            raise UsageError(
                f"The backbone returns shape {tuple(self.outputs['logits'].shape)} for {len(x)} "
                "samples, and not a row for each."
            )

    def anatomy(
        self, head: Sequence[str], layers: Mapping[str, int | None], *, probed: bool
    ) -> Anatomy:
        """`head` and `layers` are the declared ones. An encoder that is `probed` needs no head."""
        for name in (*head, *layers):
            if name not in (names := dict(self.model.named_modules())):
                raise unknown_name("submodule of the backbone", name, filter(None, names))
        count, own = self.outputs["logits"].shape[1], self.outputs.get("embeddings")
        found = {"outputs": count, "layers": self._layers(layers)}
        if own is not None and head:
            return Anatomy(width=own.shape[1], heads=head, linear=True, **found)
        heads, linear = self._heads(head, count)
        inputs = [pooled(call.input, call.module) for call in heads if call.input is not None]
        shared = len(inputs) > 1 and all(torch.equal(inputs[0], x) for x in inputs)
        width = sum(x.shape[1] for x in inputs[: 1 if shared else None])
        return Anatomy(
            width=own.shape[1] if own is not None else width or count * probed,
            heads=tuple(call.name for call in heads),
            shared=shared,
            linear=linear and (own is None or own.shape[1] == width),
            **found,
        )

    @torch.no_grad()
    def _run(self, x: Tensor) -> dict[str, Tensor]:
        return outputs_of(self.model(x.clone()))

    def _heads(self, declared: Sequence[str], count: int) -> tuple[list[_Call], bool]:
        if declared:
            if missing := [name for name in declared if name not in self.once]:
                raise UsageError(f"The head {missing[0]!r} does not run exactly once in a pass.")
            heads = [self.once[name] for name in declared]
            return heads, all(map(_is_affine, heads)) and self._role(heads) == "linear"
        last = [call for call in self.once.values() if _outputs_of_layer(call.module) == count][-2:]
        for heads in (last[-1:], last) if last else ():
            if role := self._role(heads):
                return [self._with_its_norm(call) for call in heads], role == "linear"
        return [], False

    def _role(self, heads: Sequence[_Call]) -> Literal["linear", "sole"] | None:
        """Put random values in place of their outputs, as the real ones may all be zero as yet.

        "linear" if the logits are then the mean of those values, and "sole" if they are another
        function of them alone, as behind a temperature.
        """
        logits, random = self.outputs["logits"], torch.Generator().manual_seed(0)
        values = [torch.randn(logits.shape, generator=random) for _ in heads]

        def replaced(value: Tensor, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            if isinstance(module, nn.Conv2d):
                return value[..., None, None].expand_as(output).clone()
            return value.view(len(value), *[1] * (output.ndim - 2), -1).expand_as(output).clone()

        if any(call.shape[0] != len(logits) for call in heads):
            return None
        with ExitStack() as hooks:
            for call, value in zip(heads, values, strict=True):
                hooks.enter_context(call.module.register_forward_hook(partial(replaced, value)))
            result = self._run(self.x)["logits"]
            if torch.allclose(result, torch.stack(values).mean(0), atol=1e-4):
                return "linear"
            same = torch.allclose(result, self._run(-self.x)["logits"], atol=1e-7)
        return "sole" if same and not torch.allclose(result, logits) else None

    def _with_its_norm(self, call: _Call) -> _Call:
        """A BatchNorm that is packed with the last layer belongs to the head."""
        parent = self.once.get(call.name.rpartition(".")[0])
        normed = parent and any(isinstance(m, nn.BatchNorm1d) for m in parent.module.children())
        return parent if parent and normed and _is_affine(parent) else call

    def _layers(self, declared: Mapping[str, int | None]) -> dict[str, int]:
        if not self.kind.is_image:
            return {}
        names = [name for name in declared if self._gives_maps(name)] or self._stages(self.model)
        axes = {name: declared.get(name) or self._axis(self.once[name]) for name in names}
        for name in [name for name in names if not axes[name]]:  # as many channels as columns
            rank = len(self.once[name].shape)
            others = {axis for n, axis in axes.items() if axis and len(self.once[n].shape) == rank}
            axes[name] = others.pop() if len(others) == 1 else None
        order = [name for name in self.once if name in axes]
        return {name: axis for name in order if (axis := axes[name])}

    def _gives_maps(self, name: str) -> bool:
        shape = self.once[name].shape if name in self.once else ()
        return len(shape) in (3, 4) and shape[0] == len(self.x)

    def _stages(self, module: nn.Module, prefix: str = "") -> list[str]:
        """Its blocks; or, in a network without any, its convolutions."""
        ran = {call.name for call in self.calls}

        def children(parent: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Module]]:
            for name, child in parent.named_children():
                if prefix + name in ran:
                    yield prefix + name, child
                else:  # a list of modules is never called itself
                    yield from children(child, f"{prefix}{name}.")

        def having(wanted: Callable[[nn.Module], bool]) -> list[str]:
            return [n for n, child in found.items() if self._gives_maps(n) and wanted(child)]

        found = dict(children(module, prefix))
        total = sum(call.name.startswith(prefix) for call in self.calls)
        for name, child in found.items():
            is_bulk = name in self.once and len(self.once[name].inner) > BULK * total
            if is_bulk and len(inner := self._stages(child, f"{name}.")) > 1:
                return inner
        blocks = having(lambda child: bool([*child.children()] and [*child.parameters()]))
        return blocks if len(blocks) > 1 else having(lambda c: isinstance(c, nn.Conv2d)) or blocks

    def _axis(self, call: _Call) -> int | None:
        """A square image gives square maps. Failing that, the layers within it must tell.

        Convolutions put their channels first, and linear layers and LayerNorm put theirs last.
        """
        shape = call.shape
        if len(shape) == 4 and self.x.shape[2] == self.x.shape[3] and len(set(shape[1:])) == 2:
            return 1 if shape[2] == shape[3] else -1 if shape[1] == shape[2] else None
        kinds = *_CHANNELS_FIRST, *_CHANNELS_LAST
        until = [c for c in self.calls[: call.inner.stop + 1] if isinstance(c.module, kinds)]
        within = [c for c in until if f"{c.name}.".startswith(f"{call.name}.")] or until[-1:]
        first = {c.shape[1] for c in within if isinstance(c.module, _CHANNELS_FIRST)}
        last = {c.shape[-1] for c in within if isinstance(c.module, _CHANNELS_LAST)}
        if len(shape) == 4 and first and not last:
            return 1
        fits = shape[1] in first, shape[-1] in (last or first)  # patches may have become tokens
        return {(True, False): 1, (False, True): -1}.get(fits)


def _outputs_of_layer(module: nn.Module) -> int | None:
    if isinstance(module, nn.Conv2d):
        return module.out_channels if module.kernel_size == (1, 1) and module.groups == 1 else None
    return module.out_features if isinstance(module, nn.Linear) else None


def _is_affine(call: _Call) -> bool:
    if _outputs_of_layer(call.module):
        return True
    parts = list(call.module.children())
    one_layer = sum(isinstance(part, nn.Linear) for part in parts) == 1
    flat = call.input is not None and call.input.ndim == 2
    return flat and one_layer and all(isinstance(part, _AFFINE) for part in parts)
