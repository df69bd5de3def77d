"""Run the study of `osr-bench theory`: AOSR on two moons, and the rate of its excess risk."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core import progress, registry
from osr_bench.core.files import publish, publishing
from osr_bench_methods.aosr_theory import bound, plots

FIXED_COST = 25_000  # The progress bar counts a fit's fixed cost as this many samples.


def study(out: Path, seeds: int, sizes: list[int]) -> dict[str, Any]:
    """Write two figures and `theory.json` into `out`, and return that file's content."""
    excess = {name: np.empty((len(sizes), seeds)) for name in plots.ESTIMATOR_NAMES}
    no_store: Any = None  # The moons are generated, so they need no data folder.
    moons = registry.datasets.load("moons").cls().known(no_store).train.load()
    assert moons.y is not None
    total_cost = len(excess) * seeds * sum(size + FIXED_COST for size in sizes)
    with (
        warnings.catch_warnings(action="ignore"),
        progress.track("fitting AOSR", total_cost) as advance,
    ):
        for name, values in excess.items():
            for row, seed in np.ndindex(values.shape):
                values[row, seed] = bound.excess_risk(sizes[row], seed, name)
                advance(sizes[row] + FIXED_COST)
        figures = {"moons": plots.regions(moons.x, moons.y), "risk": plots.rates(sizes, excess)}
    for name, figure in figures.items():
        with publishing(out / f"{name}.png") as partial:
            figure.savefig(partial, format="png", dpi=110)
    report = {
        "alpha": bound.ALPHA,
        "best_risk": bound.risk(bound.best_labels),
        "sizes": sizes,
        "estimators": {
            name: vars(bound.rate(sizes, values)) | {"excess": values.round(6).tolist()}
            for name, values in excess.items()
        },
    }
    publish(out / "theory.json", json.dumps(report) + "\n")
    return report
