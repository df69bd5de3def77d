"""Turn what an earlier release stored into today's form, as it is read.

No other module knows that older forms exist, and the user's file is never rewritten. Records and
model cards of formats 1 and 2 take the same steps, because format 2 only added fields.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.backbones.design import Design
from osr_bench.core.user_code import held_objects
from osr_bench.errors import UsageError
from osr_bench.recipe import GIVEN, SCORES, ImageInput, Recipe
from osr_bench.samples import OUTPUTS, settled_kind

if TYPE_CHECKING:
    from torch import Tensor, nn

    from osr_bench.method import Method, Prediction, Task

Json = dict[str, Any]

LAST_OLDER_FORMAT = 2

# The keys of formats 1 and 2 leave these fields out while they have these values.
_UNKEYED_IN_SPEC: Json = {"backbone": None, "auxiliary": None}
_UNKEYED_IN_DATA: Json = {"validation": None, "fit": None, "window": None, "rescaled": []}
_UNKEYED_IN_RECIPE: Json = {
    **dict.fromkeys(("float32", "fused", "average", "stretch", "frozen", "probe_first"), False),
    **dict.fromkeys(("cutout", "embedding", "version"), 0),
    **dict.fromkeys(("code", "interpolation")),
    **{"crop": 1.0, "entry": "", "class_order": [], "head": [], "layers": []},
}

# Format 1 does not list a data set's default unknown sets. These two data sets had further sets.
_DEFAULT_SETS = {
    "mnist": ["omniglot", "mnist-noise", "noise"],
    "cifar10": ["imagenet-crop", "imagenet-resize", "lsun-crop", "lsun-resize"],
}

# Format 1 does not say whether `fit` read the validation samples. These versions did.
_READ_VALIDATION_UNTIL = {"aosr-deep": 2, "gram": 1, "cssr": 1}

_BUILT_IN = ("mlp", "convnet", "airnet", "plain", "resnet18")


# Records


def hashed_spec(content: Json) -> Json:
    """Return the part of a record's spec that its release hashed into the key."""
    spec: Json = content["spec"]
    return _keyed(spec) if content["format"] <= LAST_OLDER_FORMAT else spec


def contradictions(content: Json) -> Iterator[str]:
    """Yield the figures of a record without a checksum that disagree with each other."""
    for name, cell in content.get("cells", {}).items():
        yield from (f"{name}: {fault}" for fault in _contradictions(cell, content["own_rule"]))


def has_checksum(content: Json) -> bool:
    """Return whether a record has a checksum, or must have one."""
    return bool(content["format"] > 1 or content.get("checksum"))


def record(content: Json) -> Json:
    """Return a record or a failure of format 1 or 2 in today's form."""
    old_spec, request = content["spec"], dict(content["request"])
    spec = _spec(old_spec)
    request["backbone_changes"] = request.pop("backbone_recipe", {})
    own_prefix = "recipe" if spec["own_network"] else "backbone"
    for field, prefix in (("recipe", own_prefix), ("backbone_changes", "backbone")):
        request[field] = changes = dict(request.get(field, {}))
        if "fused" in changes:  # it keeps such a run in a row of its own
            spec["retired"] = spec.get("retired", {}) | {f"{prefix}.fused": changes.pop("fused")}
    new: Json = content | {"spec": spec, "request": request}
    if content["format"] == 1 and request["data"]["reference"] in _DEFAULT_SETS:
        new.setdefault("defaults", _DEFAULT_SETS[request["data"]["reference"]])
    if content.get("status") == "failed":
        return new

    if code := new.pop("source_hash"):
        if spec.get("code"):  # the spec's own hash may lack the modules that the method imports
            spec["code"] = code
        else:
            new["versions"] = new["versions"] | {"method code": code}
    new["backbone_facts"] = new.pop("backbone", {})
    read_validation = new.pop("fitted_on_validation", None)
    from_test_part = request["data"].get("trained_elsewhere", False)
    new["threshold_doubts"] = list(_threshold_doubts(old_spec, read_validation, from_test_part))
    new["defects"] = list(_defects(old_spec, request["method"], content["format"]))
    if content["format"] == 1 and new["trained_on"].get("device") == "mps":
        new["defects"].append("its network was trained on an Apple GPU, with gradients in doubt")
    return new


