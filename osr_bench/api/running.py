"""Train and evaluate."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.runs import matrix as matrices
from osr_bench.runs import runner
from osr_bench.runs.matrix import Matrix
from osr_bench.runs.plan import Plan

if TYPE_CHECKING:
    import pandas as pd


def run(
    method: Any = None,
    dataset: Any = None,
    *,
    config: str | Path | None = None,
    record: str | Path | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Run a matrix, and return its rows of `load_results`. Finished runs are not repeated.

    `method` is a name, a `Method` subclass from a file, or a list of those. `settings` are the keys
    of a matrix file, such as `seeds=range(5)` and `set={"aosr.beta": [0.05, 0.1]}`. `record`
    repeats a record's run. If a run fails, `RunFailed` is raised once the others have finished.
    """
    matrix = matrices.build(config, method=method, dataset=dataset, **settings)
    return _finished(runner.prepare([matrix], record=Path(record) if record else None), matrix)


def reproduce(*, config: str | Path | None = None, **settings: Any) -> pd.DataFrame:
    """Run the matrix of Fang et al. (2021). `settings` are those of `run`."""
    parts = matrices.of_the_paper(matrices.build(config, **settings))
    return _finished(runner.prepare(parts), parts[0])


def _finished(plan: Plan, matrix: Matrix) -> pd.DataFrame:
    from osr_bench.report.frames import frame

    runner.raise_if_any(runner.carry_out(plan, matrix))
    return frame(plan.results())
