"""An exported graph gives the answers of `predict`, with nothing of osr-bench beside it."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import osr_bench
from osr_bench.core import registry
from osr_bench.models.graphs import tracing
from osr_bench.models.graphs.onnx_graph import OnnxGraph

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs/deploying.md"
# `.ci/run` names a Python that has only onnxruntime, NumPy and Pillow.
CLIENT_PYTHON = os.environ.get("OSR_BENCH_TEST_CLIENT_PYTHON", sys.executable)
VARIANTS = {
    "aosr.head": ["linear", "mlp"],
    "aosr-tails.scores": "all",
    "ash.variant": ["b", "p", "s"],
    "gen.classes": 2,
    "mahalanobis++.relative": True,
    "openmax.alpha": 2,
    "openmax.distance": "eucos",
}
POST_HOC = [
    name
    for name in registry.methods.names()
    if not issubclass(registry.methods.load(name).cls, osr_bench.NetworkMethod) and name != "odin"
]


def assert_agrees(outputs, expected, classes):
    label, score, reject = (np.asarray(values) for values in outputs)
    assert np.abs(score - expected.score).max() <= 1e-4 * np.ptp(expected.score)
    assert list(np.take(classes, label)) == list(expected.nearest)
    assert list(reject) == list(expected.label == "unknown")


def assert_onnx_agrees(run, samples, inputs):
    model = osr_bench.load_model(run)
    session = onnxruntime.InferenceSession(osr_bench.export_model(run, "detector.onnx"))
    assert [output.name for output in session.get_outputs()] == ["label", "score", "reject"]
    assert_agrees(session.run(None, inputs), model.predict(samples), model.classes)
    assert len(session.run(None, {name: x[:1] for name, x in inputs.items()})[0]) == 1
    return session


def digit_images():
    from sklearn.datasets import load_digits

    return (load_digits().images[:40, :, :, None] * 15).astype(np.uint8)


class Together(torch.nn.Module):
    """Several detectors in one graph, whose outputs have a column for each."""

    def __init__(self, detectors):
        super().__init__()
        self.detectors = torch.nn.ModuleList(detectors)

    def forward(self, *inputs):
        outputs = [detector(*inputs) for detector in self.detectors]
        return {name: torch.stack([each[name] for each in outputs], 1) for name in outputs[0]}


# With ReLU some embeddings are 0, and PostMax then magnifies any rounding of its constants.
@pytest.mark.parametrize(("methods", "activation"), [(POST_HOC, "ELU"), (["postmax"], "ReLU")])
def test_every_post_hoc_method_agrees_in_onnx_runtime(
    methods, activation, run, class_folders, picture, records
):
    Path("tiny.py").write_text(
        "from torch import nn\nimport osr_bench\n"
        "class Tiny(osr_bench.Backbone):\n"
        "    def build(self, task, config, weights):\n"
        f"        stage = nn.Sequential(nn.Conv2d(3, 4, 6, 6), nn.{activation}())\n"
        "        return nn.Sequential(stage, nn.Flatten(), nn.Linear(16, task.n_classes))\n"
        "    def layers(self, module):\n"
        "        return {'0': 1}\n"
    )
    class_folders("pets", ("cat", "dog", "fox", "owl"), count=40)
    settings = VARIANTS | {"gram.orders": 2, "aosr.steps": 50, "aosr-deep.steps": 50}
    settings = {path: value for path, value in settings.items() if path.split(".")[0] in methods}
    run(methods, "./pets", unknown="owl", backbone="tiny.py:Tiny", set=settings)
    models = [osr_bench.load_model(record.key) for record in records()]
    x = np.stack([picture(index % 5, 100 + index) for index in range(30)])
    together = Together([model.as_module() for model in models])
    program = tracing.traced(together, [torch.tensor(x)], free_axes=[0])
    outputs = OnnxGraph.of(program, ["x"], models[0].card).run({"x": x[:-1]})
    assert {model.card.spec.method for model in models} == set(methods)
    for column, model in enumerate(models):
        print(model.card.label)
        own = [values[:, column] for values in outputs.values()]
        assert_agrees(own, model.predict(x[:-1]), model.classes)


@pytest.mark.parametrize("method", ["arpl", "cgdl", "crosr", "cssr", "logitnorm", "proser"])
def test_a_method_with_its_own_network_agrees(method, run):
    settings = {f"{method}.recipe.max_samples": 200, f"{method}.recipe.epochs": 1}
    run(method, "digits", set=settings | ({"cgdl.region": "paper"} if method == "cgdl" else {}))
    assert_onnx_agrees(f"digits/{method}", digit_images(), {"x": digit_images()})


@pytest.mark.parametrize("filter", ["bicubic", "bilinear"])
def test_a_network_that_resizes_its_images_agrees(filter, run):
    settings = {"input_size": 13, "crop": 0.9, "interpolation": filter, "epochs": 1}
    run("mls", "digits", set={f"backbone.{name}": value for name, value in settings.items()})
    assert_onnx_agrees("digits/mls", digit_images(), {"x": digit_images()})


@pytest.mark.parametrize("library", ["hf", "torchvision"])
def test_a_librarys_backbone_agrees(library, run, class_folders, picture):
    if library == "hf":
        transformers = pytest.importorskip("transformers")
        sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 32}
        config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
        transformers.ViTModel(config).save_pretrained("encoder")
        transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("encoder")
        options = {"backbone": "hf:./encoder", "pretrained": True, "frozen": True}
    else:
        options = {"backbone": "torchvision:squeezenet1_1", "set": {"backbone.epochs": 1}}
    run("energy", class_folders("./pets"), unknown="fox", image_size=32, **options)
    x = np.stack([picture(index % 5, 100 + index, 32) for index in range(10)])
    assert_onnx_agrees("pets/energy", x, {"x": x})


def test_given_outputs_are_the_graphs_inputs(run):
    labels, weight = np.arange(400) % 4, np.eye(3, 8)
    embeddings = np.random.default_rng(0).normal(size=(400, 8)) + 4 * np.eye(8)[labels]
    outputs = {"logits": embeddings @ weight.T, "embeddings": embeddings}
    np.savez("saved.npz", **outputs, labels=labels, head_weight=weight, head_bias=np.zeros(3))
    run("ash", "saved.npz", unknown="3", backbone="given")
    inputs = {name: values[:50].astype(np.float32) + 0.1 for name, values in outputs.items()}
    assert_onnx_agrees("saved/ash", inputs, inputs)


def test_a_graph_takes_raw_features_and_rejects_those_that_are_not_finite(run):
    y = np.arange(300) % 3
    x = np.random.default_rng(0).normal(size=(300, 2)) + 4 * y[:, None] + [1e9, 0]
    np.savez("times.npz", x=x, y=y)
    run("aosr", "times.npz", unknown="2")
    session = assert_onnx_agrees("times/aosr", x + 0.01, {"x": x + 0.01})
    _, score, reject = session.run(None, {"x": np.array([[1e9, np.nan], [np.inf, 0]])})
    assert list(score) == [np.inf] * 2 and reject.all()


@pytest.mark.parametrize("pretrained", [True, False])
def test_the_docs_client_answers_as_predict_does(pretrained, cli, inline_flags, class_folders):
    import timm

    options = ["--image-size", 16]
    if pretrained:
        state = timm.create_model("test_resnet").state_dict()
        safetensors.torch.save_file(state, "start.safetensors")
        options = [
            "--backbone",
            "timm:test_resnet",
            "--checkpoint",
            "start.safetensors",
            "--frozen",
        ]
        options += ["--set", "backbone.input_size=32"]
    class_folders("pets", ("cat", "dog", "fox", "owl"), count=30)
    selected = cli(
        *("select", "--dataset", "./pets", "--method", "fdbd", "--folds", 2, *options),
        *("--decision", "calibrated", "--out", "detector.onnx", *inline_flags),
    )
    assert "The graph agrees with `predict`" in selected.stderr
    content = Path("detector.onnx").read_bytes()
    assert not re.search(rb"site-packages|%b" % str(Path.cwd()).encode(), content)

    noise = np.random.default_rng(0).integers(0, 256, (47, 70, 3), np.uint8)
    Image.fromarray(noise).save("wide.png")
    (client,) = re.findall(r"```python\n(# client.py\n.*?)```", PAGE.read_text(), re.DOTALL)
    for image in ("wide.png", "pets/dog/3.png"):
        label, score = subprocess.check_output([CLIENT_PYTHON, "-I", "-c", client, image]).split()
        for model in ("pets/fdbd", "detector.onnx"):
            (expected,) = json.loads(cli("predict", model, image, "--format", "json").stdout)
            assert label.decode() == expected["label"]
            assert float(score) == pytest.approx(expected["score"], rel=1e-3)


def test_a_pt2_file_runs_in_plain_torch_and_loads_only_if_trusted(digits, cli):
    cli("export", "digits/openmax/0", "--results", digits, "--out", "detector.pt2")
    metadata = {"classes": ""}
    module = torch.export.load("detector.pt2", extra_files=metadata).module()
    expected = osr_bench.load_model("digits/openmax/0", digits).predict(digit_images())
    outputs = module(torch.tensor(digit_images()))
    assert_agrees(outputs.values(), expected, json.loads(metadata["classes"]))
    assert module(torch.tensor(digit_images()[:1]))["score"].shape == (1,)
    assert b"site-packages" not in Path("detector.pt2").read_bytes()
    with pytest.raises(osr_bench.UsageError, match="--trust-code"):
        osr_bench.load_model("detector.pt2")


@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
def test_a_graph_is_calibrated_in_a_copy_and_refused_if_damaged(suffix, digits):
    old = osr_bench.export_model("digits/openmax/0", f"old{suffix}", digits)
    content = old.read_bytes()
    x = np.random.default_rng(0).integers(0, 256, (99, 8, 8, 1), np.uint8)
    first = osr_bench.calibrate(old, x, f"first{suffix}", trust_code=True)
    second = osr_bench.calibrate(first, x, f"second{suffix}", accept=0.8, trust_code=True)
    assert old.read_bytes() == content
    for path, n_rejected in ((first, 4), (second, 19)):
        assert osr_bench.load_model(path, trust_code=True).run(x).reject.sum() == n_rejected
    with pytest.raises(osr_bench.UsageError, match="no native rule"):
        osr_bench.load_model(first, trust_code=True).predict(x, "native")
    with pytest.raises(osr_bench.UsageError, match="keeps its format"):
        osr_bench.calibrate(old, x, "folder", trust_code=True)
    with pytest.raises(osr_bench.UsageError, match="exists"):
        osr_bench.calibrate(old, x, first, trust_code=True)

    middle = len(content) // 4
    flipped = content[:middle] + bytes(byte ^ 1 for byte in content[middle : middle + 200])
    with zipfile.ZipFile("foreign", "w") as archive:
        archive.writestr("data.pkl", "")
    foreign = Path("foreign").read_bytes()
    for damaged in (b"", content[:-999], flipped + content[middle + 200 :], foreign):
        old.write_bytes(damaged)
        with pytest.raises(osr_bench.UsageError, match="not a model that osr-bench exported"):
            osr_bench.load_model(old, trust_code=True)


def torch_method(score):
    Path("mine.py").write_text(
        "import torch\nfrom osr_bench import Method, Prediction\n"
        "class Mine(Method):\n"
        "    def predict_batch(self, batch):\n"
        "        largest, label = batch.logits.max(1)\n"
        f"        return Prediction(label, {score})\n"
    )
    return "mine.py:Mine"


@pytest.mark.parametrize(
    ("score", "message"),
    [
        ("largest if largest[0] > 99 else -largest", "cannot be one graph"),
        ("largest if torch.compiler.is_exporting() else -largest", "another score"),
    ],
)
def test_a_graph_that_cannot_be_right_leaves_no_file(score, message, run):
    run(torch_method(score))
    with pytest.raises(osr_bench.OsrBenchError, match=message):
        osr_bench.export_model("moons/Mine", "out/detector.pt2")
    assert not list(Path().glob("out/*"))


def test_a_network_trained_in_bfloat16_scores_alike_on_any_machine(run, records, monkeypatch):
    has_bfloat16 = "osr_bench.training.hardware._has_bfloat16"
    monkeypatch.setattr(has_bfloat16, lambda device: True)
    run("mls")
    assert records()[0].trained_on["precision"] == "bfloat16"
    x = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    expected = osr_bench.load_model("moons/mls").predict(x)
    folder = osr_bench.export_model("moons/mls", "folder")

    monkeypatch.setattr(has_bfloat16, lambda device: False)
    model = osr_bench.load_model(folder)
    assert model.predict(x).equals(expected)
    module = torch.export.load(osr_bench.export_model(folder, "detector.pt2")).module()
    assert_agrees(module(torch.tensor(x)).values(), expected, model.classes)
