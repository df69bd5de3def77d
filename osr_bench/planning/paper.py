"""The experiments of Fang et al. (2021), which `reproduce` runs."""

from osr_bench.core.options.declarations import Experiment
from osr_bench.errors import choose

PAPER_METHODS = ("softmax", "openmax", "aosr", "crosr", "cgdl")
PAPER_SEEDS = {"mnist": (0, 1, 2, 3, 4), "cifar10": (0, 1, 2)}


def of_the_paper(given: Experiment) -> list[Experiment]:
    """Those of Fang et al. (2021), as far as `given` does not say otherwise."""
    names = [choose("data set of the paper", name, PAPER_SEEDS) for name in given.datasets]
    return [
        given.model_copy(
            update={"methods": given.methods or PAPER_METHODS, "datasets": (name,)}
            | ({} if "seeds" in given.model_fields_set else {"seeds": PAPER_SEEDS[name]})
        )
        for name in names or PAPER_SEEDS
    ]
