"""Records stay small and correct when a data set has a thousand classes."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

import osr_bench
from osr_bench.results import predictions


@pytest.mark.slow
def test_a_thousand_classes_give_a_small_record_one_warning_and_a_head_in_good_time(records, run):
    y = np.arange(6000) % 1000
    logits = np.random.RandomState(0).normal(size=(6000, 1000))
    logits[np.arange(6000), y] += np.where(y >= 600, 8, 0)
    data = {"logits": logits, "labels": y, "unknown": {"far": {"logits": -logits[:500]}}}
    run("openmax,aosr", data, backbone="given", set={"aosr.steps": 100})
    aosr, openmax = sorted(records(), key=lambda record: record.spec.method)
    # With subnormal products, the fit takes more than twice this limit.
    assert aosr.seconds["fit"] < 120
    assert sum("No training sample" in warning for warning in openmax.warnings) == 1
    (path,) = Path("results").rglob("openmax*.json")
    assert path.stat().st_size < 50_000
    assert not any(osr_bench.verify().values())

    saved = predictions.load(openmax, path)
    chosen = np.concatenate(
        [np.where(p.reject, 1000, p.label) for p in (saved.known, saved.unknown["far"])]
    )
    true, predicted, correct = np.array(openmax.cells["far"].decisions["native"].margins)
    expected = f1_score(np.r_[saved.y, [1000] * 500], chosen, average=None)
    np.testing.assert_allclose(2 * correct / (true + predicted), expected)
    assert len(osr_bench.plot(path, "figures", format="png")) == 5
