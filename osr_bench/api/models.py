"""Load, export, calibrate and monitor fitted models, for use outside the benchmark."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.core.user_code import held_objects
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import Rate, parse_rate
from osr_bench.models import calibration, exports, monitoring
from osr_bench.models.graphs import formats
from osr_bench.models.graphs.graph_model import GraphModel

if TYPE_CHECKING:
    from osr_bench.models.labelling import Model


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
        run: An export: a folder, an .onnx file or a .pt2 file. Or else, while the cache holds its
            model, a run: DATASET/METHOD/SEED, a record's path, or the start of its key.
        results: The folder of records.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N". An .onnx or .pt2 file runs on the CPU.
        trust_code: Allow an export to run the code that it holds. A .pt2 file always needs this.
        method: The method's class, if the run was given it in another Python process.
        backbone: The backbone's object, if the run was given it in another Python process. Its
            weights are replaced by the model's.

    Returns:
        The model.
    """
    if _is_graph(run):
        return _graph_model(run, device, trust_code)
    files = exports.locate(run, Path(results), trust_code=trust_code)
    if method is not None:
        files = replace(files, method=held_objects.hold(method))
    if backbone is not None:
        files = files.with_backbone(held_objects.hold(backbone))
    from osr_bench.models.method_model import MethodModel

    return MethodModel(files, device)


def export_model(
    run: str | Path,
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    decision: str | None = None,
    accept: Rate = None,
    confidence: Rate = None,
    trust_code: bool = False,
) -> Path:
    """Write a run's fitted model in a form that needs neither the cache nor the data.

    Args:
        run: DATASET/METHOD/SEED, a record's path, the start of its key, or an exported folder.
        out: A new .onnx or .pt2 file, or a new or empty folder.
        results: The folder of records.
        decision: The rule that the model uses unless told otherwise: "native", "calibrated" or
            "conformal". The default is native, or calibrated with `accept` or `confidence`.
        accept: The share of known samples that its threshold accepts. The default is 0.95.
        confidence: The probability with which the threshold must accept that share.
        trust_code: Allow an exported folder to run the code that it holds.

    Returns:
        The path `out`.
    """
    if _is_graph(run):
        raise UsageError(f"{run} is a graph already. Export its run, or `calibrate` it.")
    files = exports.locate(run, Path(results), trust_code=trust_code)
    point = files.card.operating_point(decision, accept, confidence)
    exports.write(files.with_card(files.card.at(point)), Path(out))
    return Path(out)


def calibrate(
    model: str | Path,
    samples: Any,
    out: str | Path,
    results: str | Path = DEFAULT_RESULTS,
    *,
    decision: str = "conformal",
    accept: Rate = None,
    confidence: Rate = None,
    device: str = "auto",
    trust_code: bool = False,
) -> Path:
    """Write a copy of a model, with a threshold that is set on new known samples.

    Args:
        model: An export or a run, as for `load_model`. It is left as it is.
        samples: Samples of the known classes, as for `predict`. They need no labels, and the model
            must not have been trained on them.
        out: As for `export_model`. An .onnx or .pt2 model keeps its format.
        results: The folder of records.
        decision: "conformal" or "calibrated".
        accept: The share of known samples to accept. The default is the model's.
        confidence: The probability with which the threshold must accept that share. The default is
            the model's, if it has one.
        device: As for `load_model`.
        trust_code: As for `load_model`.

    Returns:
        The path `out`.
    """
    out = Path(out)
    exports.check_destination(out)
    if _is_graph(model):
        graph_model = _graph_model(model, device, trust_code)
        point = calibration.point_for(graph_model.card, decision, accept, confidence)
        calibration.of_graph(graph_model, samples, point, out)
    else:
        files = exports.locate(model, Path(results), trust_code=trust_code)
        point = calibration.point_for(files.card, decision, accept, confidence)
        calibration.of_files(files, samples, point, out, device)
    return out


def monitor(
    model: str | Path,
    samples: Any,
    results: str | Path = DEFAULT_RESULTS,
    *,
    false_alarms: float | str = 0.01,
    top: int = 10,
    device: str = "auto",
    trust_code: bool = False,
) -> monitoring.TrafficReport:
    """Test whether a model rejects as many of its new samples as unchanged traffic would have.

    Args:
        model: An export or a run, as for `load_model`.
        samples: The new samples, as for `predict`.
        results: The folder of records.
        false_alarms: The highest probability of an alarm on unchanged traffic.
        top: The number of samples to list that most deserve a look.
        device: As for `load_model`.
        trust_code: As for `load_model`.

    Returns:
        The report, whose `changed` says whether the traffic has changed.
    """
    level = parse_rate("--false-alarms", false_alarms)
    if top < 0:
        raise UsageError("--top takes 0 or more.")
    loaded = load_model(model, results, device=device, trust_code=trust_code)
    return monitoring.report_on(loaded, samples, level, top)


def _is_graph(model: str | Path) -> bool:
    return formats.names_a_graph(Path(model)) and not Path(model).is_dir()


def _graph_model(path: str | Path, device: str, trust_code: bool) -> GraphModel:
    if device not in ("auto", "cpu"):
        raise UsageError(f"osr-bench runs {path} on the CPU. Leave out --device.")
    return GraphModel.read(Path(path), trust_code=trust_code)
