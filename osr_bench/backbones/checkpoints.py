"""Find a network's tensors in a checkpoint, and load all of them or none."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from osr_bench.backbones import checkpoint_files
from osr_bench.errors import UsageError

State = dict[str, Tensor]
Translate = Callable[[State, nn.Module], State]
MAX_PREFIX = 3  # parts, as in "model.module.backbone."
_COUNTERS = ("num_batches_tracked", "n_averaged")  # they play no part in a prediction
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|averaged|shadow)(?![a-z])", re.IGNORECASE)


@dataclass
class _Candidate:
    """The tensors of one dict that share one prefix."""

    place: str
    prefix: str
    state: State  # under the network's names
    faults: dict[str, list[str]]
    matches: int

    @property
    def entry(self) -> str:
        return (self.place + self.prefix).rstrip(".")


def load(
    module: nn.Module,
    path: Path,
    translate: Translate = lambda state, module: state,
    *,
    entry: str = "",
    spare: Sequence[str] = (),
) -> str:
    """Returns a note on any choice that was made. `spare` submodules may differ or be absent."""
    states, own = checkpoint_files.read(path), module.state_dict()
    found = [
        _candidate(module, own, place, prefix, translate, states[place], spare)
        for place in states
        for prefix in _prefixes(states[place])
    ]
    whole = [one for one in found if not one.faults]
    if entry and not (found := [c for c in found if f"{c.entry}.".startswith(f"{entry}.")]):
        offered = ", ".join(one.entry for one in whole if one.entry) or "none"
        raise UsageError(f"{path} has no entry {entry!r}. Those that fit the backbone: {offered}.")
    chosen = _choice(path, found)
    if not entry:  # what lies beside the network must be another copy of it
        copies = tuple(one.prefix for one in (chosen, *whole) if one.place == chosen.place)
        beside = [n for n in states[chosen.place] if not n.startswith(copies) and _counts(n)]
        if beside:
            remedy = (
                f"To load only its {chosen.entry!r}, add `--set backbone.entry={chosen.entry}`."
            )
            raise _misfit(path, {"left over": beside}, remedy)
    module.load_state_dict(chosen.state, strict=False)
    others = [one.entry for one in whole if not _same(one, chosen)]
    if others and not entry:
        return (
            f"Loaded {chosen.entry!r} of {path.name}. For its other weights, add "
            f"`--set backbone.entry={others[0]}`."
        )
    return ""


def last_part(module: nn.Module) -> list[str]:
    """The submodule that was made last, which in a published classifier is the head."""
    return [list(module.state_dict())[-1].rpartition(".")[0]]


def _prefixes(state: State) -> Iterator[str]:
    parts = (name.split(".")[:-1] for name in state)
    starts = ("".join(f"{p}." for p in one[:n]) for one in parts for n in range(MAX_PREFIX + 1))
    return iter(dict.fromkeys(starts))


def _counts(name: str) -> bool:
    return not name.endswith(_COUNTERS)


def _candidate(
    module: nn.Module,
    own: State,
    place: str,
    prefix: str,
    translate: Translate,
    everything: State,
    spare: Sequence[str],
) -> _Candidate:
    def plain(name: str) -> str:
        """`DataParallel` and `torch.compile` may have wrapped any part."""
        return name if name in own else re.sub(r"(?<=\.)(module|_orig_mod)\.", "", name)

    within = {n.removeprefix(prefix): t for n, t in everything.items() if n.startswith(prefix)}
    state = translate({plain(name): tensor for name, tensor in within.items()}, module)
    fitting = {n: t for n, t in state.items() if n in own and t.shape == own[n].shape}
    excused = tuple(f"{name}." for name in spare)
    faults = {
        "missing": [name for name in own if name not in state],
        "of another shape": [name for name in state if name in own and name not in fitting],
        "left over": [name for name in state if name not in own],
    }
    for kind, names in list(faults.items()):
        faults[kind] = [name for name in names if _counts(name) and not name.startswith(excused)]
    faults = {kind: names for kind, names in faults.items() if names}
    return _Candidate(place, prefix, fitting, faults, len(own.keys() & state.keys()))


def _choice(path: Path, found: Sequence[_Candidate]) -> _Candidate:
    """The plain weights rather than their average. Between other rivals, the user must choose."""
    if not (whole := [one for one in found if not one.faults]):
        nearest = max(found, key=lambda one: one.matches)
        remedy = (
            "Name its network with --backbone. If it has other classes, add --frozen, or "
            "fine-tune it with `--set backbone.epochs=N`."
        )
        raise _misfit(path, nearest.faults, remedy)
    first, *rest = [one for one in whole if not _AVERAGED.search(one.entry)] or whole
    if rival := next((one for one in rest if not _same(one, first)), None):
        raise UsageError(
            f"{path} holds several networks that fit, such as {first.entry!r} and "
            f"{rival.entry!r}. Choose one, as in `--set backbone.entry={rival.entry}`."
        )
    return first


def _same(a: _Candidate, b: _Candidate) -> bool:
    return all(torch.equal(t, b.state.get(n, t)) for n, t in a.state.items() if _counts(n))


def _misfit(path: Path, faults: dict[str, list[str]], remedy: str) -> UsageError:
    listed = "; ".join(
        f"{len(names)} {'tensor is' if len(names) == 1 else 'tensors are'} {kind}, "
        f"such as {names[0]!r}"
        for kind, names in faults.items()
    )
    return UsageError(f"{path} does not fit the backbone: {listed}. {remedy}")
