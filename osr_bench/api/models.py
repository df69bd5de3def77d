"""Load and export fitted models, for use outside the benchmark."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.core.user_code import held_objects
from osr_bench.evaluation.operating import Rate
from osr_bench.models import exports

if TYPE_CHECKING:
    from osr_bench.models.model import Model


def load_model(
    run: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    device: str = "auto",
    trust_code: bool = False,
    method: type | None = None,
    backbone: Any = None,
) -> Model:
    """Load a fitted model, to label new samples with its `predict`.

    Args:
        run: An exported folder. Or else, while the cache holds its model, a run:
            DATASET/METHOD/SEED, a record's path, or the start of its key.
        results: The folder of records.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        trust_code: Allow an export to run the files of code that it holds.
        method: The method's class, if the run was given it in another Python process.
        backbone: The backbone's object, if the run was given it in another Python process. Its
            weights are replaced by the model's.

    Returns:
        The model.
    """
    files = exports.locate(run, Path(results), trust_code=trust_code)
    if method is not None:
        files = replace(files, method=held_objects.hold(method))
    if backbone is not None:
        files = files.with_backbone(held_objects.hold(backbone))
    from osr_bench.models.model import Model

    return Model(files, device)


def export_model(
    run: str | Path,
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    decision: str | None = None,
    accept: Rate = None,
) -> Path:
    """Copy a run's fitted model to a folder that needs neither the cache nor the data.

    Args:
        run: DATASET/METHOD/SEED, a record's path, or the start of its key.
        out: A new or empty folder.
        results: The folder of records.
        decision: The rule that the model uses unless told otherwise: "native", "calibrated" or
            "conformal". The default is native, or calibrated if `accept` is given.
        accept: The share of known samples that its threshold accepts. The default is 0.95.

    Returns:
        The folder `out`.
    """
    files = exports.locate(run, Path(results))
    exports.write(
        files.with_operating_point(files.card.operating_point(decision, accept)), Path(out)
    )
    return Path(out)
