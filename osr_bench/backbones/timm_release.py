"""timm's models as release 0.1.0 ran them, for its exports and for repeating its records."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.method import Task


class TimmClassifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, task: Task, published: Path | None = None) -> None:
        import timm

        super().__init__()
        recipe, channels = task.backbone, task.shape[2]
        self.model: Any = timm.create_model(
            recipe.network.removeprefix("timm:"),
            pretrained=published is not None,
            pretrained_cfg_overlay={"file": str(published), "custom_load": False}
            if published
            else None,
            num_classes=task.n_classes,
            in_chans=channels,
        )
        config = self.model.pretrained_cfg
        self.size = config["input_size"][1] if config.get("fixed_input_size") else recipe.input_size
        for name, given in (("mean", recipe.mean), ("std", recipe.std)):
            values = torch.tensor(given or config[name])
            values = values if len(values) == channels else values.mean().repeat(channels)
            self.register_buffer(name, values.view(-1, 1, 1))

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        if self.size:
            x = F.interpolate(x, (self.size, self.size), mode="bilinear")
        features = self.model.forward_features((x - self.mean) / self.std)
        with torch.autocast(x.device.type, enabled=False):
            return {
                "logits": self.model.forward_head(features.float()),
                "embeddings": self.model.forward_head(features.float(), pre_logits=True),
            }
