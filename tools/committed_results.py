"""Read the committed records, and name the subsets of them that the docs compare."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any

from osr_bench.api.reports import run_groups_in
from osr_bench.evaluation.operating import CALIBRATED
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row
from osr_bench.results.record import Record

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "results"
PAPER_CIFAR10_SETS = "imagenet-crop", "imagenet-resize", "lsun-resize"
PAPER_MNIST_SETS = "omniglot", "mnist-noise", "noise"


def read_json(path: Path) -> Any:
    """Return the content of a JSON file."""
    return json.loads(path.read_text(encoding="utf-8"))


def records_in(folder: str) -> list[Record]:
    """Return the records in a folder of `results`."""
    return ResultsFolder(RESULTS / folder).load().records


@cache
def groups_in(folder: str, dataset: str) -> list[RunGroup]:
    """Return the groups of runs on a data set, from a folder of `results`."""
    return run_groups_in(RESULTS / folder / dataset, dataset, ())


@dataclass(frozen=True)
class Subset:
    """A subset of the committed records gives each method one mean figure.

    Attributes:
        folder: The folder of `results` that holds the records.
        dataset: The data set of the known classes.
        unknown_sets: The sets to average over. The default is all sets that have results.
        seed: The only seed to use. The default is the mean over all seeds.
        frozen_network: A part of a network's name. If it is given, only the runs count in which
            that network was frozen and saw images of its own size.
    """

    folder: str
    dataset: str
    unknown_sets: tuple[str, ...] = ()
    seed: int | None = None
    frozen_network: str = ""

    def means(self, metric: str) -> dict[str, float]:
        """Return each method's mean figure when it accepts 95% of the known samples."""
        means = {}
        for group in groups_in(self.folder, self.dataset):
            column = self._mean_column(group)
            for row in filter(self._includes, group.rows):
                by_seed = row.by_seed(column, metric, CALIBRATED)
                values = [value for seed, value in by_seed.items() if self.seed in (None, seed)]
                if values:
                    means[_label(row)] = mean(values)
        return means

    def _mean_column(self, group: RunGroup) -> Column:
        columns = tuple(group.measured)
        if self.unknown_sets:
            columns = tuple(column for column in columns if column.name in self.unknown_sets)
        return Column("mean", "", None, members=columns)

    def _includes(self, row: Row) -> bool:
        if row.spec.auxiliary:
            return False
        if not self.frozen_network:
            return True
        recipe = row.spec.recipe
        has_own_size = not row.request.data.image_size
        return recipe.frozen and self.frozen_network in recipe.network and has_own_size


def _label(row: Row) -> str:
    """Return the method's name with its changed parameters, and without the backbone's."""
    if not row.request.params:
        return row.spec.method
    changes = ", ".join(f"{name}={value}" for name, value in row.request.params.items())
    return f"{row.spec.method} ({changes})"


FAST_NEAR = Subset("reference", "cifar10", ("cifar100",))
FAST_FAR = Subset("reference", "cifar10", PAPER_CIFAR10_SETS)
MNIST = Subset("reference", "mnist", (*PAPER_MNIST_SETS, "fashion-mnist"))
# The other seeds of `strong` have records of `mls` alone.
STRONG_FAR = Subset("strong", "cifar10", PAPER_CIFAR10_SETS, seed=2)
STRONG_OPENOOD = Subset("strong", "openood-cifar10")
RESNET20_OPENOOD = Subset("openood", "openood-cifar10")
DENSENET_NEAR = Subset("densenet", "cifar10", ("cifar100",))
DENSENET_FAR = Subset("densenet", "cifar10", PAPER_CIFAR10_SETS)
LETTERS = Subset("tables", "letters")
NSL_KDD = Subset("tables", "nsl-kdd", ("test-only",))
CLINC150 = Subset("reference", "clinc150")
BIRDS_RESNET18 = Subset("pretrained", "birds", frozen_network="resnet18")
BIRDS_DINOV2 = Subset("pretrained", "birds", frozen_network="dinov2")
