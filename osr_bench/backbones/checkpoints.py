"""Find a network's tensors in a checkpoint, and load all of them or none."""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from osr_bench.backbones import checkpoint_files
from osr_bench.errors import UsageError

State = dict[str, Tensor]
Translate = Callable[[State, nn.Module], State]
MAX_PREFIX = 3  # A prefix has at most this many parts, as in "model.module.backbone.".
_COUNTERS = ("num_batches_tracked", "n_averaged")  # Counters play no part in a prediction.
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|averaged|shadow)(?![a-z])", re.IGNORECASE)


@dataclass
class _Candidate:
    """A candidate is the tensors of one dict that share one prefix, which may be the network's.

    Attributes:
        location: The keys that lead to the dict within the file.
        state: The tensors that fit the network, under the network's names.
        faults: The names of the tensors that do not fit, by the kind of fault.
        matches: The number of names that the candidate shares with the network.
    """

    location: str
    prefix: str
    state: State
    faults: dict[str, list[str]]
    matches: int

    @property
    def entry(self) -> str:
        """Return the value of `backbone.entry` that chooses this candidate."""
        return (self.location + self.prefix).rstrip(".")


def load(
    module: nn.Module,
    path: Path,
    translate: Translate = lambda state, module: state,
    *,
    entry: str = "",
    spare: Sequence[str] = (),
) -> str:
    """Load a checkpoint into `module`, and return a note on any choice that was made.

    Args:
        module: The network that gets the weights.
        path: The checkpoint.
        translate: Gives the checkpoint's tensors the network's names.
        entry: The part of the checkpoint that the user chose, if any.
        spare: The submodules whose tensors may differ or be absent.
    """
    states = checkpoint_files.read(path)
    expected = module.state_dict()
    candidates = [
        _candidate(module, expected, location, prefix, translate, state, spare)
        for location, state in states.items()
        for prefix in _prefixes(state)
    ]
    if entry:
        chosen = _choose(path, _within_entry(path, candidates, entry))
        load_state(module, chosen.state, strict=False)
        return ""
    chosen = _choose(path, candidates)
    fitting = _without_faults(candidates)
    _refuse_leftovers(path, states[chosen.location], chosen, fitting)
    load_state(module, chosen.state, strict=False)
    others = [candidate for candidate in fitting if not _have_same_weights(candidate, chosen)]
    if not others:
        return ""
    return (
        f"Loaded {chosen.entry!r} of {path.name}. For its other weights, add "
        f"`--set backbone.entry={others[0].entry}`."
    )


def last_part(module: nn.Module) -> list[str]:
    """Return the name of the last submodule, which in a published classifier is the head."""
    return [list(module.state_dict())[-1].rpartition(".")[0]]


def load_state(module: nn.Module, state: State, *, strict: bool = True) -> None:
    """Load tensors that have the names and the shapes of the module's own.

    The tensors get the versions of the module's layers too, which our files do not store. Without
    a version, a layer may convert its tensors from an older form, or refuse them as MNASNet does.
    """
    versioned = OrderedDict(state)
    vars(versioned)["_metadata"] = getattr(module.state_dict(), "_metadata", None)
    module.load_state_dict(versioned, strict=strict)


def _prefixes(state: State) -> list[str]:
    """Return each distinct prefix of the tensors' names, beginning with the empty prefix."""
    prefixes = []
    for name in state:
        parents = name.split(".")[:-1]
        for length in range(MAX_PREFIX + 1):
            prefixes.append("".join(f"{parent}." for parent in parents[:length]))
    return list(dict.fromkeys(prefixes))


def _is_counter(name: str) -> bool:
    return name.endswith(_COUNTERS)


