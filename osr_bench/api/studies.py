"""Questions about the benchmark itself: its data, and the theorem behind it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.core import progress
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.errors import Unavailable, UsageError
from osr_bench.planning import datasets, matrix
from osr_bench.report.tables.audit import Finding, findings

if TYPE_CHECKING:
    import pandas as pd


def audited(dataset: str | Path, unknown: str | Sequence[str], *, offline: bool) -> list[Finding]:
    """Warns of what it finds. Extra unknown sets are read if they are here, and never fetched."""
    store = DataStore(offline=offline)
    ((request, asked),) = datasets.requests(
        matrix.build(datasets=[dataset], unknown=unknown).experiment, store, backbone="any"
    )
    data = OpenedDataset.open(request.model_copy(update={"allow_duplicates": True}), store)
    train, test = (data.rows(part) for part in (data.known.train, data.known.test))
    sets, wanted = {}, data.asked(asked)
    for name in (*wanted, *(() if unknown else data.dataset.extra_unknown_sets)):
        data.store = store if name in wanted else DataStore(offline=True)
        try:
            sets[name] = data.rows(data.unknown(name))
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
    """Score each unknown set with detectors that know nothing of classes, and count duplicates.

    Args:
        dataset: A name, or the path of your own data.
        unknown: Unknown sets, classes to hold out, or paths, as for `run`.
        offline: Download nothing.

    Returns:
        A row for each set and check, with a `warning` where the set gives itself away.
    """
    import pandas as pd

    return pd.DataFrame(audited(dataset, unknown, offline=offline))


def theory(out: str | Path = "theory", *, seeds: int = 5, largest: int = 25_600) -> dict[str, Any]:
    """Draw AOSR on two moons, and fit the rate at which its excess risk falls with n.

    Args:
        out: The folder for the figures and the numbers.
        seeds: Repeats of each sample size.
        largest: Sample sizes double from 100 up to this.

    Returns:
        The numbers, as they are written to `theory.json`.
    """
    sizes = [100 << step for step in range(12) if 100 << step <= largest]
    if not 2 <= seeds <= 100 or not 400 <= largest <= 204_800:
        raise UsageError("The study takes 2 to 100 seeds, and a largest n from 400 to 204,800.")
    study = entry_points(group="osr_bench.studies")["theory"].load()  # it lives beside AOSR
    return dict(study(Path(out), seeds, sizes))