def _keyed(spec: Json) -> Json:
    def without(fields: Json, unkeyed: Json) -> Json:
        return {k: value for k, value in fields.items() if k not in unkeyed or value != unkeyed[k]}

    keyed = without(spec, _UNKEYED_IN_SPEC)
    keyed["dataset"] = without(spec["dataset"], _UNKEYED_IN_DATA)
    for name in {"recipe", "backbone"} & keyed.keys():
        keyed[name] = without(spec[name], _UNKEYED_IN_RECIPE)
    return keyed


def _contradictions(cell: Json, own_rule: bool) -> Iterator[str]:
    """Check the figures that follow from the confusion matrices, as format 1 has no checksum."""
    if not own_rule and cell["decisions"].get("native") != cell["decisions"].get("calibrated"):
        yield "the two decisions differ, though own_rule is false"
    for decision, decided in cell["decisions"].items():
        counts = decided["confusion"]
        if len(counts) < 2 or any(len(row) != len(counts) for row in counts):
            yield f"the {decision} confusion matrix is not square"
            continue
        true, predicted = list(map(sum, counts)), list(map(sum, zip(*counts, strict=True)))
        f1 = [2 * row[c] / max(true[c] + predicted[c], 1) for c, row in enumerate(counts)]
        implied = {
            "macro_f1": sum(f1) / len(f1),
            "known_recall": 1 - (predicted[-1] - counts[-1][-1]) / max(sum(true[:-1]), 1),
            "unknown_recall": counts[-1][-1] / max(true[-1], 1),
        }
        for name, value in implied.items():
            if abs(decided["metrics"].get(name, value) - value) > 1e-9:
                yield f"the {decision} {name} does not follow from its confusion matrix"


def _spec(old: Json) -> Json:
    spec = old | {"recipe": _recipe(old["recipe"])}
    if shared := spec.pop("backbone", None):
        spec["backbone_recipe"] = _recipe(shared)
    is_outputs = old["recipe"]["network"] in (GIVEN, SCORES)
    kind = OUTPUTS if is_outputs else settled_kind(old["dataset"]["shape"])
    return spec | {"dataset": old["dataset"] | {"kind": kind.name}}


def _recipe(old: Json) -> Json:
    """Return a recipe in today's form. Version 0 is left only where version 1 runs otherwise."""
    recipe = {name: value for name, value in old.items() if name != "fused"}
    runs_otherwise = old["network"].startswith("timm:") or old.get("weights")
    return recipe | {"version": old.get("version") or (0 if runs_otherwise else 1)}


# What earlier releases got wrong


def _threshold_doubts(spec: Json, read_validation: bool | None, from_test: bool) -> Iterator[str]:
    if read_validation is None:
        read_validation = spec["version"] <= _READ_VALIDATION_UNTIL.get(spec["method"], 0)
    if read_validation:
        yield "the method was fitted on the validation samples"
    recipe = spec.get("backbone") or spec["recipe"]
    if recipe.get("frozen"):
        yield "the probe's penalty was chosen on the validation samples"
    is_users = recipe["network"] == GIVEN or (recipe.get("weights") and not recipe["pretrained"])
    if is_users and not (spec["dataset"].get("validation") or from_test):
        yield "the validation samples are training samples, which the checkpoint may have seen"


