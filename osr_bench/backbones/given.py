"""`given`: each sample already is its logits, followed by its embedding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from osr_bench.backbone import Backbone
from osr_bench.method import Task

if TYPE_CHECKING:
    from torch import nn


class Given(Backbone):
    """Its configuration comes from the data. `weights` holds the head's matrix, then its bias."""

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        import torch
        from torch import nn

        count, width = config["logits"], config["embeddings"]

        class Outputs(nn.Module):
            def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
                logits = {"logits": x[:, :count] if count else x}
                return logits | ({"embeddings": x[:, count:]} if width else {})

        module = Outputs()
        if config["head"]:
            module.head = head = nn.Linear(width, count)
            if weights:
                both = torch.from_numpy(np.load(weights))
                head.load_state_dict({"weight": both[:, :-1], "bias": both[:, -1]})
        return module

    def head(self, module: nn.Module) -> Sequence[str]:
        return ["head"] if hasattr(module, "head") else []
