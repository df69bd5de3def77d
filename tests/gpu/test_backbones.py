"""A backbone from each source runs on a GPU, and gives there what it gives on the CPU."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import osr_bench

pytestmark = pytest.mark.slow

# These methods read the head, the inner layers and the gradients of the input.
METHODS = ("react", "gram", "odin")
USES = {"as it is": {}, "frozen": {"frozen": True}, "tuned": {"set": {"backbone.epochs": 1}}}


@pytest.mark.parametrize("use", USES)
def test_a_users_checkpoint(
    assert_agrees_with_the_cpu,
    colours,
    network_reference,
    new_images,
    run_on_gpu,
    save_checkpoint,
    trained_network,
    use,
):
    options = {"backbone": network_reference("Small"), **USES[use]}
    frame = run_on_gpu(METHODS, colours, checkpoint=save_checkpoint(trained_network()), **options)
    assert (frame.accuracy == 1).all()
    for name in METHODS:
        assert_agrees_with_the_cpu(f"colours/{name}", new_images)


def test_a_users_network_is_trained_from_scratch(
    assert_agrees_with_the_cpu, colours, network_reference, new_images, run_on_gpu
):
    assert (run_on_gpu("mls", colours, backbone=network_reference("Small")).accuracy == 1).all()
    assert_agrees_with_the_cpu("colours/mls", new_images)


def library_options(library):
    """Save a small model of the library, and return the options that name it."""
    torch.manual_seed(0)
    if library == "hf":
        transformers = pytest.importorskip("transformers")
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        transformers.ResNetModel(config).save_pretrained("encoder")
        transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("encoder")
        return {"backbone": "hf:./encoder", "pretrained": True}
    if library == "timm":
        name = "test_vit"
        network = pytest.importorskip("timm").create_model(name, img_size=32, num_classes=2)
    else:
        name = "squeezenet1_1"
        network = pytest.importorskip("torchvision.models").get_model(name, num_classes=2)
    torch.save(network.state_dict(), "net.pt")
    return {"backbone": f"{library}:{name}", "checkpoint": "net.pt"}


@pytest.mark.parametrize("use", ["frozen", "tuned"])
@pytest.mark.parametrize("library", ["timm", "torchvision", "hf"])
def test_a_librarys_model(
    assert_agrees_with_the_cpu, colours, new_images, run_on_gpu, library, use
):
    options = library_options(library) | USES[use]
    options["set"] = options.get("set", {}) | {"backbone.input_size": 32}
    assert run_on_gpu("knn,gram,odin", colours, **options).auroc.notna().all()
    for name in ("knn", "odin"):
        assert_agrees_with_the_cpu(f"colours/{name}", new_images)


def test_given_outputs_score_as_on_the_cpu(run, run_on_gpu, write_file, monkeypatch):
    random, y = np.random.RandomState(0), np.arange(120) % 3
    weight, bias = np.eye(3, 8), np.zeros(3)
    for name, distance in {"train": 3, "test": 3, "far": 0}.items():
        embeddings = random.normal(size=(120, 8)) + distance * np.eye(8)[y]
        head = {"head_weight": weight, "head_bias": bias} if name == "train" else {}
        np.savez(name, logits=embeddings @ weight.T, embeddings=embeddings, labels=y, **head)
    write_file("mine.toml", b"train = 'train.npz'\ntest = 'test.npz'\n[unknown]\nfar = 'far.npz'")
    methods = "mls,knn,mahalanobis,react,vim"
    on_gpu = run_on_gpu(methods, "mine.toml", backbone="given")
    monkeypatch.setenv("OSR_BENCH_CACHE", "cpu-cache")
    on_cpu = run(methods, "mine.toml", backbone="given", results="cpu")
    np.testing.assert_allclose(on_gpu.auroc, on_cpu.auroc, atol=1e-3)


def test_streamed_files_train_and_score(
    assert_agrees_with_the_cpu, class_folders, picture, run_on_gpu, monkeypatch
):
    monkeypatch.setattr("osr_bench.samples.rows.RESIDENT_BYTES", 2000)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda *_: (0, 0))
    options = {"unknown": "fox", "auxiliary": class_folders("wild", ("owl",), first=50)}
    frame = run_on_gpu([*METHODS, "oe"], class_folders("pets"), **options)
    assert (frame.query("method != 'oe'").accuracy == 1).all()
    images = np.stack([picture(label, 100) for label in range(24)])
    for name in (*METHODS, "oe"):
        assert_agrees_with_the_cpu(f"pets/{name}", images)


def test_predict_labels_files_from_the_cache_and_from_an_export(class_folders, cli, run_on_gpu):
    def predicted(model):
        printed = cli("predict", model, "new", "--device", "cuda", "--format", "csv").stdout
        return pd.read_csv(io.StringIO(printed))

    run_on_gpu("mahalanobis", class_folders("pets"), unknown="fox")
    class_folders("new", ("cat", "dog"), count=2, first=100)
    from_cache = predicted("pets/mahalanobis")
    assert from_cache.nearest.tolist() == ["cat", "cat", "dog", "dog"]
    osr_bench.export_model("pets/mahalanobis", "model")
    shutil.rmtree("cache")
    pd.testing.assert_frame_equal(predicted("model"), from_cache, rtol=0.01)
