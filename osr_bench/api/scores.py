"""Measure scores that were made elsewhere."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.data.user.readers import openood_scores
from osr_bench.data.user.readers import scores as score_reader
from osr_bench.errors import UsageError
from osr_bench.pipeline import given_scores
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.runs import Results

if TYPE_CHECKING:
    import pandas as pd


def evaluate(
    labels: Any,
    predictions: Any = None,
    scores: Any = None,
    *,
    reject: Any = None,
    split: Any = None,
    unknown_set: Any = None,
    method: str = "mine",
    dataset: str | None = None,
    seed: int = 0,
    higher_is_known: bool = False,
    results: str | Path = DEFAULT_RESULTS,
    force: bool = False,
) -> pd.DataFrame:
    """Measure your own predictions with our metrics, and store them as a record.

    Args:
        labels: Each sample's true class, or "unknown" or -1. Or else all the columns at once: a
            data frame, a dict, or the path of a CSV or .npz file. Or else OpenOOD's scores: their
            folder, or its evaluator's `scores`.
        predictions: Each sample's best known class.
        scores: Higher is more unknown.
        reject: True where your own rule rejects. It is the native decision.
        split: "train", "validation" or "test". The calibrated decision needs validation samples.
        unknown_set: For each unknown sample, the name of its column in the table.
        method: The name of the table's row.
        dataset: The name of the table. Without a name, the table is called "own".
        seed: Records of named data that differ in their seed alone are pooled.
        higher_is_known: Whether the scores are confidences, and must be negated.
        results: The folder of records.
        force: Replace a record of other scores under the same names and seed.

    Returns:
        This record's rows of `load_results`.
    """
    from osr_bench.report.tables.frames import frame

    arguments = {
        "prediction": predictions,
        "score": scores,
        "reject": reject,
        "split": split,
        "unknown_set": unknown_set,
    }
    columns = {name: values for name, values in arguments.items() if values is not None}
    stored = measure_and_store(
        labels,
        columns,
        method=method,
        dataset=dataset,
        seed=seed,
        higher_is_known=higher_is_known,
        results=results,
        force=force,
    )
    return frame(stored)


def measure_and_store(
    labels: Any,
    columns: dict[str, Any],
    *,
    method: str,
    dataset: str | None,
    seed: int,
    higher_is_known: bool,
    results: str | Path,
    force: bool,
) -> Results:
    """Do the work of `evaluate` without pandas, and return the run as it was stored.

    `columns` holds the columns that were given beside the labels, by their names.
    """
    method = method.strip()
    if dataset:
        dataset = dataset.strip()
    if not method or dataset == "" or seed < 0:
        raise UsageError("The method and the data set need names, and a seed is 0 or more.")
    if columns:
        scored = score_reader.read_columns({"label": labels} | columns, "The call")
    elif openood_scores.is_evaluators_dict(labels):
        scored, higher_is_known = openood_scores.read_evaluators_dict(labels), False
    elif isinstance(labels, str | Path) and Path(labels).expanduser().is_dir():
        scored, higher_is_known = openood_scores.read_folder(Path(labels).expanduser()), False
    elif isinstance(labels, str | Path):
        scored = score_reader.read(Path(labels).expanduser())
    elif hasattr(labels, "items") and getattr(labels, "ndim", 2) == 2:  # a dict or a data frame
        scored = score_reader.read_columns(labels, "The table")
    else:
        raise UsageError("Give the labels, the predictions and the scores, or a table of them.")
    record, saved = given_scores.new_record(
        scored, method, dataset, seed, higher_is_known=higher_is_known
    )
    folder = Path(results).expanduser()
    given_scores.store(record, saved, folder, force=force)
    return ResultsFolder(folder).load_keys([record.key])
