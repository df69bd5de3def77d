"""Set a model's threshold anew, on known samples that need no labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.models import exports, run_data
from osr_bench.models.card import Card
from osr_bench.models.files import ModelFiles
from osr_bench.models.graphs import formats, writing
from osr_bench.models.graphs.graph_model import GraphModel
from osr_bench.models.labelling import Model
from osr_bench.models.training_sketch import digests_of
from osr_bench.samples.rows import Rows


@dataclass(frozen=True)
class _Calibration:
    """A new card, with the first of the samples that it was made from."""

    card: Card
    first_samples: Rows


def point_for(card: Card, decision: str, accept: Rate, confidence: Rate) -> OperatingPoint:
    """Return the operating point of a new threshold. What the user leaves out is the model's."""
    point = card.operating_point(decision, accept, confidence or card.confidence)
    if point.decision == "native":
        raise UsageError("`calibrate` sets a threshold: choose conformal or calibrated.")
    return point


def of_files(
    files: ModelFiles, samples: Any, point: OperatingPoint, out: Path, device: str
) -> None:
    """Write a run's or a folder's model to `out`, with its new threshold."""
    from osr_bench.models.method_model import MethodModel

    exports.check_method(files, out)
    files = exports.with_training_sketch(files, run_data.samples_of(files))
    calibration = _calibrate(MethodModel(files, device), samples, point)
    exports.write_prepared(files.with_card(calibration.card), calibration.first_samples, out)


def of_graph(model: GraphModel, samples: Any, point: OperatingPoint, out: Path) -> None:
    """Write a graph to `out`, with its new threshold."""
    if not formats.names_a_graph(out) or not isinstance(model.graph, formats.format_of(out)):
        raise UsageError("A graph keeps its format, so --out must end as the model's name does.")
    calibration = _calibrate(model, samples, point)
    card, x = calibration.card, calibration.first_samples
    graph = model.graph.with_threshold(card.threshold)
    writing.publish(
        GraphModel(graph, card, model.tokenizer), out, x, model.score_pieces(x.batches())
    )
    card.announce(point)


def _calibrate(model: Model, samples: Any, point: OperatingPoint) -> _Calibration:
    digests: list[str] = []
    first_pieces: list[Array] = []

    def pieces() -> Iterator[Array]:
        for _, x in model.reader.pieces(samples):
            digests.extend(digests_of(x))
            if not first_pieces:
                first_pieces.append(x[: writing.MAX_CHECKED])
            yield x

    prediction = model.score_pieces(pieces())
    if sketch := model.card.training_sketch:
        sketch.refuse_training_samples(digests)
    card = model.card.with_validation(prediction).with_new_threshold(point)
    # The doubts were about the former validation samples.
    return _Calibration(card.model_copy(update={"doubts": {}}), Rows.of(first_pieces[0]))
