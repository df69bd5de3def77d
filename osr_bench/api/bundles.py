"""Write a bundle for a paper's readers, and repeat a bundle's runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.api.reports import Names, split_names
from osr_bench.authoring.bundles import agreement, repetition, writing
from osr_bench.authoring.bundles.agreement import ComparedFigure
from osr_bench.core import progress, registry
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import OsrBenchError, UsageError, choose, exits_refused
from osr_bench.evaluation.definitions import METRICS
from osr_bench.executors import dispatch
from osr_bench.planning import matrix

if TYPE_CHECKING:
    import pandas as pd

# A repeat has its own folder of results, and waits for its runs.
NOT_FOR_REPEAT = "results", "detach", "force"


def bundle(
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    include: str | Path | Sequence[str | Path] = (),
    allow: str | Sequence[str] = (),
    trust_code: bool = False,
) -> Path:
    """Write a folder with the records, the matrix and your code, from which `repeat` runs again.

    The folder holds no absolute path, user name or host name.

    Args:
        out: A new or empty folder.
        results: The folder of records. All its finished runs are bundled.
        include: Data, weights or files beside the code that are to be copied too.
        allow: Paths or names that may stand in the bundle, although they look private.
        trust_code: Load the Python files of records that your cache does not know.

    Returns:
        The bundle's folder.

    Raises:
        UsageError: The code or an input has changed since the runs, or a file holds a private
            text. Nothing has been written.
    """
    registry.refuse_while_loading()
    included = [include] if isinstance(include, str | Path) else include
    folder = Path(out).expanduser()
    with exits_refused():
        writing.write(
            Path(results).expanduser(),
            folder,
            [Path(path).expanduser() for path in included],
            [allow] if isinstance(allow, str) else allow,
            trust_code,
        )
    return folder


def repeat(
    bundle: str | Path,
    *,
    out: str | Path | None = None,
    trust_code: bool = False,
    metric: Names = (),
    tolerance: float | None = None,
    anyway: bool = False,
    config: str | Path | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Train and evaluate a bundle's runs again, and compare the figures with the stored ones.

    Args:
        bundle: A folder that `bundle` wrote.
        out: The folder of the new records. The default lies beside the bundle.
        trust_code: Run the bundle's Python files.
        metric: The metrics to compare. The default is the table's own, with AUROC and accuracy.
        tolerance: The largest difference that counts as agreement, in place of the usual rule.
        anyway: Go on although an input or the code is not what made the records.
        config: A TOML file that says where to run, as on Slurm.
        **settings: Where and how to run, as for `run`, such as `device="cuda"` or `jobs=4`.

    Returns:
        A row for each figure, with its stored value, its repeated value and its tolerance.

    Raises:
        UsageError: An input is missing or differs. Nothing has been trained.
        OsrBenchError: A run failed, or a figure disagrees.
    """
    import pandas as pd

    figures, failed = repeated_figures(
        Path(bundle),
        Path(out) if out else None,
        matrix.build(config, **settings),
        metric,
        tolerance,
        trust_code=trust_code,
        anyway=anyway,
    )
    raise_unless_all_agree(figures, failed)
    return pd.DataFrame(figures)


def repeated_figures(
    bundle: Path,
    out: Path | None,
    settings: matrix.Matrix,
    metric: Names,
    tolerance: float | None,
    *,
    trust_code: bool,
    anyway: bool,
    dry_run: bool = False,
) -> tuple[list[ComparedFigure], list[str]]:
    """Repeat a bundle, and return the compared figures and the labels of the runs that failed."""
    registry.refuse_while_loading()
    execution = settings.execution
    fixed = settings.experiment.model_fields_set | execution.model_fields_set & {*NOT_FOR_REPEAT}
    if fixed:
        raise UsageError(f"A bundle fixes its runs, so {', '.join(sorted(fixed))} cannot be given.")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UsageError("--tolerance is a difference of figures, such as 0.01.")
    metrics = [choose("metric", name, METRICS) for name in split_names(metric)]
    done = repetition.repeat(
        bundle, out, execution, trust_code=trust_code, anyway=anyway, dry_run=dry_run
    )
    if dry_run:
        return [], []
    progress.say(f"The new records are in {done.out}.")
    return agreement.compare(done.stored, done.repeated, metrics, tolerance), done.failed


def raise_unless_all_agree(figures: Sequence[ComparedFigure], failed: Sequence[str]) -> None:
    dispatch.raise_if_failed(failed)
    if not figures:
        raise OsrBenchError("The bundle's records have no figure to compare.")
    if apart := [figure for figure in figures if not figure.agrees]:
        first = apart[0]
        repeated = "missing" if first.repeated is None else f"{first.repeated:.4f}"
        raise OsrBenchError(
            f"{len(apart):,} of {len(figures):,} figures disagree. The first is {first.metric} of "
            f"{first.method} on {first.set} ({first.table}), which was "
            f"{first.stored:.4f} and is now {repeated}."
        )
