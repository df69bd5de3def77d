"""Figures show the same numbers as the tables, and `plot` writes them to files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from osr_bench.api.reports import run_groups_in
from osr_bench.evaluation.operating import NATIVE, OperatingPoint
from osr_bench.report.figures import charts, overlays
from osr_bench.report.options import Options
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder


def load_run(results, name):
    (file,) = ResultsFolder(results).find(name)
    return file.content, predictions.load(file.content, file.path)


def test_overlays_are_means_over_seeds_with_the_tables_point(cells, digits):
    (run_group,) = run_groups_in(digits, (), "other-digits")
    drawn = {kind: chart for _, kind, chart in overlays.overlay_charts(run_group, Options())}
    assert [len(chart.traces) for chart in drawn.values()] == [5, 5, 5]
    areas = []
    for seed in (0, 1):
        saved = load_run(digits, f"digits/aosr/{seed}")[1]
        scores = saved.known.score, saved.unknown["other-digits"].score
        areas.append(
            roc_auc_score(np.repeat([0, 1], list(map(len, scores))), np.concatenate(scores))
        )
    roc = drawn["roc"].traces[0]
    assert (np.diff(roc.x) * (roc.y[1:] + roc.y[:-1])).sum() / 2 == pytest.approx(
        np.mean(areas), abs=0.003
    )
    cell = cells(digits, method="aosr")[0]
    assert drawn["f1"].traces[0].dot == pytest.approx((cell["accepted"], cell["mean"]))


def test_plot_overlays_methods_and_needs_no_predictions_for_f1(digits, cli):
    runs = "digits/aosr/0", "digits/cgdl/0", "--unknown", "noise", "--format", "svg"
    paths = cli("plot", *runs, "--results", digits, "--accept", "0.9").stdout.split()
    assert [Path(path).stem.rpartition("-")[2] for path in paths] == ["roc", "oscr", "f1"]
    assert all(w in Path(paths[2]).read_text("utf-8") for w in ("aosr", "cgdl", "decision at 90%"))
    shutil.copytree(digits, "bare", ignore=shutil.ignore_patterns("*.npz"))
    done = cli("plot", "--results", "bare", "--unknown", "noise")
    assert done.stdout.split() == [str(Path("figures/digits-smoke-noise-f1.pdf"))]
    assert "no ROC" in done.stderr


def test_a_runs_figures_mark_one_decision(digits):
    record, saved = load_run(digits, "digits/aosr/0")
    for point in (NATIVE, OperatingPoint("calibrated")):
        drawn = charts.run_charts(record, saved, point)
        metrics = record.cells["other-digits"].decisions[point.decision].metrics
        assert drawn["f1"].traces[0].dot == pytest.approx(
            (metrics["known_recall"], metrics["macro_f1"])
        )
        assert drawn["scores"].threshold == (None if point == NATIVE else record.threshold)


@pytest.mark.parametrize(("format", "magic"), [("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_plot_writes_every_figure(digits, cli, format, magic):
    paths = cli("plot", "digits/aosr/0", "--results", digits, "--format", format).stdout.split()
    assert len(paths) == 7
    assert all(Path(path).read_bytes().startswith(magic) for path in paths)
