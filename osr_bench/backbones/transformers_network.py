"""Build a model of transformers as a plain module: a classifier of images, or a bare encoder."""

import copy
import inspect
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from osr_bench.errors import UsageError


class _Network(nn.Module):
    """This module wraps a model of transformers, and returns its logits.

    With `n_classes`, the model is a plain encoder. The encoder gets a linear head on its pooled
    output, or else on its class token or the mean of its last map.
    """

    def __init__(self, body: Any, n_classes: int | None) -> None:
        super().__init__()
        self.body = body
        self.head = None
        self.side = getattr(body.config, "image_size", None)
        self.can_resize = "interpolate_pos_encoding" in inspect.signature(body.forward).parameters
        if n_classes:
            sizes = getattr(body.config, "hidden_sizes", None)
            self.head = nn.Linear(sizes[-1] if sizes else body.config.hidden_size, n_classes)

    def forward(self, x: Tensor) -> Tensor:
        if self.can_resize and x.shape[2:] != (self.side, self.side):
            out = self.body(pixel_values=x, interpolate_pos_encoding=True)
        else:
            out = self.body(pixel_values=x)
        if self.head is None:
            logits: Tensor = out.logits
            return logits
        if (pooled := getattr(out, "pooler_output", None)) is None:
            hidden = out.last_hidden_state
            pooled = hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
        return self.head(pooled.flatten(1))  # type: ignore[no-any-return]

    def checkpoint_target(self) -> nn.Module:
        """Return the wrapped model, since a checkpoint has the names that transformers gives."""
        body: nn.Module = self.body
        return body


def build(
    settings: Mapping[str, Any], n_classes: int, weights: Path | None, *, classifier: bool
) -> nn.Module:
    """Build the image model that the settings of a config.json describe, and load any weights."""
    if not classifier:
        return _Network(bare_encoder(settings, weights), n_classes)
    config = _config(settings)
    class_name = next(name for name in config.architectures if "ForImageClass" in name)
    config.num_labels = n_classes
    return _Network(_built(getattr(transformers, class_name), config, weights), None)


def whole_model(settings: Mapping[str, Any], weights: Path | None) -> Any:
    """Build the model that the settings describe without any head, and load any weights."""
    config = _config(settings)
    return _built(transformers.MODEL_MAPPING[type(config)], config, weights)


def bare_encoder(settings: Mapping[str, Any], weights: Path | None) -> Any:
    """Return `whole_model`, but only the image half of a model that has two halves."""
    model = whole_model(settings, weights)
    model = getattr(model, "vision_model", model)
    if hasattr(getattr(model, "pooler", None), "dense"):  # A dense pooler is seldom trained.
        model.pooler = None
    return model


def _config(settings: Mapping[str, Any]) -> Any:
    """Return a configuration that uses only transformers' own classes, and no other code."""
    model_type = settings.get("model_type")
    if model_type is None and "pretrained_cfg" in settings:
        raise UsageError("This is a model of timm. Give it as `--backbone timm:NAME`.")
    if model_type not in transformers.CONFIG_MAPPING:
        raise UsageError(
            f"transformers {transformers.__version__} has no model of type {model_type!r}."
        )
    with quiet():  # SigLIP's own defaults draw a warning about special tokens that it never uses.
        config = transformers.CONFIG_MAPPING[model_type].from_dict(_without_code(settings))
    if hasattr(config, "mask_ratio"):  # A masked auto-encoder would hide patches at random.
        config.mask_ratio = 0.0
    return config


def _built(cls: Any, config: Any, weights: Path | None) -> Any:
    with quiet():
        return _load(cls, config, weights) if weights else cls(config)


def _without_code(settings: Any) -> Any:
    """Return the settings without the keys that make transformers load other code."""
    if not isinstance(settings, Mapping):
        return settings
    unsafe = ("auto_map", "_implementation", "_implementation_internal", "quantization_config")
    return {k: _without_code(v) for k, v in settings.items() if not str(k).endswith(unsafe)}


def _load(cls: Any, config: Any, weights: Path) -> Any:
    """Load a model, and refuse weights that lack a tensor other than a head's or a pooler's."""
    try:
        model, report = cls.from_pretrained(
            weights,
            config=config,
            dtype=torch.float32,
            weights_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except pickle.UnpicklingError:
        raise UsageError(
            f"The weights in {weights} are damaged, or are not plain tensors. Pickled objects are "
            "never loaded: save the model with `save_pretrained`."
        ) from None
    mismatched = (key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])
    unloaded = [name for name in (*report["missing_keys"], *mismatched) if not _is_spare(name)]
    if unloaded and (lacking := sorted(set(unloaded) - _head_tensors(model))):
        raise UsageError(f"The weights in {weights} have no tensor that fits {lacking[0]!r}.")
    return model


def _is_spare(name: str) -> bool:
    return "classifier" in name or "pooler.dense" in name


def _head_tensors(model: Any) -> set[str]:
    """Return the names of the tensors whose shapes depend on the number of classes."""
    config = copy.deepcopy(model.config)
    config.num_labels += 1
    with torch.device("meta"):
        wider = type(model)(config).state_dict()
    return {name for name, x in model.state_dict().items() if x.shape != wider[name].shape}


@contextmanager
def quiet() -> Iterator[None]:
    """Silence transformers, whose report would call the new head a fault.

    `_load` finds the real faults.
    """
    logging = transformers.utils.logging
    level = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_progress_bars:
            logging.enable_progress_bar()
