"""The experiment on AOSR's error bound computes the risk and fits the rate of its decay."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, special

from osr_bench_methods.aosr_theory import bound


def test_the_risk_matches_quadrature_and_closed_forms():
    half = integrate.quad(lambda x: special.expit(-4 * x) * 2 * np.sqrt(1 - x**2) / np.pi, 0, 1)[0]
    assert bound.risk(bound.best_labels) == pytest.approx((1 - bound.ALPHA) * 2 * half, abs=2e-4)
    assert bound.risk(lambda x: np.full(len(x), -1)) == pytest.approx(1 - bound.ALPHA)
    x, y = bound.draw(200_000, 0)
    assert (bound.best_labels(x) != y).mean() == pytest.approx(2 * half, abs=0.003)


@pytest.mark.slow
def test_the_fit_recovers_a_known_rate_and_floor():
    sizes, noise = 100 * 2 ** np.arange(9), np.random.default_rng(0).lognormal(0, 0.02, (9, 5))
    assert bound.rate(sizes, sizes[:, None] ** -0.5 * noise).slope == pytest.approx(
        [-0.5] * 3, abs=0.01
    )
    floored = bound.rate(sizes, (sizes[:, None] ** -0.5 + 0.01) * noise)
    assert floored.slope_above_floor == pytest.approx([-0.5] * 3, abs=0.05)
    assert floored.floor[0] == pytest.approx(0.01, abs=0.001)


@pytest.mark.slow
def test_the_command_writes_its_figures_and_both_slopes(cli):
    assert "kulsif" in cli("theory", "--seeds", 2, "--largest", 400).stdout
    assert {path.name for path in Path("theory").iterdir()} == {
        "moons.png",
        "risk.png",
        "theory.json",
    }
    for estimator in json.loads(Path("theory/theory.json").read_text())["estimators"].values():
        assert estimator["slope"][0] < 0 < np.min(estimator["excess"])
    cli("theory", "--seeds", 1, code=2)
