"""Questions about the benchmark itself: its data, and the theorem behind it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench import progress, settings
from osr_bench.data.store import DataStore
from osr_bench.errors import Unavailable, UsageError
from osr_bench.report.audit import Finding, findings
from osr_bench.runs import matrix
from osr_bench.runs.plan import Planner
from osr_bench.runs.problems import Problem

if TYPE_CHECKING:
    import pandas as pd


def audited(dataset: str | Path, unknown: str | Sequence[str], *, offline: bool) -> list[Finding]:
    """Warns of what it finds. Extra unknown sets are read if they are here, and never fetched."""
    planner = Planner(matrix.build(datasets=[dataset], unknown=unknown, offline=offline))
    ((request, asked),) = planner.datasets()
    problem = Problem.open(request, planner.store, settings.cache_dir())
    train, test = (problem.checked(part).x for part in (problem.known.train, problem.known.test))
    sets, wanted = {}, asked or problem.dataset.unknown_sets
    for name in (*wanted, *(() if asked else problem.dataset.extra_unknown_sets)):
        problem.store = planner.store if name in wanted else DataStore(offline=True)
        try:
            sets[name] = problem.checked(problem.unknown(name)).x
        except Unavailable as error:
            if name in wanted:
                progress.warn(f"{name} is left out: {error.reason}.")
    found = findings(train, test, sets)
    for warning in filter(None, (one.warning for one in found)):
        progress.warn(warning)
    return found


def audit(
    dataset: str | Path, unknown: str | Sequence[str] = (), *, offline: bool = False
) -> pd.DataFrame:
    """Score each unknown set with detectors that know nothing of classes, and count duplicates."""
    import pandas as pd

    return pd.DataFrame(audited(dataset, unknown, offline=offline))


def theory(out: str | Path = "theory", *, seeds: int = 5, largest: int = 25_600) -> dict[str, Any]:
    """Draw AOSR on two moons, and fit the rate at which its excess risk falls with n."""
    sizes = [100 << step for step in range(12) if 100 << step <= largest]
    if not 2 <= seeds <= 100 or not 400 <= largest <= 204_800:
        raise UsageError("The study takes 2 to 100 seeds, and a largest n from 400 to 204,800.")
    study = entry_points(group="osr_bench.studies")["theory"].load()  # it lives beside AOSR
    return dict(study(Path(out), seeds, sizes))