def _defects(spec: Json, reference: str, format: int) -> Iterator[str]:
    """Yield the reasons why a run's results are known to be wrong, or likely to be."""
    recipe = spec.get("backbone") or spec["recipe"]
    if reference == spec["method"]:  # a user's file may hold a class of any name
        yield from _defects_of_method(spec, recipe)
    if _is_first_timm(recipe) and recipe["pretrained"]:
        if recipe["epochs"]:
            yield "its pretrained network did not get its own preprocessing"
        else:
            yield "its network has an untrained head, so its figures mean nothing"
    if recipe.get("weights") and _lacks_its_preprocessing(recipe):
        yield "its network's images were not prepared as its library prepares them"
    if format == 1 and recipe["network"] == "resnet18" and min(recipe["widths"][:-1] or [16]) < 16:
        yield "a CPU may have computed wrong gradients for so narrow a network"


def _defects_of_method(spec: Json, recipe: Json) -> Iterator[str]:
    method, version = spec["method"], spec["version"]
    if (method, version) == ("cssr", 1):
        yield "it lacks its authors' augmentation, and takes noise for known images"
    if method in ("arpl", "arpl-cs") and version == 1:
        yield "its radius was trained wrongly, so it can take noise for a known class"
    if version <= {"aosr": 3, "aosr-deep": 2}.get(method, 0):
        yield "its score disagrees with its own rule, which lowers AUROC and calibrated figures"
    if method in ("openmax", "crosr") and version == 1 and len(spec["dataset"]["classes"]) > 10:
        yield "it ranks the unknowns badly among more than ten classes"
    is_built_in = recipe["network"] in _BUILT_IN and not recipe.get("weights")
    if version == 1 and not is_built_in:
        if method in ("openmax", "ghost", "nnguide", "postmax", "vim"):
            yield "its scores are wrong if the backbone's logits lie far from 0"
        if method in ("ash", "scale"):
            yield "its scores are wrong if the backbone's embeddings have negative entries"
    if _is_first_timm(recipe) and method in ("react", "vim"):
        yield "its scores are wrong on a distilled, BatchNorm or convolutional head"
    if _is_first_timm(recipe) and method in ("gram", "aosr-deep") and "swin" in recipe["network"]:
        yield "it read the inner layers of Swin along the wrong axis"


def _lacks_its_preprocessing(recipe: Json) -> bool:
    """Return whether a trained network shows the signs of a misread image processor."""
    name = recipe["network"].lower()
    if name.startswith("timm:"):
        return bool(re.search("volo_d[45]_(448|512)|deepseek_vit|sapiens2", name))
    if not name.startswith("hf:"):
        return False
    return bool(
        not recipe.get("mean")
        or ("efficientnet" in name and min(recipe["std"], default=0) >= 0.4)
        or (re.search("levit|poolformer", name) and recipe.get("crop", 1) == 1)
        or ("perceiver" in name and recipe.get("stretch"))
        or re.search("detr|yolos|textnet|donut", name)
    )


def _is_first_timm(recipe: Json) -> bool:
    """Return whether a recipe is of a timm model as release 0.1.0 ran it."""
    return bool(recipe["network"].startswith("timm:") and not recipe.get("version"))


# Exports


def card(content: Json) -> Json:
    """Return a model card of format 1 or 2 in today's form."""
    new, old_spec = dict(content), content["spec"]
    recipe = _recipe(new.pop("backbone"))
    uses_backbone = not old_spec["own_network"] or old_spec.get("backbone")
    if uses_backbone and not new.get("design"):
        # Such a network ran without the adapter, which must leave its images as they are.
        preprocessing = {name: recipe.pop(name, None) for name in ImageInput.model_fields}
        if _is_first_timm(recipe):
            new["design"] = {"origin": recipe["network"], "config": preprocessing}
        elif recipe["network"] in _BUILT_IN:
            new["design"], recipe["version"] = {"origin": recipe["network"]}, 1
        else:
            raise ValueError(f"{recipe['network']!r} is no built-in backbone")
    if content["format"] == 1:
        doubts = list(_threshold_doubts(old_spec, None, False))
        new["doubts"] = {"calibrated": doubts, "conformal": doubts}
    defects = list(_defects(old_spec, content["method"], content["format"]))
    return new | {"spec": _spec(old_spec), "backbone_recipe": recipe, "defects": defects}


