"""A metric needs only a function and a description to be recorded and shown."""

import numpy as np
import pytest

import osr_bench
from osr_bench import Prediction
from osr_bench.evaluation import metrics
from osr_bench.evaluation.definitions import METRICS, Basis, Metric
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.predictions import Predictions


def random_predictions(n_classes, seed=0):
    random = np.random.RandomState(seed)
    y = random.randint(n_classes, size=400)

    def prediction(labels, shift):
        return Prediction(labels, random.normal(shift, size=len(labels)))

    known = prediction(np.where(random.rand(400) < 0.8, y, 0), 0)
    unknown = prediction(random.randint(n_classes, size=200), 1)
    return Predictions(y, prediction(y, 0), known, {"unknown": unknown})


@pytest.mark.parametrize(
    ("basis", "function", "twin"),
    [
        (Basis.SWEEP, lambda sweep: sweep.correct_rate[-1], "accuracy"),
        (Basis.NO_REJECTION, lambda tally: tally.correct.sum(-1) / tally.known_count, "accuracy"),
        (Basis.DECISION, lambda tally: tally.known.sum(-1) / tally.known_count, "known_recall"),
    ],
)
def test_a_new_metric_is_stored_in_new_records_and_computed_for_older_ones(
    cells, records, run, monkeypatch, basis, function, twin
):
    run()
    monkeypatch.setitem(METRICS, "new", Metric("New", "equal to its twin", function, basis))
    run(seeds=1)
    holds_it = {record.spec.seed: '"new"' in record.to_json() for record in records()}
    assert holds_it == {0: False, 1: True}
    assert list(osr_bench.verify().values()) == [[], []]
    for point in ({}, {"accept": 0.9}, {"accept": 0.87, "unknown_share": 0.2}):
        (new,), (expected,) = cells(metric="new", **point), cells(metric=twin, **point)
        assert (new["mean"], new["n"]) == (pytest.approx(expected["mean"]), 2)


def test_exactly_the_weighted_metrics_depend_on_the_share_of_unknowns():
    saved = random_predictions(4)
    few, many = (
        saved.metrics_at(OperatingPoint("calibrated", 0.9, share), "unknown", 4)
        for share in (0.1, 0.6)
    )
    for name, metric in METRICS.items():
        assert (few[name] != many[name]) == metric.weighted, name


@pytest.mark.parametrize("n_classes", [2, 7, 15, 40, 130])
def test_a_recorded_macro_f1_is_that_of_its_confusion_matrix_to_the_last_bit(n_classes):
    for seed in range(10):
        saved = random_predictions(n_classes, seed)
        _, decided = metrics.evaluate(saved.y, saved.known, saved.unknown["unknown"], n_classes, 1)
        figures, counts = decided["calibrated"]
        f1 = 2 * counts.diagonal() / np.maximum(counts.sum(0) + counts.sum(1), 1)
        assert figures["macro_f1"] == f1.mean()
