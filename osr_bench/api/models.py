"""Fitted models outside the benchmark."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from osr_bench.runs import model_files
from osr_bench.settings import DEFAULT_RESULTS

if TYPE_CHECKING:
    from osr_bench.runs.model import Model


def load_model(
    run: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    device: str = "auto",
    trust_code: bool = False,
) -> Model:
    """`run` is an exported folder, a record's path, the start of its key or DATASET/METHOD/SEED.

    The export of a method in a loose file holds that file, which runs only with `trust_code`.
    """
    files = model_files.locate(run, Path(results), trust_code=trust_code)
    from osr_bench.runs.model import Model

    return Model(files, device)


def export_model(run: str | Path, out: str | Path, results: str | Path = DEFAULT_RESULTS) -> Path:
    """Copy a run's fitted model to a folder that needs neither the cache nor the data."""
    model_files.export(model_files.locate(run, Path(results)), Path(out))
    return Path(out)
