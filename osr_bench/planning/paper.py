"""Define the experiments of Fang et al. (2021), which `reproduce` runs."""

from osr_bench.core import progress
from osr_bench.core.options.declarations import Experiment
from osr_bench.errors import choose

PAPER_METHODS = ("softmax", "openmax", "aosr", "crosr", "cgdl")
PAPER_SEEDS = {"mnist": (0, 1, 2, 3, 4), "cifar10": (0, 1, 2)}
# The paper sets AOSR's β for each data set. `select` chose ours on held-out known classes, as
# `results/remake.sh beta` does again.
AOSR_BETA = {"mnist": 0.05, "cifar10": 0.1}


def paper_experiments(requested: Experiment) -> list[Experiment]:
    """Return the paper's experiment on each data set. The user's `requested` settings prevail."""
    names = [choose("data set of the paper", name, PAPER_SEEDS) for name in requested.datasets]
    return [_experiment_on(name, requested) for name in names or PAPER_SEEDS]


def _experiment_on(dataset: str, requested: Experiment) -> Experiment:
    methods = requested.methods or PAPER_METHODS
    update: dict[str, object] = {"methods": methods, "datasets": (dataset,)}
    if "seeds" not in requested.model_fields_set:
        update["seeds"] = PAPER_SEEDS[dataset]
    runs_aosr = "aosr" in map(str.casefold, methods)
    if runs_aosr and "aosr.beta" not in map(str.casefold, requested.set):
        beta = AOSR_BETA[dataset]
        update["set"] = requested.set | {"aosr.beta": beta}
        progress.say(
            f"On {dataset}, aosr runs with beta={beta}, which held-out classes of {dataset} chose."
        )
    return requested.model_copy(update=update)
