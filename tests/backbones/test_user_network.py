"""A network in the user's own code serves as the backbone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import probe
from osr_bench.results.labels import command


def test_a_users_class_is_trained_from_scratch(nets, network_reference, records, on_pets):
    frame = on_pets("softmax,vim,gram", backbone=network_reference("Small"))
    assert (frame.accuracy == 1).all()
    record = records()[0]
    assert record.spec.recipe.network == "small_networks.py:Small"
    assert (record.backbone_facts["head"], record.backbone_facts["layers"]) == (
        ["fc"],
        ["first", "second"],
    )
    assert str(Path(nets.__file__).parent) not in json.dumps(record.spec.model_dump(mode="json"))


@pytest.mark.parametrize("name", ["Small", "Named"])
def test_react_clips_the_true_input_of_the_head(
    as_batch, network_reference, pet_images, save_checkpoint, trained_network, name, on_pets
):
    network = trained_network()
    on_pets(
        "react",
        backbone=network_reference(name),
        checkpoint=save_checkpoint(network),
        set={"react.quantile": 0.5},
    )
    model = osr_bench.load_model("pets/react", device="cpu")
    logits = network.fc(network.embed(as_batch()).clamp(max=model.method.ceiling)).detach()
    np.testing.assert_allclose(
        model.predict(pet_images).score, -logsumexp(logits, axis=1), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "method", "settings", "cause"),
    [
        (
            "Cooled",
            "react",
            {},
            "react needs the backbone's head, but small_networks.py:Cooled has no linear",
        ),
        ("Cosine", "knn", {}, "knn needs the backbone's embeddings"),
        ("Cosine", "aosr", {"aosr.features": "embeddings"}, "aosr needs the backbone's embeddings"),
        ("Probabilities", "mls", {}, "logits are probabilities"),
        ("Pair", "mls", {}, "returns a tuple"),
        ("ten_classes", "mls", {}, "gives 10 logits, but the data has 2 known classes"),
        ("Smal", "mls", {}, "Did you mean 'Small'"),
        ("Small", "gram", {"backbone.layers": ["frist"]}, "Did you mean 'first'"),
        ("Small", "gram", {"backbone.layers": ["fc"]}, "'fc' must run once, and give maps"),
        ("Small", "mls", {"backbone.epochs": 0}, "no trained head"),
        ("Small", "mls", {"backbone.crop": 0.5}, "crop has no effect without backbone.input_size"),
        ("Small", "mls", {"backbone.mean": [124, 116, 104]}, "Divide it and std by 255"),
    ],
)
def test_what_cannot_work_is_refused_before_any_training(
    cached_networks, network_reference, name, method, settings, cause, on_pets
):
    with pytest.raises(UsageError, match=cause):
        on_pets(f"softmax,{method}", backbone=network_reference(name), set=settings)
    assert not cached_networks()


def test_a_function_after_the_head_leaves_the_embedding_and_log_probabilities_warn(
    network_reference, records, save_checkpoint, trained_network, on_pets
):
    for name in ("Cooled", "LogProbabilities"):
        on_pets(
            "knn",
            backbone=network_reference(name),
            checkpoint=save_checkpoint(trained_network()),
            results=name,
        )
        assert records(name)[0].backbone_facts["embedding"] == 24
    assert "log-probabilities" in records("LogProbabilities")[0].warnings[0]


def test_an_error_in_the_users_code_names_its_line(run):
    Path("nets.py").write_text("def make():\n    return 1 / 0\n")
    with pytest.raises(UsageError, match=r"samples of shape 8×8×1.*nets.py, line 2"):
        run("mls", "digits", backbone="nets.py")


def test_a_plugin_declares_its_preprocessing_and_its_layers(records, on_pets):
    Path("mine.py").write_text(
        "import osr_bench\nfrom tests.shared.small_networks import Small\n"
        "class Mine(osr_bench.Backbone):\n"
        "    def preprocessing(self): return osr_bench.Preprocessing(8, fixed=True, std=(2,))\n"
        "    def build(self, task, config, weights): return Small(task.n_classes)\n"
        "    def layers(self, module): return {'second.0': 1}\n"
    )
    on_pets("gram", backbone="mine.py:Mine")
    (record,) = records()
    assert (record.spec.recipe.input_size, record.spec.recipe.std) == (8, (2,))
    assert record.backbone_facts["layers"] == ["second.0"]


@pytest.fixture
def project_command(class_folders, nets, save_checkpoint, trained_network):
    """Write a network's file that imports a package beside it. Return the command that runs it."""
    Path("lab/parts").mkdir(parents=True)
    Path("lab/parts/__init__.py").write_text("")
    shutil.copy(nets.__file__, "lab/parts/blocks.py")
    Path("lab/model.py").write_text("from parts.blocks import Small\ndef make(): return Small()\n")
    class_folders("pets")
    options = "--backbone", "lab/model.py:make", "--checkpoint", save_checkpoint(trained_network())
    return "run", "--method", "react", "--dataset", "pets", "--unknown", "fox", *options


