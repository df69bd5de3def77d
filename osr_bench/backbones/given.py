"""`--backbone given` takes outputs that the user computed, so no network runs."""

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
    """This backbone splits each sample into its logits and the embedding that follows them.

    The configuration comes from the data. The file `weights` holds the head's matrix, with the
    bias as its last column.
    """

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        import torch
        from torch import nn

        n_logits, width = config["logits"], config["embeddings"]

        class Outputs(nn.Module):
            def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
                outputs = {"logits": x[:, :n_logits] if n_logits else x}
                if width:
                    outputs["embeddings"] = x[:, n_logits:]
                return outputs

        module = Outputs()
        if config["head"]:
            module.head = head = nn.Linear(width, n_logits)
            if weights:
                matrix = torch.from_numpy(np.load(weights))
                head.load_state_dict({"weight": matrix[:, :-1], "bias": matrix[:, -1]})
        return module

    def head(self, module: nn.Module) -> Sequence[str]:
        return ["head"] if hasattr(module, "head") else []
