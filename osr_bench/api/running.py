"""Train and evaluate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.core import registry
from osr_bench.core.options.declarations import Execution, Experiment
from osr_bench.core.settings import cache_dir
from osr_bench.errors import UsageError
from osr_bench.executors import dispatch
from osr_bench.planning import matrix, plan
from osr_bench.planning.paper import of_the_paper

if TYPE_CHECKING:
    import pandas as pd


def run(
    method: Any = None,
    dataset: Any = None,
    *,
    config: str | Path | None = None,
    record: str | Path | None = None,
    trust_code: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Run every method on every data set. Runs that are already finished are not repeated.

    Args:
        method: A name, "FILE.py:Class", a `Method` subclass, or a list of those.
        dataset: A name, "FILE.py:Class", the path of your own data, a torch or Hugging Face
            data set, a dict, or a list of those. The dict has arrays, named as in an .npz file,
            or "train" and "test" data sets. It may have "unknown" sets.
        config: A TOML matrix file. The other arguments override it.
        record: The path of a record whose run is to be repeated.
        trust_code: Run the Python files that this record names.
        **settings: Any key of a matrix file, such as `seeds=range(5)`, `preset="smoke"`,
            `results="out"` or `set={"aosr.beta": [0.05, 0.1]}`. `backbone` may also be a trained
            module, or a class or function that makes one.

    Returns:
        These runs' rows of `load_results`.

    Raises:
        UsageError: A name or a setting is wrong. Nothing has been trained.
        RunFailed: A run failed. The others were finished and stored first.
    """
    given = matrix.build(config, method=method, dataset=as_paths(dataset), **settings)
    path = Path(record) if record else None
    return _finished([given.experiment], given.execution, path, trust_code=trust_code)


def reproduce(*, config: str | Path | None = None, **settings: Any) -> pd.DataFrame:
    """Run the experiments of Fang et al. (2021): five methods, on `mnist` and `cifar10`.

    Args:
        config: A TOML matrix file.
        **settings: As for `run`. `method`, `dataset` and `seeds` replace the paper's.

    Returns:
        These runs' rows of `load_results`.
    """
    given = matrix.build(config, **settings)
    return _finished(of_the_paper(given.experiment), given.execution)


def as_paths(dataset: Any) -> Any:
    """With any arrays among the data sets written to the cache."""
    if dataset is None or isinstance(dataset, str | Path | type):
        return dataset
    from osr_bench.data.user import python_objects

    if python_objects.is_dataset(dataset):
        dataset = {"known": dataset}
    if isinstance(dataset, tuple) and len(dataset) == 2 and hasattr(dataset[0], "shape"):
        dataset = dict(zip("xy", dataset, strict=True))
    if isinstance(dataset, list | tuple):
        return [as_paths(one) for one in dataset]
    if hasattr(dataset, "shape"):
        raise UsageError('Give arrays with their labels, as in dataset={"x": x, "y": y}.')
    return python_objects.stored(dataset, cache_dir()) if isinstance(dataset, Mapping) else dataset


def _finished(
    experiments: Sequence[Experiment],
    execution: Execution,
    record: Path | None = None,
    *,
    trust_code: bool = False,
) -> pd.DataFrame:
    from osr_bench.report.tables.frames import frame

    registry.refuse_while_loading()
    execution = dispatch.suited(execution, experiments)
    dispatch.check(execution)
    planned = plan.make(experiments, execution, record=record, trust_code=trust_code)
    dispatch.raise_if_any(dispatch.carry_out(planned, execution))
    return frame(planned.results())
