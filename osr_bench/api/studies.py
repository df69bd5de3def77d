"""Study the benchmark itself: its data, and the theorem behind AOSR."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.core import progress
from osr_bench.data.audit import Finding, findings
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.errors import Unavailable, UsageError
from osr_bench.evaluation.ranking import auroc
from osr_bench.planning import datasets, matrix

if TYPE_CHECKING:
    import pandas as pd


def audit_findings(
    dataset: str | Path, unknown: str | Sequence[str], *, offline: bool
) -> list[Finding]:
    """Audit a data set, warn of what gives its unknowns away, and return all findings.

    Unless `unknown` names the sets, the extra unknown sets are audited too if they are on this
    machine. They are never fetched.
    """
    store = DataStore(offline=offline)
    experiment = matrix.build(datasets=[dataset], unknown=unknown).experiment
    ((request, requested_sets),) = datasets.requests(experiment, store, backbone="any")
    data = OpenedDataset.open(request.model_copy(update={"allow_duplicates": True}), store)
    train, test = data.rows(data.known.train), data.rows(data.known.test)
    wanted_sets = data.sets_to_test(requested_sets)
    extra_sets = () if unknown else data.dataset.extra_unknown_sets
    samples_by_set = {}
    for name in (*wanted_sets, *extra_sets):
        data.store = store if name in wanted_sets else DataStore(offline=True)
        try:
            samples_by_set[name] = data.rows(data.unknown(name))
        except Unavailable as error:
            if name in wanted_sets:
                progress.warn(f"{name} is left out: {error.reason}.")
    all_findings = findings(train, test, samples_by_set, auroc)
    for finding in all_findings:
        if finding.warning:
            progress.warn(finding.warning)
    return all_findings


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

    return pd.DataFrame(audit_findings(dataset, unknown, offline=offline))


def theory(out: str | Path = "theory", *, seeds: int = 5, largest: int = 25_600) -> dict[str, Any]:
    """Draw AOSR on two moons, and fit the rate at which its excess risk falls with n.

    Args:
        out: The folder for the figures and the numbers.
        seeds: Repeats of each sample size.
        largest: Sample sizes double from 100 up to this.

    Returns:
        The numbers, as they are written to `theory.json`.
    """
    sizes = [100 * 2**step for step in range(12) if 100 * 2**step <= largest]
    if not 2 <= seeds <= 100 or not 400 <= largest <= 204_800:
        raise UsageError("The study takes 2 to 100 seeds, and a largest n from 400 to 204,800.")
    study = entry_points(group="osr_bench.studies")["theory"].load()  # it lives beside AOSR
    return dict(study(Path(out), seeds, sizes))
