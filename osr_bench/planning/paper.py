"""Define the experiments of Fang et al. (2021), which `reproduce` runs."""

from osr_bench.core.options.declarations import Experiment
from osr_bench.errors import choose

PAPER_METHODS = ("softmax", "openmax", "aosr", "crosr", "cgdl")
PAPER_SEEDS = {"mnist": (0, 1, 2, 3, 4), "cifar10": (0, 1, 2)}


def paper_experiments(requested: Experiment) -> list[Experiment]:
    """Return the paper's experiment on each data set. The user's `requested` settings prevail."""
    names = [choose("data set of the paper", name, PAPER_SEEDS) for name in requested.datasets]
    experiments = []
    for name in names or PAPER_SEEDS:
        update: dict[str, object] = {
            "methods": requested.methods or PAPER_METHODS,
            "datasets": (name,),
        }
        if "seeds" not in requested.model_fields_set:
            update["seeds"] = PAPER_SEEDS[name]
        experiments.append(requested.model_copy(update=update))
    return experiments
