"""A model of transformers as a plain module from images to logits."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from osr_bench.errors import UsageError


class _Network(nn.Module):
    """A plain encoder gets a linear head on its pooled output, or else on its class token."""

    def __init__(self, body: Any, n_classes: int | None) -> None:
        super().__init__()
        self.body, self.head = body, None
        self.side = getattr(body.config, "image_size", None)
        self.can_resize = "interpolate_pos_encoding" in inspect.signature(body.forward).parameters
        if n_classes:
            sizes = getattr(body.config, "hidden_sizes", None)
            self.head = nn.Linear(sizes[-1] if sizes else body.config.hidden_size, n_classes)

    def forward(self, x: Tensor) -> Tensor:
        resized = self.can_resize and x.shape[2:] != (self.side, self.side)
        out = self.body(pixel_values=x, **({"interpolate_pos_encoding": True} if resized else {}))
        if self.head is None:
            logits: Tensor = out.logits
            return logits
        if (pooled := getattr(out, "pooler_output", None)) is None:
            hidden = out.last_hidden_state
            pooled = hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
        return self.head(pooled.flatten(1))  # type: ignore[no-any-return]

    def checkpoint_target(self) -> nn.Module:
        """A checkpoint of such a model has the names that transformers gives."""
        body: nn.Module = self.body
        return body


def build(
    values: Mapping[str, Any], n_classes: int, weights: Path | None, *, classifier: bool
) -> nn.Module:
    """Only classes of transformers itself: a repository's own code or kernels never run."""
    kind = values.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise UsageError(f"transformers {transformers.__version__} has no model of type {kind!r}.")
    config = transformers.CONFIG_MAPPING[kind].from_dict(_without_code(values))
    if classifier:
        cls = getattr(transformers, next(n for n in config.architectures if "ForImageClass" in n))
        config.num_labels = n_classes
    else:
        cls = transformers.MODEL_MAPPING[type(config)]
    if hasattr(config, "mask_ratio"):  # a masked auto-encoder would hide patches at random
        config.mask_ratio = 0.0
    with _quiet():
        if weights:
            model, report = cls.from_pretrained(
                weights,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
            _check(report, weights)
        else:
            model = cls(config)
    if classifier:
        return _Network(model, None)
    model = getattr(model, "vision_model", model)
    if hasattr(getattr(model, "pooler", None), "dense"):  # it is seldom trained
        model.pooler = None
    return _Network(model, n_classes)


def _without_code(values: Any) -> Any:
    if not isinstance(values, Mapping):
        return values
    unsafe = ("auto_map", "_implementation", "_implementation_internal", "quantization_config")
    return {k: _without_code(v) for k, v in values.items() if not str(k).endswith(unsafe)}


def _check(report: Mapping[str, Any], weights: Path) -> None:
    resized = (one if isinstance(one, str) else one[0] for one in report["mismatched_keys"])
    for name in (*report["missing_keys"], *resized):
        if "classifier" not in name and "pooler.dense" not in name:
            raise UsageError(f"The weights in {weights} have no tensor that fits {name!r}.")


@contextmanager
def _quiet() -> Iterator[None]:
    """Its report would call the new head a fault. `_check` finds the real ones."""
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
