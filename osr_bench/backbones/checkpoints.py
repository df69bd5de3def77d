"""Load a user's checkpoint into a backbone, without unpickling any object."""

import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from osr_bench.backbones.classifiers import TimmClassifier
from osr_bench.errors import UsageError


def load(network: nn.Module, path: Path, *, will_train: bool) -> None:
    """A user's state dict. Its last layer may have other classes only if training follows."""
    state = _read_state(path)
    own = network.state_dict()
    if isinstance(network, TimmClassifier) and not own.keys() <= state.keys():
        network = network.model
        own = network.state_dict()
    wrong = [name for name in own if name not in state or state[name].shape != own[name].shape]
    head = list(own)[-1].rpartition(".")[0] + "."
    if wrong and not (will_train and all(name.startswith(head) for name in wrong)):
        raise UsageError(
            f"{path} does not fit the backbone: {len(wrong)} tensors are missing or have another "
            f"shape, such as {wrong[0]!r}. Name its network with --backbone; for other classes, "
            "fine-tune with `--set backbone.epochs=N`."
        )
    network.load_state_dict({name: state[name] for name in own if name not in wrong}, strict=False)


def _read_state(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            state: Any = safetensors.torch.load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, safetensors.SafetensorError):
        state = None
    if not isinstance(state, dict):
        raise UsageError(f"{path} is not a state dict of plain tensors. Save `model.state_dict()`.")
    state = next(
        (state[k] for k in ("state_dict", "model_state_dict", "model") if k in state), state
    )
    return {name.removeprefix("module.").removeprefix("_orig_mod."): t for name, t in state.items()}
