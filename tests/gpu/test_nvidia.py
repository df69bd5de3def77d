"""A run names its device, and says why it cannot use an NVIDIA GPU."""

import os

import pytest
import torch

from osr_bench.training import devices, nvidia

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(answer, status)` gives this machine an `nvidia-smi`, and by default a GPU."""

    def machine(answer, status=0, *, has_gpu=True):
        program = tmp_path / "bin/nvidia-smi"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\necho '{answer}'\nexit {status}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        slot = tmp_path / "pci/0000:01:00.0"
        slot.mkdir(parents=True)
        (slot / "vendor").write_text("0x10de\n" if has_gpu else "0x8086\n")
        (slot / "class").write_text("0x030200\n")
        monkeypatch.setattr(nvidia, "PCI_DEVICES", slot.parent)

    return machine


@pytest.mark.parametrize(
    ("driver", "cuda", "expected"),
    [
        ("550.54.15", "13.0", ["needs driver 580", "driver is 550.54.15", "built for CUDA 12"]),
        ("580.65.06", None, ["built without CUDA", "built for CUDA 13"]),
        ("470.82.01", "12.8", ["too old", "Install driver 580"]),
        ("580.65.06", "13.0", ["does not start", "torch.cuda.init()"]),
    ],
)
def test_the_cause_and_the_remedy_are_named(machine, driver, cuda, expected):
    machine(f"NVIDIA A100, {driver}")
    cause = nvidia.why_unusable("2.9.1", cuda)
    assert all(part in cause for part in ["NVIDIA A100", *expected]), cause


def test_a_broken_driver_is_quoted(machine):
    machine("Failed to initialize NVML: Driver/library version mismatch", 18)
    assert "Driver/library version mismatch" in nvidia.why_unusable("2.9.1", "13.0")


@pytest.mark.parametrize(
    ("answer", "status", "has_gpu"),
    [("No devices were found", 6, True), ("NVIDIA-SMI has failed", 9, False)],
    ids=["hidden by a scheduler", "a login node"],
)
def test_no_gpu_is_no_fault(machine, answer, status, has_gpu):
    machine(answer, status, has_gpu=has_gpu)
    assert nvidia.why_unusable("2.9.1", "13.0") is None


def test_a_gpu_that_the_user_hid_is_no_fault(machine, monkeypatch, capsys):
    machine("NVIDIA A100, 470.82.01")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.device_named("auto").type == "cpu"
    assert not capsys.readouterr().err


def test_auto_says_once_why_it_uses_the_cpu_and_cuda_is_refused(machine, cli):
    machine("NVIDIA A100, 470.82.01")
    words = "run", "--method", "softmax,mls", "--dataset", "moons", "--preset", "smoke"
    assert "470.82.01, is too old" in cli(*words, "--device", "cuda", code=2).stderr
    log = cli(*words, "--executor", "inline").stderr
    assert log.count("470.82.01, is too old") == 1
    assert "Running on the CPU." in log
    assert log.count(" s on cpu") == 2


def test_a_run_names_its_gpu(imitated_gpu, run, capsys):
    with imitated_gpu():
        run(device="auto")
    log = capsys.readouterr().err
    assert "Running on cuda:0 (Imitated GPU)." in log
    assert " s on cuda:0" in log
