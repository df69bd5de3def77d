"""A loaded or exported model predicts as its run did, at any acceptance rate."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import osr_bench
from osr_bench.evaluation.metrics import rejected
from osr_bench.planning.paper import PAPER_METHODS
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder
from osr_bench_datasets.digits import Digits

RELEASE_0_1_0 = Path(__file__).parents[1] / "fixtures/release-0.1.0"

UNKNOWNS = Digits().unknown("other-digits", None).load().x


def recorded_labels_and_scores(results, name, decision="native"):
    (file,) = ResultsFolder(results).find(name)
    record = file.content
    prediction = predictions.load(record, file.path).unknown["other-digits"]
    return np.where(
        rejected(prediction, decision, record.threshold), "unknown", prediction.label.astype(str)
    ), prediction.score


def tolerance(scores):
    """Return how far rounding may move a score when the batch size changes."""
    return 1e-4 * np.ptp(scores)


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_a_loaded_model_labels_one_sample_as_in_evaluation(digits, name):
    model = osr_bench.load_model(f"digits/{name}/1", digits, device="cpu")
    for decision in ("native", "calibrated"):
        labels, scores = recorded_labels_and_scores(digits, f"digits/{name}/1", decision)
        assert (model.predict(UNKNOWNS, decision).label == labels).mean() > 0.99
    alone = model.predict(UNKNOWNS[5:6]).score.item()
    assert alone == pytest.approx(scores[5], abs=tolerance(scores))


@pytest.mark.slow
def test_an_export_outlives_the_cache_and_labels_files_in_a_new_process(
    run_process, digits, cli, monkeypatch
):
    cli("export", "digits/aosr/0", "--results", digits, "--out", "model")
    monkeypatch.setenv("OSR_BENCH_CACHE", "empty")
    for index in range(8):
        Image.fromarray(UNKNOWNS[index, ..., 0]).save(f"{index}.png")
    done = run_process(
        "predict", "model", *(f"{index}.png" for index in range(8)), "--device", "cpu"
    )
    labels, scores = recorded_labels_and_scores(digits, "digits/aosr/0")
    names, printed_labels, printed_scores = zip(
        *(line.split("\t") for line in done.stdout.splitlines()), strict=True
    )
    assert (names, printed_labels) == (tuple(f"{i}.png" for i in range(8)), tuple(labels[:8]))
    assert list(map(float, printed_scores)) == pytest.approx(scores[:8], abs=tolerance(scores))
    assert "--from" in cli("predict", "digits/aosr/0", "0.png", "--results", digits, code=1).stderr
    assert "no file 9.png" in cli("predict", "model", "9.png", code=2).stderr
    Path("model/network.safetensors").write_bytes(b"")
    assert "damaged" in cli("predict", "model", "0.png", code=2).stderr


def test_an_exported_file_plugin_runs_only_when_trusted(method_file, run, cli):
    run(method_file())
    osr_bench.export_model("moons/Mine", "model")
    shutil.rmtree("cache")
    Path("mine.py").unlink()
    Path("points.csv").write_text("0,1\n1,-0.5\n")
    assert "--trust-code" in cli("predict", "model", "points.csv", code=2).stderr
    done = cli("predict", "model", "points.csv", "--trust-code", "--format", "json")
    assert [row["nearest"] for row in json.loads(done.stdout)] == ["upper", "lower"]


@pytest.mark.slow
def test_python_and_the_command_line_give_the_same_numbers(cells, run, run_process, monkeypatch):
    frame = run("aosr", seeds=2, set={"aosr.trees": 10})
    monkeypatch.setenv("OSR_BENCH_CACHE", "other")
    words = ("--dataset", "moons", "--seeds", 2, "--preset", "smoke", "--device", "cpu")
    words += ("--set", "aosr.trees=10")
    done = run_process("run", "--method", "aosr", *words, "--results", "shell", "--format", "json")
    assert json.loads(done.stdout) == cells()
    assert cells()[0]["mean"] == frame.macro_f1[0]
    assert osr_bench.load_results("shell").drop(columns="path").equals(frame.drop(columns="path"))


def test_a_model_accepts_any_rate_and_an_export_remembers_its_own(digits, cli, capsys):
    (file,) = ResultsFolder(digits).find("digits/softmax/0")
    scores = np.sort(predictions.load(file.content, file.path).validation.score)
    half, conformal = scores[-(-len(scores) // 2) - 1], scores[-(-9 * (len(scores) + 1) // 10) - 1]
    cli("export", "digits/softmax/0", "--results", digits, "--out", "half", "--accept", "50%")
    cached, exported = (osr_bench.load_model(name, digits) for name in ("digits/softmax/0", "half"))
    assert exported.threshold == half
    for frame, threshold in (
        (cached.predict(UNKNOWNS, accept=0.5), half),
        (exported.predict(UNKNOWNS), half),
        (exported.predict(UNKNOWNS, "conformal", 0.9), conformal),
    ):
        assert (frame.label == "unknown").tolist() == (frame.score > threshold).tolist()
    assert exported.predict(UNKNOWNS, "native").equals(cached.predict(UNKNOWNS))
    with pytest.raises(osr_bench.UsageError, match=r"too few to accept 99\.9%, which takes 999"):
        exported.predict(UNKNOWNS, "conformal", 0.999)
    exported.predict(UNKNOWNS, accept=0.999)
    assert "too few to accept 99.9%" in capsys.readouterr().err


def test_an_export_of_release_0_1_0_has_one_rate():
    model = osr_bench.load_model(RELEASE_0_1_0 / "exports/energy")
    samples = np.load(RELEASE_0_1_0 / "samples.npy")
    assert model.predict(samples, accept=0.95).equals(model.predict(samples, "calibrated"))
    with pytest.raises(osr_bench.UsageError, match="Export it again"):
        model.predict(samples, accept=0.9)
