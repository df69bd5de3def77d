"""Runs on the real data sets reach the published figures and agree with other code."""

import gzip
import json
import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

import osr_bench
from osr_bench.data.published.store import DataStore
from osr_bench.data.split import hold_out
from osr_bench_datasets.cifar10 import Cifar10
from osr_bench_datasets.mnist import Mnist
from osr_bench_methods.cssr import augmentation
from tools.odin_crop import NORMALISATION

ROOT = Path(__file__).parents[1]

DATA = os.environ.get("OSR_BENCH_TEST_DATA")
MODELS, OPENOOD = Path(DATA or "", "models"), Path(DATA or "", "openood")
FASHION = Path("/usr/share/datasets/fashion-mnist")


def import_cifar():
    for name in ("cifar10", "cifar100-test"):
        osr_bench.import_data(Path(DATA, name))


@pytest.mark.real_data
@pytest.mark.skipif(not DATA, reason="OSR_BENCH_TEST_DATA names no folder with the real data sets")
@pytest.mark.slow
def test_mnist_from_import_to_table_reaches_the_papers_figures(run_process):
    assert {"mnist", "omniglot", "cifar10"} <= set(
        run_process("data", "import", DATA).stdout.split()
    )
    done = run_process("run", "--method", "aosr,softmax", "--dataset", "mnist", "--format", "json")
    aosr = {cell["unknown"]: cell for cell in json.loads(done.stdout) if cell["method"] == "aosr"}
    for name, published in {"omniglot": 0.825, "mnist-noise": 0.953, "noise": 0.953}.items():
        assert aosr[name]["mean"] >= published
        assert aosr[name]["accuracy"] > 0.99
    assert aosr["noise"]["floor"] == pytest.approx(0.83, abs=0.06)
    run_process("verify")


@pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
@pytest.mark.slow
def test_fashion_mnist_as_a_users_class_folders(run):
    x, y = (
        np.frombuffer(
            gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes()),
            np.uint8,
            offset=header,
        )
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    names = {0: "T-shirt", 1: "trouser", 7: "sneaker", 8: "bag", 5: "sandal"}
    for index in np.flatnonzero(np.isin(y, list(names)))[:2000]:
        (folder := Path("fashion", names[y[index]])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(x.reshape(-1, 28, 28)[index]).save(folder / f"{index}.png")
    frame = run("aosr", "fashion", unknown="bag", preset="fast")
    assert (frame.accuracy > 0.9).all()
    assert (frame.macro_f1 > frame.floor).all()


@pytest.mark.real_data
@pytest.mark.skipif(not (DATA and MODELS.is_dir()), reason="OSR_BENCH_TEST_DATA has no models")
@pytest.mark.slow
def test_the_public_resnet20_scores_as_in_plain_pytorch_and_so_do_its_saved_outputs(
    run, run_process
):
    import_cifar()
    weights, mean, std = MODELS / "resnet20-12fca82f.th", "0.485,0.456,0.406", "0.229,0.224,0.225"
    words = "run", "--method", "mls", "--dataset", "cifar10", "--unknown", "cifar100"
    words += "--backbone", f"{MODELS}/tiny_resnet.py:ResNet20", "--checkpoint", weights
    options = "--set", f"backbone.mean={mean}", "--set", f"backbone.std={std}"
    assert " ".join(options) in run_process(*words, code=2).stderr
    done = run_process(*words, *options)
    assert "warning" not in done.stderr

    network = runpy.run_path(MODELS / "tiny_resnet.py")["ResNet20"]().eval()
    state = torch.load(weights, "cpu")["state_dict"]
    network.load_state_dict({name.removeprefix("module."): t for name, t in state.items()})

    @torch.no_grad()
    def logits(x):
        x = (x / 255 - np.array(mean.split(","), float)) / np.array(std.split(","), float)
        batches = torch.tensor(x).float().permute(0, 3, 1, 2).split(100)
        return torch.cat([network(batch) for batch in batches])

    known, unknown = Cifar10().known(DataStore()), Cifar10().unknown("cifar100", DataStore())
    train, test = known.train.load(), known.test.load()
    outputs = {"train_logits": logits(train.x[:2000]), "train_labels": train.y[:2000]}
    outputs |= {"val_logits": logits(train.x[2000:2200]), "val_labels": train.y[2000:2200]}
    outputs |= {"test_logits": logits(test.x), "test_labels": test.y}
    far = logits(unknown.load().x)
    from_outputs = run(
        "mls", outputs | {"unknown": {"far": {"logits": far}}}, backbone="given", results="given"
    )
    assert (from_outputs.accuracy[0], from_outputs.auroc[0]) == pytest.approx(
        (0.9173, 0.8811), abs=3e-4
    )

    # The checkpoint has learnt the training images, so test images set its threshold.
    tested = ~hold_out(test.y, 0.1)
    top, label = outputs["test_logits"][tested].max(1)
    auroc = roc_auc_score([1] * len(top) + [0] * len(far), torch.cat([top, far.amax(1)]))
    (row,) = osr_bench.load_results("results/local").query("decision == 'native'").itertuples()
    accuracy = (label.numpy() == test.y[tested]).mean()
    assert (row.accuracy, row.auroc) == pytest.approx((accuracy, auroc), abs=3e-4)
    assert row.known_recall == pytest.approx(0.95, abs=0.015)


@pytest.mark.real_data
@pytest.mark.skipif(not (DATA and MODELS.is_dir()), reason="OSR_BENCH_TEST_DATA has no models")
@pytest.mark.slow
def test_the_densenet_of_odins_authors_reaches_their_aurocs(run):
    """On 300 images of each kind, softmax's AUROC has a standard error of about 0.008."""
    for name in ("cifar10", "odin/LSUN_resize.tar.gz"):
        osr_bench.import_data(Path(DATA, name))
    known, lsun = Cifar10().known(DataStore()), Cifar10().unknown("lsun-resize", DataStore())
    test = known.test.load()
    data = {"unknown": {"lsun": lsun.load().x[1000:1300]}}
    for part, rows in {
        "train": slice(50),
        "val": slice(50, 100),
        "test": slice(1000, 1300),
    }.items():
        data |= {f"x_{part}": test.x[rows], f"y_{part}": test.y[rows]}
    frame = run(
        "softmax,odin",
        data,
        backbone=f"{MODELS}/dense_net.py:DenseNet100",
        checkpoint=MODELS / "densenet10.safetensors",
        set=NORMALISATION,
    )
    auroc = frame.groupby("method").auroc.mean()
    assert auroc["softmax"] == pytest.approx(0.954, abs=0.02)
    assert auroc["odin"] == pytest.approx(0.992, abs=0.01)


@pytest.mark.real_data
@pytest.mark.skipif(not (DATA and OPENOOD.is_dir()), reason="OSR_BENCH_TEST_DATA has no openood")
@pytest.mark.slow
def test_the_public_resnet20_on_openoods_lists(run_process):
    run_process("data", "import", OPENOOD)
    done = run_process(
        *("run", "--method", "mls", "--dataset", "openood-cifar10", "--format", "json"),
        *("--backbone", f"{MODELS}/tiny_resnet.py:ResNet20"),
        *("--checkpoint", MODELS / "resnet20-12fca82f.th", "--unknown", "near"),
        *("--set", "backbone.mean=0.485,0.456,0.406", "--set", "backbone.std=0.229,0.224,0.225"),
        env={name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"},
    )
    assert "50,000 training, 1,000 validation and 9,000 test" in done.stderr
    auroc = {c["unknown"]: c["mean"] for c in json.loads(done.stdout) if c["metric"] == "auroc"}
    assert auroc == pytest.approx({"cifar100": 0.8815, "tin": 0.9066, "near": 0.8940}, abs=3e-4)


@pytest.mark.real_data
@pytest.mark.skipif(not DATA, reason="OSR_BENCH_TEST_DATA names no folder with the real data sets")
@pytest.mark.slow
def test_recent_methods_agree_with_pytorch_ood_on_the_public_resnet20(run):
    pytest.importorskip("pytorch_ood")
    import_cifar()
    known, unknown = Cifar10().known(DataStore()), Cifar10().unknown("cifar100", DataStore())
    train, test = known.train.load(), known.test.load()
    data = {"x_train": train.x[:3000], "y_train": train.y[:3000]}
    data |= {"x_test": test.x[:400], "y_test": test.y[:400]}
    data |= {"x_val": test.x[400:500], "y_val": test.y[400:500]}
    counterparts = {"scale": "SCALE", "ash": "ASH", "gen": "GEN", "rmds": "RMD", "fdbd": "fDBD"}
    counterparts |= {"nci": "NCI", "nnguide": "NNGuide", "odin": "ODIN"}
    settings = {"SCALE.percentile": 0.85, "ASH.percentile": 0.9, "ASH.variant": "ash-b"}
    settings |= {"NCI.alpha": 1e-4, "NNGuide.k": 100}
    frame = run(
        [*counterparts, *(f"pytorch-ood:{name}" for name in counterparts.values())],
        data | {"unknown": {"near": unknown.load().x[::25]}},
        preset="fast",
        backbone=f"{MODELS}/tiny_resnet.py:ResNet20",
        checkpoint=MODELS / "resnet20-12fca82f.th",
        set={f"pytorch-ood:{name}": value for name, value in settings.items()}
        | {"nnguide.share": 1, "backbone.mean": [0.485, 0.456, 0.406]}
        | {"backbone.std": [0.229, 0.224, 0.225]},
    )
    auroc = frame.groupby("method").auroc.mean()
    assert auroc.min() > 0.7
    for method, name in counterparts.items():
        assert auroc[method] == pytest.approx(auroc[f"pytorch-ood:{name}"], abs=0.002)


@pytest.mark.real_data
@pytest.mark.skipif(not DATA, reason="OSR_BENCH_TEST_DATA names no folder with the real data sets")
@pytest.mark.slow
def test_cssrs_random_contrast_tells_noise_from_digits(run, monkeypatch):
    """One network's AUROC on noise varies too much between seeds to hold it to a fixed bound."""
    osr_bench.import_data(Path(DATA, "mnist"))
    known, noise = Mnist().known(DataStore()), Mnist().unknown("noise", DataStore())
    train, test = known.train.load(), known.test.load()
    data = {"x_train": train.x[:6000], "y_train": train.y[:6000]}
    data |= {"x_test": test.x[:500], "y_test": test.y[:500]}
    data |= {"unknown": {"noise": noise.load().x[:500]}}

    def auroc(folder):
        monkeypatch.setenv("OSR_BENCH_CACHE", f"{folder}-cache")
        return run("cssr", data, preset="fast", set={"cssr.recipe.epochs": 4}, results=folder).auroc

    with_contrast = auroc("with")[0]
    monkeypatch.setattr(augmentation, "with_random_contrast", lambda x: x)
    assert with_contrast > auroc("without")[0] + 0.1
    committed = osr_bench.load_results(ROOT / "results/reference/mnist")
    assert committed.query("method == 'cssr' and unknown.str.endswith('noise')").auroc.min() >= 0.8