@pytest.mark.slow
def test_a_users_file_works_in_workers_and_runs_from_an_export_only_when_trusted(
    batch_sizes_seen, project_command, run_process, smoke_flags
):
    run_process(*project_command, *smoke_flags, "--jobs", 2, "--seeds", "0-1")
    before = run_process("predict", "pets/react/0", "pets/dog/1.png").stdout
    run_process("export", "pets/react/0", "--out", "model")
    shutil.rmtree("lab")
    shutil.rmtree("cache")
    batch_sizes_seen()
    assert "--trust-code" in run_process("predict", "model", "pets/dog/1.png", code=2).stderr
    assert str(Path.cwd()) not in Path("model/model.json").read_text()
    assert run_process("predict", "model", "pets/dog/1.png", "--trust-code").stdout == before
    # Batches of two test the shortcuts. One pass tests whether the network takes a batch of one.
    assert [size for size in batch_sizes_seen() if size != 2] == [1, 1]


def test_an_edited_import_makes_a_new_run_and_a_record_repeats_its_own(
    inline_flags, project_command, records, cli
):
    cli(*project_command, *inline_flags, "--frozen")
    (record,) = records()
    assert "--backbone" in (words := command(record.spec, record.request))
    assert "--frozen" in words
    Path("lab").rename("moved")
    path = osr_bench.load_results("results/local").path[0]
    cli(
        "run",
        "--from",
        path,
        "--backbone",
        "moved/model.py:make",
        "--results",
        "again",
        *inline_flags[2:],
    )
    assert records("again")[0].key == record.key
    with Path("moved/parts/blocks.py").open("a") as file:
        file.write("edited = True\n")
    assert (
        "has changed"
        in cli("export", "pets/react", "--results", "again", "--out", "m", code=2).stderr
    )


def test_a_matrix_file_finds_the_backbone_beside_it(
    cells, class_folders, inline_flags, nets, save_checkpoint, trained_network, cli
):
    class_folders("study/pets")
    shutil.copy(nets.__file__, "study/nets.py")
    save_checkpoint(trained_network(order=(1, 0)), "study/net.pt")
    Path("study/order.txt").write_text("dog\ncat\n")
    Path("study/m.toml").write_text(
        "methods = 'mls'\ndatasets = 'pets'\nunknown = 'fox'\nbackbone = 'nets.py:Small'\n"
        "checkpoint = 'net.pt'\nclass_order = 'order.txt'\n"
    )
    cli("run", "--config", "study/m.toml", *inline_flags)
    assert cells()[0]["accuracy"] == 1


@pytest.mark.parametrize("frozen", [True, False])
def test_seeds_methods_and_class_splits_share_one_pass(
    batch_sizes_seen,
    class_folders,
    network_reference,
    run,
    save_checkpoint,
    trained_network,
    frozen,
):
    data = class_folders("data", ("a", "b", "c", "d"))
    options = {
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network()),
        "frozen": frozen,
    }
    run("knn", data, unknown="c,d", **options)
    assert batch_sizes_seen()
    run("softmax,mls,knn,react,vim,mahalanobis", data, unknown="c,d", seeds="0-1", **options)
    assert not batch_sizes_seen()
    run("gram", data, unknown="c,d", **options)
    assert batch_sizes_seen()


def test_a_frozen_network_passes_no_sample_twice_under_other_known_classes(
    batch_sizes_seen, class_folders, network_reference, run, save_checkpoint, trained_network
):
    for split, first in (("train", 0), ("test", 50)):
        class_folders(f"data/{split}", ("a", "b", "c", "d"), first=first)
    options = {
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network()),
        "frozen": True,
    }
    run("mls", "data", unknown="d", **options)
    batch_sizes_seen()
    frame = run("mls", "data", unknown="c,d", **options)
    # Only the inspection's two made-up samples pass the network, and no batch of images does.
    assert sum(batch_sizes_seen()) <= 6
    assert (frame.accuracy == 1).all()
    for path in Path("cache").glob("networks/*/outputs-*"):
        path.write_bytes(path.read_bytes()[:-1] + b"!")
    again = run("mls", "data", unknown="c,d", **options, force=True)
    assert batch_sizes_seen()
    assert again.auroc.tolist() == frame.auroc.tolist()


def test_a_function_that_brings_its_weights_is_pretrained_and_a_random_one_is_not(
    network_reference, records, on_pets
):
    frame = on_pets("react", backbone=network_reference("encoder"), pretrained=True, frozen=True)
    assert (frame.accuracy == 1).all()
    assert records()[0].backbone_facts["embedding"] == 8
    with pytest.raises(UsageError, match="random weights"):
        on_pets(backbone=network_reference("Small"), pretrained=True, frozen=True)
    with pytest.raises(UsageError, match="--frozen needs a trained network"):
        on_pets(backbone=network_reference("Small"), frozen=True)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_probe_is_the_logistic_regression_with_the_lowest_held_out_loss(classes):
    random, y = np.random.RandomState(0), np.arange(240) % classes
    x = (random.normal(size=(240, 30)) + np.eye(30)[y]) * random.uniform(1, 50, 30) + 100
    fitted = probe.fit(x.astype(np.float32), y, held_out=np.arange(240) >= 120)
    z = StandardScaler().fit_transform(x)

    def fit(c, count):
        return LogisticRegression(C=c, max_iter=999).fit(z[:count], y[:count])

    best = min(probe.STRENGTHS, key=lambda c: log_loss(y[120:], fit(c, 120).predict_proba(z[120:])))
    assert fitted.c == pytest.approx(best, rel=0.01)
    probabilities = torch.from_numpy(fitted.logits(x)).softmax(1)
    np.testing.assert_allclose(probabilities, fit(best, 240).predict_proba(z), atol=5e-3)