def network_state(state: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Move the tensors of a backbone that ran without the adapter to their names within it."""
    from osr_bench.backbones.adapter import Adapter

    if state.keys() == network.state_dict().keys():
        return state
    for path, module in network.named_modules():
        if isinstance(module, Adapter):
            prefix = f"{path}." if path else ""
            state = {
                f"{prefix}model.{name[len(prefix) :]}" if name.startswith(prefix) else name: tensor
                for name, tensor in state.items()
            }
    return state


def fitted_state(method: Method, state: dict[str, Any]) -> None:
    """Complete a state that has no format, and make `method` give that state's answers.

    An export's threshold was set on the score that its method had then, so it keeps that score.
    Methods are recognised by their base classes, so a user's subclass counts too.
    """
    bases = {
        base.__name__
        for base in type(method).__mro__
        if base.__module__.startswith("osr_bench_methods.")
    }
    if bases & {"Ghost", "NnGuide", "PostMax"}:
        state.setdefault("origin", 0.0)
    if "OpenMax" in bases:
        state.setdefault("centres_logits", False)
    if "Shaping" in bases and not state.pop("by_magnitude", False):
        vars(method).update(_sizes=lambda h: h, _with_signs=lambda survivors, h: survivors)
    if bases & {"Aosr", "AosrDeep"} and state.pop("version", None) is None:
        vars(method).update(_decide=_first_aosr_decision)


def _first_aosr_decision(head_logits: Tensor, backbone_logits: Tensor) -> Prediction[Tensor]:
    from osr_bench.method import Prediction

    known, unknown = head_logits[:, :-1], head_logits[:, -1]
    return Prediction(known.argmax(1), unknown - known.logsumexp(1), unknown > known.amax(1))


def earlier_design(recipe: Recipe, design: Design) -> Design | None:
    """Return a design that runs an export's timm model as release 0.1.0 did, if it is one."""
    if not _is_first_timm(recipe.model_dump()):
        return None
    return design.model_copy(update={"origin": held_objects.hold(_first_timm_backbone())})


def _first_timm_backbone() -> type:
    import timm
    import torch
    from torch import nn

    from osr_bench.backbone import Backbone

    class Network(nn.Module):
        mean: Tensor
        std: Tensor

        def __init__(self, name: str, task: Task, images: Mapping[str, Any]) -> None:
            super().__init__()
            channels = task.shape[2]
            self.model: Any = timm.create_model(name, num_classes=task.n_classes, in_chans=channels)
            config, self.size = self.model.pretrained_cfg, images["input_size"]
            if config.get("fixed_input_size"):
                self.size = config["input_size"][1]
            for buffer in ("mean", "std"):  # the export holds their values
                self.register_buffer(buffer, torch.ones(channels, 1, 1))

        def forward(self, x: Tensor) -> dict[str, Tensor]:
            if self.size:
                x = nn.functional.interpolate(x, (self.size, self.size), mode="bilinear")
            features = self.model.forward_features((x - self.mean) / self.std).float()
            return {
                "logits": self.model.forward_head(features),
                "embeddings": self.model.forward_head(features, pre_logits=True),
            }

    class FirstTimm(Backbone):
        channels_last = True

        def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
            if (
                not timm.is_model(name := task.backbone.network.removeprefix("timm:"))
                or ":" in name
            ):
                raise UsageError(f"timm has no model {name!r}.")
            return Network(name, task, config)

        def head(self, module: nn.Module) -> list[str]:
            return [name for name, m in module.named_modules() if isinstance(m, nn.Linear)][-1:]

        def layers(self, module: Any) -> dict[str, int | None]:
            present = dict(module.named_modules())
            stages = getattr(module.model, "feature_info", ())
            names = (f"model.{stage['module']}" for stage in stages)
            return {name: 1 for name in names if name in present}

    return FirstTimm
