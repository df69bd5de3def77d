import argparse
import collections
import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import checkpoints


def random_state(seed, n_classes=2):
    """Return tensors that have the names and shapes of the network `Small`."""
    torch.manual_seed(seed)
    first = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    second, fc = nn.Sequential(nn.Conv2d(4, 6, 3)), nn.Linear(24, n_classes)
    return nn.ModuleDict({"first": first, "second": second, "fc": fc}).state_dict()


STATE, OTHER_STATE = random_state(0), random_state(1)


class AttributeDict(dict):
    """Lightning keeps its hyperparameters in a class like this."""


class CallsWhenUnpickled:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def prefixed(prefix, state=STATE):
    return {prefix + name: tensor for name, tensor in state.items()}


@pytest.fixture(scope="module")
def save_and_load(nets):
    def save_and_load(content, **options):
        torch.save(content, "net.pt")
        note = checkpoints.load(network := nets.Small(), Path("net.pt"), **options)
        return network.state_dict(), note

    return save_and_load


TRAINER_OBJECTS = {
    "args": argparse.Namespace(lr=0.1, out=Path("runs")),
    "best": np.float64(0.9),
    "history": np.arange(3.0),
    "hyper_parameters": AttributeDict(lr=0.1),
    "meters": collections.defaultdict(list, loss=[1.0]),
    "optimizer": {"state": {0: {"momentum_buffer": torch.ones(2)}}},
    "rng": torch.get_rng_state(),
}
CHECKPOINTS = {
    "plain": STATE,
    "DataParallel": {"state_dict": prefixed("module.")},
    "compiled": {"net": prefixed("_orig_mod.module.")},
    "one part wrapped": {n.replace("first.", "first.module."): t for n, t in STATE.items()},
    "without counters": {n: t for n, t in STATE.items() if "num_batches" not in n},
    "among a trainer's objects": {"model": STATE, **TRAINER_OBJECTS},
    "timm": {"state_dict_ema": OTHER_STATE, "state_dict": STATE, "args": TRAINER_OBJECTS["args"]},
    "Lightning": {"state_dict": prefixed("ema_model.", OTHER_STATE) | prefixed("model.")},
    "EMA alone": {"model_ema": prefixed("module.") | {"n_averaged": torch.tensor(3)}},
}


@pytest.mark.parametrize("form", CHECKPOINTS)
def test_a_checkpoint_loads_as_trainers_save_it(save_and_load, form):
    torch.testing.assert_close(save_and_load(CHECKPOINTS[form])[0], STATE)


def test_older_and_safetensors_files_load(nets):
    torch.save(
        {"model": STATE, "args": argparse.Namespace(a=1)},
        "old.pth",
        _use_new_zipfile_serialization=False,
    )
    safetensors.torch.save_file(prefixed("module."), "net.safetensors")
    for name in ("old.pth", "net.safetensors"):
        checkpoints.load(network := nets.Small(), Path(name))
        torch.testing.assert_close(network.state_dict(), STATE)


def test_other_weights_in_the_file_are_named_and_can_be_chosen(save_and_load):
    assert "--set backbone.entry=state_dict_ema" in save_and_load(CHECKPOINTS["timm"])[1]
    torch.testing.assert_close(
        save_and_load(CHECKPOINTS["timm"], entry="state_dict_ema")[0], OTHER_STATE
    )
    with_loss = {"state_dict": prefixed("model.") | {"criterion.weight": torch.ones(2)}}
    torch.testing.assert_close(save_and_load(with_loss, entry="state_dict.model")[0], STATE)
    with pytest.raises(UsageError, match=r"no entry 'ema'.*state_dict_ema, state_dict"):
        save_and_load(CHECKPOINTS["timm"], entry="ema")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            {n: t for n, t in STATE.items() if n != "fc.bias"},
            "1 tensor is missing, such as 'fc.bias'",
        ),
        (STATE | {"third.weight": torch.ones(1)}, "1 tensor is left over, such as 'third.weight'"),
        (prefixed("model.") | {"scale": torch.ones(1)}, "left over, such as 'scale'.*entry=model"),
        (random_state(0, 3), "2 tensors are of another shape, such as 'fc.weight'"),
        ({"student": STATE, "teacher": OTHER_STATE}, "several networks.*'student' and 'teacher'"),
        (nn.Linear(1, 1), "plain tensors"),
        ([1, 2], "plain tensors"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_before_any_run(
    cached_networks, network_reference, content, cause, on_pets
):
    torch.save(content, "net.pt")
    with pytest.raises(UsageError, match=cause):
        on_pets(backbone=network_reference("Small"), checkpoint="net.pt")
    assert not cached_networks()


def test_no_object_in_a_checkpoint_is_ever_made(save_and_load):
    harmless = save_and_load(
        {"model": STATE, "x": CallsWhenUnpickled(exec, ("open('made', 'w').close()",))}
    )
    torch.testing.assert_close(harmless[0], STATE)
    with pytest.raises(UsageError, match="plain tensors"):
        save_and_load({"model": STATE, "x": CallsWhenUnpickled(os.mkdir, ("made",))})
    assert not Path("made").exists()


def test_a_checkpoint_is_used_as_it_is_in_float32(
    as_batch,
    cells,
    network_reference,
    pet_images,
    records,
    save_checkpoint,
    trained_network,
    on_pets,
):
    network = trained_network()
    settings = {"backbone.mean": [0.1, 0.2, 0.3], "backbone.std": [0.5]}
    on_pets(
        backbone=network_reference("Small"),
        checkpoint=save_checkpoint(network),
        set=settings,
        preset="fast",
    )
    logits = network((as_batch() - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)) / 0.5).detach()
    score = osr_bench.load_model("pets/mls", device="cpu").predict(pet_images).score
    np.testing.assert_allclose(score, -logits.amax(1), rtol=1e-5)
    assert cells()[0]["weights"].startswith("checkpoint")
    assert records()[0].hardware["precision"] == "float32"


