"""`evaluate` reads the scores that OpenOOD saves."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import osr_bench
from osr_bench import UsageError

RANDOM = np.random.RandomState(0)
LABEL = np.arange(90) % 3
KNOWN = np.where(RANDOM.rand(90) < 0.8, LABEL, 0), RANDOM.normal(1, size=90), LABEL
FAR = RANDOM.randint(3, size=50), RANDOM.normal(size=50), np.full(50, -1)
AUROC = roc_auc_score([1] * 90 + [0] * 50, [*KNOWN[1], *FAR[1]])


def save(name, arrays):
    Path("run/scores").mkdir(parents=True, exist_ok=True)
    np.savez(f"run/scores/{name}", **dict(zip(("pred", "conf", "label"), arrays, strict=True)))


def test_a_folder_has_a_file_for_each_set(cli):
    save("cifar10", KNOWN)
    save("svhn", FAR)
    frame = osr_bench.evaluate("run")
    assert frame.unknown[0] == "svhn" and frame.auroc[0] == pytest.approx(AUROC)
    assert frame.accuracy[0] == pytest.approx((KNOWN[0] == LABEL).mean())
    assert "Give the folder" in cli("evaluate", "run/scores/svhn.npz", code=2).stderr
    save("cinic10", KNOWN)
    with pytest.raises(UsageError, match="one set of known samples, and has 2: cifar10, cinic10"):
        osr_bench.evaluate("run")


def test_an_evaluators_unknown_sets_may_keep_their_own_labels():
    unknown = {"near": {"tin": None}, "far": {"svhn": [*FAR[:2], np.ones(50, int)]}, "val": None}
    frame = osr_bench.evaluate({"id": {"test": list(KNOWN), "val": None}, "ood": unknown})
    assert set(frame.unknown) == {"svhn"} and frame.auroc[0] == pytest.approx(AUROC)