def _candidate(
    module: nn.Module,
    expected: State,
    location: str,
    prefix: str,
    translate: Translate,
    stored: State,
    spare: Sequence[str],
) -> _Candidate:
    """Compare the `stored` tensors that have this prefix with the network's `expected` tensors."""

    def unwrapped(name: str) -> str:
        """Drop the parts of a name that `DataParallel` and `torch.compile` add to any submodule."""
        return name if name in expected else re.sub(r"(?<=\.)(module|_orig_mod)\.", "", name)

    with_prefix = {
        unwrapped(name.removeprefix(prefix)): tensor
        for name, tensor in stored.items()
        if name.startswith(prefix)
    }
    state = translate(with_prefix, module)
    fitting = {
        name: tensor
        for name, tensor in state.items()
        if name in expected and tensor.shape == expected[name].shape
    }
    differences = {
        "missing": [name for name in expected if name not in state],
        "of another shape": [name for name in state if name in expected and name not in fitting],
        "left over": [name for name in state if name not in expected],
    }
    excused = tuple(f"{name}." for name in spare)
    faults = {}
    for kind, names in differences.items():
        faulty = [name for name in names if not _is_counter(name) and not name.startswith(excused)]
        if faulty:
            faults[kind] = faulty
    return _Candidate(location, prefix, fitting, faults, len(expected.keys() & state.keys()))


def _without_faults(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    return [candidate for candidate in candidates if not candidate.faults]


def _within_entry(path: Path, candidates: Sequence[_Candidate], entry: str) -> list[_Candidate]:
    """Return the candidates that lie within the entry that the user chose."""
    within = [c for c in candidates if f"{c.entry}.".startswith(f"{entry}.")]
    if not within:
        offered = ", ".join(c.entry for c in _without_faults(candidates) if c.entry) or "none"
        raise UsageError(f"{path} has no entry {entry!r}. Those that fit the backbone: {offered}.")
    return within


def _choose(path: Path, candidates: Sequence[_Candidate]) -> _Candidate:
    """Return the candidate that fits the network, and prefer plain weights to averaged weights.

    If several different candidates remain, the user must choose.
    """
    fitting = _without_faults(candidates)
    if not fitting:
        nearest = max(candidates, key=lambda candidate: candidate.matches)
        remedy = (
            "Name its network with --backbone. If it has other classes, add --frozen, or "
            "fine-tune it with `--set backbone.epochs=N`."
        )
        raise _misfit_error(path, nearest.faults, remedy)
    not_averaged = [candidate for candidate in fitting if not _AVERAGED.search(candidate.entry)]
    first, *rivals = not_averaged or fitting
    for rival in rivals:
        if not _have_same_weights(rival, first):
            raise UsageError(
                f"{path} holds several networks that fit, such as {first.entry!r} and "
                f"{rival.entry!r}. Choose one, as in `--set backbone.entry={rival.entry}`."
            )
    return first


def _refuse_leftovers(
    path: Path, stored: State, chosen: _Candidate, fitting: Sequence[_Candidate]
) -> None:
    """Refuse tensors beside the chosen network, unless they are another copy of that network."""
    copies = tuple(c.prefix for c in fitting if c.location == chosen.location)
    leftovers = [name for name in stored if not name.startswith(copies) and not _is_counter(name)]
    if leftovers:
        remedy = f"To load only its {chosen.entry!r}, add `--set backbone.entry={chosen.entry}`."
        raise _misfit_error(path, {"left over": leftovers}, remedy)


def _have_same_weights(first: _Candidate, second: _Candidate) -> bool:
    return all(
        torch.equal(tensor, second.state.get(name, tensor))
        for name, tensor in first.state.items()
        if not _is_counter(name)
    )


def _misfit_error(path: Path, faults: dict[str, list[str]], remedy: str) -> UsageError:
    listed = "; ".join(
        f"{len(names)} {'tensor is' if len(names) == 1 else 'tensors are'} {kind}, "
        f"such as {names[0]!r}"
        for kind, names in faults.items()
    )
    return UsageError(f"{path} does not fit the backbone: {listed}. {remedy}")
