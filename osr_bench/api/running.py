"""Train and evaluate methods, as `run` and `reproduce` do."""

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
from osr_bench.planning.paper import paper_experiments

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
        dataset: A name, "FILE.py:Class", the path of your own data, a data frame, a torch or
            Hugging Face data set, a dict, or a list of those. The dict has arrays or lists of
            texts, named as in an .npz file, or "train" and "test" data sets. It may have
            "unknown" sets.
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
    dataset = with_objects_stored(dataset)
    run_matrix = matrix.build(config, method=method, dataset=dataset, **settings)
    path = Path(record) if record else None
    return _carry_out([run_matrix.experiment], run_matrix.execution, path, trust_code=trust_code)


def reproduce(*, config: str | Path | None = None, **settings: Any) -> pd.DataFrame:
    """Run the experiments of Fang et al. (2021): five methods, on `mnist` and `cifar10`.

    Args:
        config: A TOML matrix file.
        **settings: As for `run`. `method`, `dataset` and `seeds` replace the paper's.

    Returns:
        These runs' rows of `load_results`.
    """
    run_matrix = matrix.build(config, **settings)
    return _carry_out(paper_experiments(run_matrix.experiment), run_matrix.execution)


def with_objects_stored(dataset: Any) -> Any:
    """Write the data sets that are Python objects to the cache, and put paths in their place."""
    if dataset is None or isinstance(dataset, str | Path | type):
        return dataset
    from osr_bench.data.user import python_objects

    if python_objects.is_dataset(dataset):
        dataset = {"known": dataset}
    is_pair = isinstance(dataset, tuple) and len(dataset) == 2
    if is_pair and (hasattr(dataset[0], "shape") or python_objects.holds_texts(dataset[0])):
        dataset = dict(zip("xy", dataset, strict=True))
    if isinstance(dataset, list | tuple):
        return [with_objects_stored(item) for item in dataset]
    if hasattr(dataset, "shape"):
        raise UsageError('Give arrays with their labels, as in dataset={"x": x, "y": y}.')
    if isinstance(dataset, Mapping):
        return python_objects.store(dataset, cache_dir())
    return dataset


def _carry_out(
    experiments: Sequence[Experiment],
    execution: Execution,
    record: Path | None = None,
    *,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Finish the experiments' runs, and return their rows of `load_results`."""
    from osr_bench.report.tables.frames import frame

    registry.refuse_while_loading()
    execution = dispatch.inline_if_needed(execution, experiments)
    dispatch.check(execution)
    planned = plan.make(experiments, execution, record=record, trust_code=trust_code)
    dispatch.raise_if_failed(dispatch.carry_out(planned, execution))
    return frame(planned.results())
