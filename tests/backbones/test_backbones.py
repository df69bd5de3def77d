from pathlib import Path

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import hub
from osr_bench.errors import Unavailable
from tests.helpers import cells, class_folders, picture, records, run

FEW = {"backbone.epochs": 1}


@pytest.mark.slow
def test_a_timm_backbone_trains_from_scratch_and_a_misspelt_one_is_caught():
    frame = run("softmax", "digits", backbone="timm:test_resnet", set={"backbone.epochs": 6})
    assert (frame.accuracy > 0.6).all()
    with pytest.raises(UsageError, match="Did you mean 'resnet18'"):
        run("softmax", "digits", backbone="timm:resnt18")


@pytest.mark.slow
def test_pretrained_runs_start_from_timms_weights_and_are_ranked_apart():
    import timm

    try:
        path = hub.published_file("resnet18.a1_in1k", offline=True)
    except Unavailable:
        pytest.skip("needs `hf download timm/resnet18.a1_in1k model.safetensors`")
    pets = class_folders("pets")
    run(
        "softmax",
        pets,
        unknown="fox",
        backbone="timm:resnet18.a1_in1k",
        pretrained=True,
        set={"backbone.epochs": 0},
    )
    model = osr_bench.load_model("pets/softmax", device="cpu")
    theirs = timm.create_model("resnet18", checkpoint_path=str(path)).conv1.weight
    torch.testing.assert_close(model.network.module.model.conv1.weight, theirs)
    run("softmax", pets, unknown="fox", set=FEW)
    assert [cell["weights"] for cell in cells()] == ["pretrained", "scratch"]
    assert "may have seen the unknown classes" in osr_bench.table()


def test_a_users_checkpoint_is_used_as_it_is(monkeypatch):
    import timm

    monkeypatch.setattr("osr_bench.training.hardware._has_bfloat16", lambda device: False)
    torch.manual_seed(0)
    theirs, other = (timm.create_model("test_resnet", num_classes=2).eval() for _ in range(2))
    torch.save({"state_dict": {f"module.{k}": v for k, v in theirs.state_dict().items()}}, "net.pt")
    pets = class_folders("pets")
    run("mls", pets, unknown="fox", backbone="timm:test_resnet", checkpoint="net.pt")
    x = np.stack([picture(index % 3, index) for index in range(6)])
    mean, std = (torch.tensor(theirs.pretrained_cfg[name]) for name in ("mean", "std"))
    batch = ((torch.from_numpy(x) / 255 - mean) / std).permute(0, 3, 1, 2)
    score = osr_bench.load_model("pets/mls", device="cpu").predict(x).score
    right, wrong = (
        np.abs(score + n(batch).amax(1).detach().numpy()).max() for n in (theirs, other)
    )
    assert right < 1e-5
    assert wrong > 1e-3  # an unrelated network misses that tolerance by far
    assert records()[0].spec.recipe.epochs == 0
    assert cells()[0]["weights"].startswith("checkpoint")


@pytest.mark.parametrize(
    ("content", "cause"),
    [({"w": torch.ones(1)}, "does not fit"), (torch.nn.Linear(1, 1), "plain tensors")],
)
def test_a_wrong_checkpoint_says_why(content, cause):
    torch.save(content, "net.pt")
    with pytest.raises(osr_bench.RunFailed):
        run(checkpoint=Path("net.pt"))
    assert cause in cells()[0]["reason"]
