"""Choose the encoder that turns a data set's texts into vectors.

For a post-hoc method, that encoder with a linear probe is the shared backbone. A method with its
own network trains that network on the frozen encoder's embeddings.
"""

from dataclasses import dataclass
from functools import lru_cache

from osr_bench.backbones import sources
from osr_bench.backbones.design import Anatomy, Design
from osr_bench.backbones.sources import BackboneSource
from osr_bench.backbones.text_model import DEFAULT_ENCODER, TextModel
from osr_bench.core.files import digest_of
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.errors import UsageError
from osr_bench.planning import backbone_checks
from osr_bench.planning.backbone_choice import ChosenBackbone
from osr_bench.planning.job import PublishedEncoder
from osr_bench.planning.starting_weights import start_digest
from osr_bench.recipe import Recipe
from osr_bench.results.spec import Request
from osr_bench.training import presets


@dataclass(frozen=True)
class ChosenEncoder:
    """A text encoder, as planning has settled it."""

    options: dict[str, object]  # the fields of a request that ask for this encoder
    backbone: ChosenBackbone  # the encoder with its probe
    published: PublishedEncoder


def _with_defaults(request: Request, *, own_network: bool) -> Request:
    """Return a request in which the encoder is pretrained, and is frozen unless it is tuned."""
    is_tuned = (request.pretrained or request.recipe.get("epochs")) and not request.frozen
    return request.model_copy(update={"pretrained": True, "frozen": own_network or not is_tuned})


def choose(
    request: Request,
    source: BackboneSource | None,
    preset_recipe: Recipe,
    data: OpenedDataset,
    *,
    own_network: bool,
) -> ChosenEncoder:
    """Return the encoder that a request asks for. A `source` of None means the default."""
    source = source or _default_source(data.store)
    if not source.takes_texts or request.checkpoint or request.class_order:
        raise UsageError(
            f"{data.name} holds texts, which need a text encoder as `--backbone hf:NAME` or "
            "`hf:./FOLDER`, and take no --checkpoint or --class-order."
        )
    request = _with_defaults(request, own_network=own_network)
    model, folder = TextModel.model_validate(source.config), source.published.path
    assert folder is not None
    default = presets.with_network(preset_recipe, source.name).changed(
        version=source.backbone.version,
        code=source.digest(source.config),
        pretrained=True,
        weights=start_digest(folder),
    )
    if request.frozen:
        # No setting of the training matters, so none may differ between draws of the classes.
        identity = default.model_dump(include={"network", "version", "code", "weights"})
        default = Recipe(**identity, pretrained=True, frozen=True, epochs=0)
    else:
        default = presets.fine_tuning(default, request.preset, data.known)
    recipe = default if own_network else default.changed(**request.recipe)
    backbone_checks.check_recipe(recipe, default, source, data, head_is_trained=False)
    if not recipe.probed or recipe.head:
        raise UsageError("A text encoder always gets a linear probe as its head.")

    anatomy = Anatomy(outputs=model.width, width=model.width)
    design = Design(origin=source.origin, config=source.config, anatomy=anatomy)
    remark = (
        f"Encoder {recipe.network}, {'frozen' if recipe.frozen else 'fine-tuned'}: embeddings of "
        f"{model.width}, by {model.pooling} pooling of up to {model.max_tokens:,} tokens."
    )
    return ChosenEncoder(
        {"backbone": source.origin, "pretrained": True, "frozen": request.frozen},
        ChosenBackbone(default, recipe, folder, design, (remark,)),
        PublishedEncoder(
            key=digest_of(["text encoder", recipe.code, recipe.weights]), model=model, folder=folder
        ),
    )


@lru_cache(1)
def _default_source(store: DataStore) -> BackboneSource:
    """Find the default encoder once for each plan, as each plan has a store of its own."""
    return sources.find(DEFAULT_ENCODER, offline=store.offline)