def test_a_head_for_other_classes_needs_a_probe_or_fine_tuning(
    network_reference, save_checkpoint, trained_network, on_pets
):
    options = {
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network(order=range(5))),
    }
    with pytest.raises(UsageError, match="add --frozen"):
        on_pets(**options)
    assert (on_pets(**options, frozen=True).accuracy == 1).all()
    assert (on_pets(**options, set={"backbone.epochs": 2}).accuracy == 1).all()


@pytest.mark.slow
def test_openoods_resnet18_loads_into_the_built_in_one(as_batch, pet_images, on_pets):
    from torchvision.models import resnet18

    network = resnet18(num_classes=2).eval()
    network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    state = {n.replace("downsample", "shortcut"): t for n, t in network.state_dict().items()}
    torch.save(state, "best.ckpt")
    settings = {"backbone.mean": [0.5], "backbone.std": [0.25]}
    on_pets(backbone="resnet18", checkpoint="best.ckpt", set=settings)
    score = osr_bench.load_model("pets/mls", device="cpu").predict(pet_images).score
    np.testing.assert_allclose(
        score, -network((as_batch() - 0.5) / 0.25).amax(1).detach(), atol=1e-5
    )
    on_pets(backbone="resnet18", checkpoint="best.ckpt", results="measured")
    stem = osr_bench.load_model("pets/mls", "measured").network.module.model.encoder.stem[0]
    assert 0.1 < stem.mean.min() < stem.mean.max() < 0.9  # The mean is the training set's.


def test_a_network_of_ours_is_a_checkpoint_too(run):
    run("mls")
    osr_bench.export_model("moons/mls", "model")
    run("mls", checkpoint="model/network.safetensors", results="again")
    x = np.random.RandomState(0).normal(size=(20, 2))
    first, again = osr_bench.load_model("model"), osr_bench.load_model("moons/mls", "again")
    np.testing.assert_allclose(again.predict(x).score, first.predict(x).score, atol=1e-6)


LOGIT_CLASSES = [2, 0, 1]  # Logit 0 stands for the class c2.


@pytest.mark.parametrize(
    ("order", "text"),
    [
        ("c2,c0,c1", None),
        (["C2", "c0", "c1"], None),
        ({"c0": 1, "c1": 2, "c2": 0}, None),
        ("classes.txt", "\ufeffc2\r\nc0 \r\n\r\nc1\r\n"),
        ("classes.json", json.dumps({"0": "c2", "1": "c0", "2": "c1"})),
    ],
)
def test_the_class_order_can_be_given(
    class_folders, network_reference, run, save_checkpoint, trained_network, order, text
):
    data = class_folders("data", ("c0", "c1", "c2", "c3"))
    if text:
        Path(order).write_text(text, encoding="utf-8", newline="")
    options = {
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network(order=LOGIT_CLASSES)),
    }
    assert (run("react", data, unknown="c3", class_order=order, **options).accuracy == 1).all()


def test_a_wrong_class_order_or_a_chance_accuracy_is_explained(
    class_folders, network_reference, records, run, save_checkpoint, trained_network
):
    data = class_folders("data", ("c0", "c1", "c2", "c3"))
    options = {
        "unknown": "c3",
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network(order=LOGIT_CLASSES)),
    }
    for wrong_order in (None, "c1,c0,c2"):
        with pytest.raises(UsageError, match="--class-order c2,c0,c1"):
            run("mls", data, class_order=wrong_order, **options)
    options["checkpoint"] = save_checkpoint(trained_network(order=range(3)))
    run("mls", data, **options, set={"backbone.std": [1000]}, results="flat")
    assert "near chance" in (warning := records("flat")[0].warnings[0])
    assert all(cause in warning for cause in ("class order", "normalisation", "image size"))
    for order, cause in (
        ("c0,c1", "'c2' nowhere"),
        ("c0,c0,c1", "'c0' twice"),
        ("a.txt", "no file"),
    ):
        with pytest.raises(UsageError, match=cause):
            run("mls", data, class_order=order, **options)


def test_seeds_of_one_fixed_network_count_once_unless_the_method_is_random(
    cached_networks, cells, network_reference, save_checkpoint, trained_network, on_pets
):
    options = {
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network()),
    }
    on_pets("mls,energy,aosr", seeds="0-2", set={"aosr.steps": 5, "aosr.trees": 2}, **options)
    assert [(cell["n"], cell["sd"] is None) for cell in cells()] == [
        (3, False),
        (1, True),
        (1, True),
    ]
    assert len(cached_networks()) == 1
    assert "All seeds share one network" in osr_bench.table()
    assert osr_bench.compare("mls", "energy").verdict.item() == "not tested"  # on six samples
