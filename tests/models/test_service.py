"""`export`, `calibrate` and `monitor` say what a model's threshold does, and refuse bad input."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import osr_bench


def blobs(count, seed, shift=0):
    y = np.arange(count) % 3
    x = np.random.default_rng(seed).normal(size=(count, 4)) + 4 * np.eye(4)[y] + shift
    return x.astype(np.float32), y


@pytest.fixture
def model(run):
    """Export `mahalanobis` with a conformal threshold from 100 validation samples."""
    parts = {"train": blobs(300, 0), "val": blobs(100, 1), "test": blobs(60, 2)}
    for name, (x, y) in parts.items():
        np.savez(name, x=x, y=y)
    np.save("far.npy", blobs(30, 3, shift=9)[0])
    Path("blobs.toml").write_text(
        "train = 'train.npz'\nvalidation = 'val.npz'\ntest = 'test.npz'\nunknown.far = 'far.npy'"
    )
    run("mahalanobis", "blobs.toml")
    return osr_bench.export_model("blobs/mahalanobis", "model", decision="conformal")


def n_rejected(model, x, **options):
    return (osr_bench.load_model(model).predict(x, **options).label == "unknown").sum()


def test_a_threshold_comes_with_its_range_and_may_have_a_confidence(model, cli, cells):
    said = cli("export", "blobs/mahalanobis", "--decision", "conformal", "--out", "plain").stderr
    assert "reject 2.0% to 8.9% of new known samples" in said
    cli("export", "blobs/mahalanobis", "--confidence", "90%", "--out", "sure")
    # P(Binomial(100, 0.05) ≤ 1) is 0.037, and P(… ≤ 2) is 0.118, which is above 0.1.
    assert n_rejected("sure", blobs(100, 1)[0] * (1 - 1e-5)) == 1
    assert (
        osr_bench.load_model("sure").threshold
        == osr_bench.load_model("sure").card.validation_scores[98]
    )
    (cell,) = cells(confidence=0.9, metric="known_recall")
    assert cell["mean"] == pytest.approx(1 - n_rejected("sure", blobs(60, 2)[0]) / 60)
    refusal = cli("export", model, "--accept", 0.99, "--confidence", 0.9, "--out", "no", code=2)
    assert "at least 99% with 90% confidence, which takes 230" in refusal.stderr
    assert not Path("no").exists()


def test_calibrating_restores_the_rate_on_shifted_samples_in_a_copy(model, cli):
    before = (model / "model.json").read_bytes()
    np.save("recent.npy", blobs(2000, 4, shift=1)[0])
    later = blobs(4000, 5, shift=1)[0]
    assert "set on 2,000 samples" in cli("calibrate", model, "recent.npy", "--out", "new").stderr
    assert n_rejected(model, later) > 400
    assert n_rejected("new", later) == pytest.approx(200, abs=50)
    assert (model / "model.json").read_bytes() == before
    assert not osr_bench.monitor("new", later).changed


def test_calibrating_refuses_training_samples_and_too_few_samples(model):
    mixed = np.concatenate([blobs(300, 0)[0][:50], blobs(150, 4)[0]])
    for source in (model, "blobs/mahalanobis"):
        with pytest.raises(osr_bench.UsageError, match="trained on about 25% of these samples"):
            osr_bench.calibrate(source, mixed, "new")
    with pytest.raises(osr_bench.UsageError, match="too few to accept 95%, which takes 19"):
        osr_bench.calibrate(model, blobs(18, 4)[0], "new")
    assert not Path("new").exists()


def test_monitor_tells_changed_traffic_by_its_status_and_lists_the_unknowns(model, cli):
    np.save("usual.npy", blobs(300, 6)[0])
    assert cli("monitor", model, "usual.npy").stdout.startswith("The traffic shows no change.")
    np.save("today.npy", np.concatenate([blobs(200, 6)[0], blobs(100, 7, shift=9)[0]]))
    report = json.loads(cli("monitor", model, "today.npy", "--format", "json", code=3).stdout)
    assert report["changed"] and report["count"] == 300 and report["false_alarms"] <= 0.01
    assert report["rejected"] == n_rejected(model, "today.npy") > report["expected_high"]
    highest = osr_bench.load_model(model).predict("today.npy")[200:].score.nlargest(10)
    assert [suspect["sample"] for suspect in report["suspects"]] == list(highest.index)
    typical = osr_bench.monitor(model, 4 * np.eye(4)[np.arange(3000) % 3])
    assert typical.changed and "more typical" in typical.verdict
    with pytest.raises(osr_bench.UsageError, match="Too few samples"):
        osr_bench.monitor(model, blobs(1, 6)[0])


def test_monitor_knows_the_rate_of_a_methods_own_rule(digits):
    model = osr_bench.export_model("digits/openmax/0", "model", digits)
    noise = np.random.default_rng(0).integers(0, 256, (200, 8, 8), np.uint8)
    report = osr_bench.monitor(model, noise)
    assert report.rejected == n_rejected(model, noise)
    assert report.changed and "in at most" in report.verdict


@pytest.mark.parametrize("command", [("monitor",), ("calibrate", "--out", "new")])
def test_samples_of_the_wrong_kind_are_refused(command, model, digits, cli, picture):
    images = osr_bench.export_model("digits/softmax/0", "images", digits)
    Path("empty").mkdir()
    np.save("huge.npy", np.random.default_rng(0).choice([-3.4e38, 3.4e38], (50, 4)))
    picture(0, 0).save("photo.png")
    for target, samples, message in [
        (images, "empty", "holds no images"),
        (images, "far.npy", "is not an image"),
        (model, "photo.png", "is an image, but the model takes files of vectors"),
        (model, "empty", "is a folder"),
        (model, "huge.npy", "values far too large"),
        ("gone.onnx", "photo.png", "There is no file gone.onnx"),
    ]:
        assert message in cli(*command, target, samples, code=2).stderr
    assert not Path("new").exists()


def test_a_loaded_model_is_also_a_module(model):
    loaded, x = osr_bench.load_model(model), blobs(40, 8, shift=1)[0]
    outputs, expected = loaded.as_module(accept=0.8)(torch.tensor(x)), loaded.predict(x, accept=0.8)
    assert outputs["score"].numpy() == pytest.approx(expected.score.to_numpy(), rel=1e-4)
    assert outputs["reject"].tolist() == list(expected.label == "unknown")


def test_a_method_that_is_not_written_in_torch_is_refused_with_the_reason(run, method_file):
    run(["odin", method_file()])
    for method, reason in (("odin", "takes a gradient"), ("Mine", "needs `predict_batch`")):
        with pytest.raises(osr_bench.UsageError, match=reason):
            osr_bench.export_model(f"moons/{method}", "detector.pt2")
    with pytest.raises(osr_bench.UsageError, match="takes a gradient"):
        osr_bench.select("odin", "digits", out="detector.pt2", results="unused")
    assert not Path("unused").exists()


def test_an_export_holds_no_head_that_a_probe_has_replaced(
    run, class_folders, network_reference, trained_network, save_checkpoint, pet_images
):
    checkpoint = save_checkpoint(trained_network())
    backbone = {"backbone": network_reference("Small"), "checkpoint": checkpoint, "frozen": True}
    run("mls", class_folders("./pets"), unknown="fox", **backbone)
    folder = osr_bench.export_model("pets/mls", "model")
    names = safetensors.numpy.load_file(folder / "network.safetensors")
    assert "probe.weight" in names and not [name for name in names if ".fc." in name]
    loaded = osr_bench.load_model(folder, trust_code=True)
    assert not [name for name in loaded.as_module().state_dict() if ".fc." in name]
    assert list(loaded.predict(pet_images).nearest[:2]) == ["cat", "dog"]


def test_select_ends_with_the_exported_models_figures_on_the_test_samples(model, cli, inline_flags):
    words = "select", "--dataset", "blobs.toml", "--method", "knn", "--accept", 0.8, *inline_flags
    printed = cli(*words, "--out", "best").stdout
    x, y = blobs(60, 2)
    found = osr_bench.load_model("best").predict(x)
    accuracy, accepted = np.mean(found.nearest.astype(int) == y), np.mean(found.label != "unknown")
    assert printed.rstrip().endswith(f"accuracy of {accuracy:.1%} and accepts {accepted:.1%}.")
    (best,) = json.loads(cli(*words, "--format", "json").stdout)
    assert (best["test_accuracy"], best["test_accepted"]) == pytest.approx((accuracy, accepted))
