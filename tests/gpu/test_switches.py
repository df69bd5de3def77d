"""On a GPU, float32 is exact, and deterministic runs work with any usual network."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import osr_bench
from osr_bench.recipe import Recipe
from osr_bench.samples import rows
from osr_bench.training import switches
from osr_bench.training.batches import Batches


def precisions():
    backends = torch.backends
    operations = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul
    # The last two raise an error if torch's two sets of switches disagree.
    return [
        *(operation.fp32_precision for operation in operations),
        backends.cudnn.allow_tf32,
        torch.get_float32_matmul_precision(),
    ]


EXACT = ["ieee", "ieee", "ieee", False, "highest"]


@pytest.mark.parametrize("level", ["highest", "high", "medium"])
def test_tf32_is_off_within_the_block_and_the_callers_choice_returns(level):
    with switches.exact_float32():  # This block undoes the test's own change.
        torch.backends.cudnn.allow_tf32 = True
        torch.set_float32_matmul_precision(level)
        before = precisions()
        with switches.exact_float32():
            assert precisions() == EXACT
        assert precisions() == before


def test_runs_and_predictions_have_no_tf32_even_if_a_users_file_asks_for_it(run, method_file):
    method = method_file(score="seen(inputs)")
    with Path("mine.py").open("a") as file:
        file.write(
            "import torch\ntorch.set_float32_matmul_precision('high')\n"
            "def seen(inputs):\n"
            "    assert not torch.backends.cudnn.allow_tf32\n"
            "    assert not torch.backends.cuda.matmul.allow_tf32\n"
            "    return -inputs.logits.max(1)\n"
        )
    with switches.exact_float32():  # This block undoes the file's change.
        torch.backends.cudnn.allow_tf32 = True
        run(method)
        (record,) = Path("results/local").glob("moons/*.json")
        assert len(osr_bench.load_model(record, trust_code=True).predict(np.zeros((2, 2)))) == 2


UNREPEATABLE = {
    "bilinear": partial(F.interpolate, size=(9, 9), mode="bilinear", antialias=True),
    "bicubic": partial(F.interpolate, size=(4, 4), mode="bicubic", antialias=True),
    "average": torch.nn.AdaptiveAvgPool2d(4),
    "maximum": torch.nn.AdaptiveMaxPool2d(1),
    "reflection": torch.nn.ReflectionPad2d(1),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNREPEATABLE)
def test_a_deterministic_run_gets_the_gradients_that_cuda_refuses(cuda, name):
    x = torch.rand(2, 3, 6, 6)

    def gradient(device):
        leaf = x.to(device, copy=True).requires_grad_()
        y = UNREPEATABLE[name](leaf)
        assert y.device == leaf.device
        return torch.autograd.grad(y.square().sum(), leaf)[0].cpu()

    refusal = pytest.raises(RuntimeError, match="deterministic implementation")
    with switches.algorithms(torch.device("cpu"), deterministic=True), refusal:
        gradient(cuda)
    with switches.algorithms(cuda, deterministic=True):
        torch.testing.assert_close(gradient(cuda), gradient("cpu"))


@pytest.mark.slow
def test_odin_is_deterministic_on_a_network_that_resizes_and_pools(cuda, run, network_reference):
    frame = run(
        "odin",
        "digits",
        backbone=network_reference("Small"),
        set={"backbone.input_size": 12, "backbone.epochs": 1},
        device="cuda",
        deterministic=True,
    )
    assert frame.auroc.between(0, 1).all()


def test_a_copy_from_memory_that_is_not_pinned_blocks(monkeypatch):
    monkeypatch.setattr(rows, "RESIDENT_BYTES", 0)
    waits, real_to = [], torch.Tensor.to

    def to(tensor, *arguments, non_blocking=False, **options):
        waits.append(not non_blocking)
        return real_to(tensor, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", to)
    x, y = np.zeros((8, 2), np.float32), np.arange(8) % 2
    batches = Batches(x, y, Recipe(network="mlp", batch_size=4), 0, torch.device("cpu"))
    assert len(list(batches.epoch(0))) == 2
    assert set(waits) == {True}
