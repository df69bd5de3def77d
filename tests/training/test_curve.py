"""The training curve is measured, shown, recorded and written for TensorBoard."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import osr_bench
from osr_bench.backbones import classifiers
from osr_bench.core import progress
from osr_bench.method import Task
from osr_bench.training import loop
from osr_bench.training.hardware import Hardware
from osr_bench.training.trainer import reseed

CPU = Hardware(torch.device("cpu"))
Y = np.arange(96) % 3


def test_the_curve_holds_the_mean_loss_and_is_shown_and_changes_no_weight(
    small_recipes, training_images
):
    recipe = small_recipes["muon"].changed(widths=(8, 8), epochs=3, batch_size=32)
    losses, shown = [], []

    def loss(network, x, y, done):
        losses.append(F.cross_entropy(network(x)["logits"], y))
        return losses[-1]

    def trained(watch):
        reseed(0)
        network = classifiers.build(Task(3, training_images.shape[1:], "smoke", recipe))
        loop.prepare(network, training_images)
        return network, loop.train(network, loss, (training_images, Y), recipe, 0, CPU, watch).curve

    token = progress.listener.set(lambda stage: shown.append(str(stage)))
    network, curve = trained(loop.Monitoring(validation=(training_images[:45], Y[:45])))
    progress.listener.reset(token)
    means = torch.stack(losses).detach().view(3, 3).mean(1)
    np.testing.assert_allclose([epoch.loss for epoch in curve], means, 1e-4)
    assert f"epoch 3: loss {curve[2].loss:.4g}, validation accuracy" in shown[-1]
    torch.testing.assert_close(
        network.state_dict(), trained(loop.Monitoring())[0].state_dict(), rtol=0, atol=0
    )


@pytest.mark.slow
def test_a_record_keeps_the_curve_and_tensorboard_gets_it_from_new_cached_and_finished_runs(
    records, run
):
    events = pytest.importorskip("tensorboard.backend.event_processing.plugin_event_accumulator")
    run("mls", tensorboard="new")
    run("energy", tensorboard="cached")
    for _ in range(2):
        run("mls", tensorboard="finished")
    first, second = records()
    assert first.curve == second.curve
    assert [epoch.epoch for epoch in first.curve] == [*range(1, first.spec.recipe.epochs + 1)]
    for name in ("new", "cached", "finished"):
        (folder,) = Path(name).glob("moons/backbone-seed0-*")
        logged = events.EventAccumulator(str(folder)).Reload().Tensors("validation accuracy")
        read = [(event.step, event.tensor_proto.float_val[0]) for event in logged]
        np.testing.assert_allclose(read, [(e.epoch, e.accuracy) for e in first.curve], 1e-6)
    assert "training" in osr_bench.plot("moons/mls", "figures", training=True)[4].name


def test_without_tensorboard_the_extra_is_named_before_any_training(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(osr_bench.UsageError, match=r"osr-bench\[tensorboard\]"):
        run(tensorboard="logs")
