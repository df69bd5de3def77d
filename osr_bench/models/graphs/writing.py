"""Export a fitted model as a graph, which gets its name only after it has agreed with `predict`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from osr_bench.core import progress
from osr_bench.core.files import publishing
from osr_bench.dataset import Array
from osr_bench.errors import OsrBenchError
from osr_bench.evaluation.metrics import rejected
from osr_bench.method import Prediction
from osr_bench.models.card import Card
from osr_bench.models.files import ModelFiles
from osr_bench.models.graphs import formats, tokenizer_file
from osr_bench.models.graphs.graph import metadata_of
from osr_bench.models.graphs.graph_model import GraphModel
from osr_bench.models.graphs.inputs import GraphInputs
from osr_bench.models.guards import joined
from osr_bench.samples.rows import Rows

MAX_CHECKED = 500  # the most validation samples that a graph is checked on
MADE_UP = 16  # the number of samples that stand in for missing validation samples
TOLERANCE = 1e-3  # a share of the scores' range
# Rounding may carry a sample across a step of its score, such as that between two nearest classes.
MAX_STRAYS = 0.01


def write(files: ModelFiles, validation: Rows | None, out: Path) -> None:
    """Write the model as a graph. `validation` holds the samples that set its threshold."""
    import torch

    from osr_bench.models.graphs import tracing
    from osr_bench.models.method_model import MethodModel

    card = files.card
    model = MethodModel(files, "cpu")
    inputs = GraphInputs(card, model.tokenizer)
    examples = inputs.examples()
    with progress.track("making the graph"), progress.hidden():
        tensors = [*map(torch.from_numpy, examples.values())]
        program = tracing.traced(model.as_module(), tensors, inputs.free_axes)
        graph = formats.format_of(out).of(program, list(examples), card)

    x = _samples_to_check(inputs, validation)
    expected = model.score_pieces(x.batches())
    card = card.model_copy(update={"own_rule": expected.reject is not None})
    deviation = publish(GraphModel(graph, card, model.tokenizer), out, x, expected)
    samples = "validation samples" if validation else "made-up samples, as the data is not at hand"
    closeness = f"to {deviation:.0e} of the scores' range" if deviation else "exactly"
    progress.say(f"The graph agrees with `predict` {closeness}, on {len(x):,} {samples}.")
    card.announce(card.point)


def publish(model: GraphModel, out: Path, x: Rows, expected: Prediction) -> float:
    """Write a graph, read it back, and name it `out` if it gives the samples `x` their prediction.

    Returns:
        The largest difference between two scores, as a share of the scores' range.
    """
    graph, card = model.graph, model.card
    with publishing(out) as partial, progress.track("checking the graph"):
        graph.write(partial, metadata_of(card))
        written = GraphModel(*type(graph).read(partial, trust_code=True), model.tokenizer)
        try:
            found = joined([written.run(piece) for piece in x.batches()])
            alone = written.run(x[:1])
        except Exception as error:
            raise OsrBenchError(
                f"The graph fails to run, so it was not written: {error}"
            ) from error
        scale = float(np.ptp([*expected.score, *card.validation_scores])) or 1.0
        deviations = np.abs(found.score - expected.score) / scale
        _check_agreement(card, expected, found, deviations)
        if not abs(alone.score[0] - found.score[0]) <= TOLERANCE * scale:
            raise OsrBenchError("The graph scores a lone sample otherwise, so it was not written.")
        if model.tokenizer:
            tokenizer_file.write(model.tokenizer, out)
        return float(deviations.max())


def _check_agreement(
    card: Card, expected: Prediction, found: Prediction, deviations: Array
) -> None:
    # A validation sample lies at the threshold itself, so the graph's own scores are used here.
    to_reject = rejected(replace(found, reject=expected.reject), card.decision, card.threshold)
    is_stray = {
        "score": ~(deviations <= TOLERANCE),
        "label": found.label != expected.label,
        "decision": found.reject != to_reject,
    }
    for name, strays in is_stray.items():
        if strays.sum() > np.ceil(MAX_STRAYS * len(strays)):
            raise OsrBenchError(
                f"The graph gives {strays.sum()} of {len(strays)} samples another {name} than "
                "`predict` does, so it was not written. Export the model to a folder."
            )


def _samples_to_check(inputs: GraphInputs, validation: Rows | None) -> Rows:
    if validation is None:
        return Rows.of(inputs.made_up(MADE_UP))
    chosen = np.random.default_rng(0).permutation(len(validation))[:MAX_CHECKED]
    return validation.take(np.sort(chosen))
