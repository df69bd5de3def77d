"""Make a backbone of the network that another method trains, for `--backbone method:NAME`."""

from collections.abc import Sequence

from osr_bench.backbones.design import TrainerSpec
from osr_bench.backbones.sources import BackboneSource
from osr_bench.core.options.declarations import Experiment
from osr_bench.core.registry import Plugin
from osr_bench.dataset import Known
from osr_bench.errors import Unserved, UsageError
from osr_bench.method import Method
from osr_bench.planning import designs, grids
from osr_bench.planning.backbone_choice import ChosenBackbone
from osr_bench.recipe import Budget, Computation, Recipe, Steps, fields_of
from osr_bench.results.spec import Request


def check_options(
    experiment: Experiment, trainer: Plugin[Method], methods: Sequence[Plugin[Method]]
) -> None:
    """Refuse the options and the methods that need a backbone of another kind."""
    if (
        experiment.pretrained
        or experiment.checkpoint
        or experiment.frozen
        or experiment.class_order
    ):
        raise UsageError(
            f"{trainer.name} trains this backbone, which therefore takes no --pretrained, "
            "--checkpoint, --frozen or --class-order."
        )
    for plugin in methods:
        if grids.tunes_backbone(plugin.cls) and plugin.name != trainer.name:
            reason = f"{plugin.name} tunes a plain backbone, and not the network of {trainer.name}."
            raise Unserved(plugin.name, reason)


def choose(
    request: Request, source: BackboneSource, trainer: TrainerSpec, known: Known
) -> ChosenBackbone:
    """Return the trainer's network as a backbone.

    The network prepares its own input, so the backbone's recipe copies only how it was trained.
    """
    config = trainer.model_dump(mode="json")
    training = trainer.recipe.model_dump(include=fields_of(Budget, Steps, Computation))
    default = Recipe(**training, network=source.name, code=source.digest(config))
    default = default.changed(probe_first=False)
    recipe = default.changed(**request.recipe)
    design, remarks = designs.describe(source, config, recipe, known, None)
    return ChosenBackbone(default, recipe, None, design, remarks)
