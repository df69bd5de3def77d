"""One figure for each method from a named part of the committed records."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean

from osr_bench.api.reports import run_groups_in
from osr_bench.core import registry
from osr_bench.evaluation.operating import CALIBRATED, OperatingPoint
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

RESULTS = Path(__file__).parent.parent / "results"
PAPER_SETS = "imagenet-crop", "imagenet-resize", "lsun-resize"
# The earlier versions of these methods give other figures, so the tables leave their records out.
CORRECTED = "aosr", "aosr-deep", "arpl", "arpl-cs"
CORRECTED_ON_BIRDS = *CORRECTED, "openmax", "ash", "scale"


@cache
def sheets_of(folder: str, dataset: str) -> list[RunGroup]:
    inner = RESULTS / folder / dataset.replace("~", "-")
    return run_groups_in(inner if inner.is_dir() else inner.parent, dataset, ())


def name_of(row: Row) -> str:
    """The method and its changed parameters, without the backbone's."""
    changed = ", ".join(f"{name}={value}" for name, value in row.request.params.items())
    return row.spec.method + f" ({changed})" * bool(changed)


@dataclass(frozen=True)
class Trial:
    """The mean over some unknown sets, or all, and over the seeds unless one is named."""

    folders: str
    dataset: str
    sets: tuple[str, ...] = ()
    seed: int | None = None
    frozen: str = ""  # only this network, frozen at its own image size
    corrected: tuple[str, ...] = CORRECTED

    def figures(self, metric: str, point: OperatingPoint = CALIBRATED) -> dict[str, float]:
        found = {}
        for sheet in (s for name in self.folders.split(",") for s in sheets_of(name, self.dataset)):
            members = tuple(c for c in sheet.measured if c.name in self.sets or not self.sets)
            for row in filter(self._holds, sheet.rows):
                seeds = row.by_seed(Column("mean", "", None, members=members), metric, point)
                if values := [v for seed, v in seeds.items() if self.seed in (None, seed)]:
                    found[name_of(row)] = mean(values)
        return found

    def _holds(self, row: Row) -> bool:
        method, recipe = row.spec.method, row.spec.recipe
        if (
            method in self.corrected
            and row.spec.version < registry.methods.load(method).cls.version
        ):
            return False
        as_named = recipe.frozen and self.frozen in recipe.network
        usual = as_named and not row.request.data.image_size
        return not row.spec.auxiliary and (usual or not self.frozen)


FAST_NEAR = Trial("reference", "cifar10", ("cifar100",))
FAST_FAR = Trial("reference", "cifar10", PAPER_SETS)
MNIST = Trial("reference", "mnist", ("omniglot", "mnist-noise", "noise", "fashion-mnist"))
# The other seeds of `strong` have a few methods only.
STRONG_NEAR = Trial("strong", "cifar10", ("cifar100",), seed=2)
STRONG_FAR = Trial("strong", "cifar10", PAPER_SETS, seed=2)
STRONG_OPENOOD = Trial("strong", "openood-cifar10")
RESNET20 = Trial("openood", "openood-cifar10")
BIRDS_RESNET = Trial("pretrained", "birds", frozen="resnet18", corrected=CORRECTED_ON_BIRDS)
BIRDS_DINO = Trial("pretrained", "birds", frozen="dinov2", corrected=CORRECTED_ON_BIRDS)
