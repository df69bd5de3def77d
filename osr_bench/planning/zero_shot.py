"""Check the options of `--zero-shot`, and give the backbone's recipe its prompts."""

from collections.abc import Sequence

from osr_bench.backbones import prompts
from osr_bench.backbones.hugging_face import HuggingFace
from osr_bench.backbones.sources import BackboneSource
from osr_bench.core.options.declarations import Experiment
from osr_bench.core.registry import Plugin
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import Unserved, UsageError
from osr_bench.method import Method, NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.results.spec import Request

_EXAMPLE = "`--backbone hf:google/siglip-base-patch16-224`"


def check_options(
    experiment: Experiment, source: BackboneSource | None, methods: Sequence[Plugin[Method]]
) -> None:
    """Refuse options and methods that contradict --zero-shot, and options that need it."""
    if not experiment.zero_shot:
        if experiment.prompts or experiment.class_names:
            raise UsageError("--prompt and --class-names need --zero-shot.")
        return
    if not (source and isinstance(source.backbone, HuggingFace) and source.backbone.is_dual):
        raise UsageError(f"--zero-shot needs a CLIP or SigLIP model, as in {_EXAMPLE}.")
    if experiment.frozen or experiment.checkpoint or experiment.class_order:
        raise UsageError(
            "--zero-shot uses a model as it was published, so it takes no --frozen, --checkpoint "
            "or --class-order. Give a model of your own as `--backbone hf:./FOLDER`."
        )
    for plugin in methods:
        if issubclass(plugin.cls, NetworkMethod):
            raise Unserved(
                plugin.name, f"{plugin.name} trains a network, and --zero-shot does not."
            )


def check_method(name: str, method: Method) -> None:
    if type(method).fit is not Method.fit and method.reads_training_samples:
        reason = (
            f"{name} learns from training samples, which --frozen uses and --zero-shot does not."
        )
        raise Unserved(name, reason)


def with_prompts(recipe: Recipe, request: Request, data: OpenedDataset) -> Recipe:
    """Return a recipe that has the request's prompts, and no setting of any training."""
    recipe = Recipe(
        network=recipe.network,
        pretrained=True,
        epochs=0,
        prompts=request.prompts or (prompts.DEFAULT,),
        class_names=request.class_names,
    )
    if request.class_names and not prompts.as_pairs(request.class_names):
        _check_count(request.class_names, data)
    prompts.texts_by_class(recipe, data.known.classes)  # This refuses what cannot work.
    return recipe


def _check_count(names: Sequence[str], data: OpenedDataset) -> None:
    """Refuse more names in order than there are classes, as a title would shift every name."""
    if data.holdout_of or data.dataset.splits > 1:
        return  # These data sets do not say how many classes they leave out.
    own_data = data.user_data
    count = len(own_data.all_classes if own_data else data.dataset.known(data.store).classes)
    if len(names) > count:
        raise UsageError(
            f"--class-names has {len(names)} names, starting with {names[0]!r}, and {data.name} "
            f"has {count} classes. Remove any title or header, or write CLASS=NAME."
        )
