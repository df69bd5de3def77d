"""A user's code may put its network on the GPU itself."""

from pathlib import Path

import pytest
import torch

from osr_bench import UsageError

NETWORK = """
import torch
from torch import nn

def layers(num_classes):
    return nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, num_classes))

def plain(num_classes):
    return layers(num_classes)

def moved(num_classes):
    return layers(num_classes).cuda()

def wrapped(num_classes):
    return nn.DataParallel(layers(num_classes)).to("cuda")

def partly_wrapped(num_classes):
    network = layers(num_classes)
    network[0] = nn.DataParallel(network[0])
    return network.cuda()

def with_a_stray_tensor(num_classes):
    network, offset = layers(num_classes), torch.ones(2).cuda()
    network.forward = lambda x: nn.Sequential.forward(network, x - offset)
    return network
"""


@pytest.fixture(autouse=True)
def network_file(isolated):
    Path("net.py").write_text(NETWORK)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_function_may_move_or_wrap_its_network(cuda, run, device):
    def scores(name):
        frame = run(backbone=f"net.py:{name}", device=device, set={"backbone.epochs": 1})
        return frame.auroc.tolist()

    expected = scores("plain")
    for name in ("moved", "wrapped", "partly_wrapped"):
        assert scores(name) == pytest.approx(expected, abs=1e-3), name


@pytest.mark.slow
def test_a_method_may_move_its_own_network(cuda, run):
    Path("mine.py").write_text(
        "from osr_bench_methods.logitnorm import LogitNorm\n"
        "class Mine(LogitNorm):\n"
        "    def build(self, recipe):\n"
        "        return super().build(recipe).cuda()\n"
    )
    moved = run("mine.py:Mine", device="cuda").auroc.tolist()
    assert moved == pytest.approx(run("logitnorm", device="cuda").auroc.tolist(), abs=1e-3)


def test_a_tensor_that_cannot_be_moved_gets_advice_about_devices(imitated_gpu, run):
    with imitated_gpu(), pytest.raises(UsageError, match="register_buffer"):
        run(backbone="net.py:with_a_stray_tensor")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_without_a_gpu_the_advice_is_to_leave_the_move_out(run):
    with pytest.raises(UsageError, match=r"net\.py, line.*Leave out `\.cuda\(\)`"):
        run(backbone="net.py:moved")
