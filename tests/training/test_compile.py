"""Compiled training equals eager training, and a failing compiler is handled."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from osr_bench import OsrBenchError
from osr_bench.backbones import classifiers
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.training import compilation, hardware, loop
from osr_bench.training.batches import Batches
from osr_bench.training.hardware import Hardware
from osr_bench.training.trainer import Trainer, reseed

CPU = Hardware(torch.device("cpu"))
Y = np.arange(96) % 3
RECIPE = Recipe(network="mlp", widths=(8,), epochs=3, batch_size=16)


@pytest.fixture(scope="module")
def vectors(training_images):
    return training_images.mean((1, 2), dtype=np.float32)


def untrained_network(vectors, seed=0):
    reseed(seed)
    network = classifiers.build(Task(3, (3,), "smoke", RECIPE))
    loop.prepare(network, vectors)
    return network


def train_mlp(vectors, machine, seed=0, loss=classifiers.loss):
    """Return the trained weights, and whether the training was compiled."""
    network = untrained_network(vectors, seed)
    course = loop.train(network, loss, (vectors, Y), RECIPE, seed, machine)
    return network.state_dict(), course.compiled


def test_compiling_is_dropped_without_a_compiler(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert hardware.detect("cpu", compile=True).compile == "never"
    assert "needs a C++ compiler" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("epochs", "step_seconds", "scales", "compiles"),
    [(12, 0.1, (0.5, 0.75, 1), False), (12, 5, (1,), True), (12, 3, (1,), False)],
)
def test_by_default_only_a_long_training_is_compiled_and_that_time_is_kept_apart(
    vectors, epochs, step_seconds, scales, compiles, monkeypatch
):
    clock = SimpleNamespace(now=0.0, has_compiled=False)

    def loss(*arguments):
        clock.now += step_seconds if clock.now else 100  # The first step warms the device up.
        return classifiers.loss(*arguments)

    def compiled(*arguments):
        if not clock.has_compiled:
            clock.now, clock.has_compiled = clock.now + 40, True
        return compilation._call(*arguments)

    for module in (loop, compilation):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(compilation, "_compiled_call", compiled)
    recipe = RECIPE.changed(epochs=epochs, scales=scales)
    machine = replace(CPU, compile="if it pays")
    course = loop.train(untrained_network(vectors), loss, (vectors, Y), recipe, 0, machine)
    assert course.compiled == compiles
    assert course.compiling_seconds == (40 + step_seconds if compiles else 0)
    assert course.seconds + course.compiling_seconds == pytest.approx(clock.now)


def raise_compiler_error(*_):
    raise RuntimeError("Python.h: No such file or directory")


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_failing_compiler_is_an_error_only_if_it_was_asked_for(vectors, in_backward, monkeypatch):
    def compiled(*arguments):
        loss = compilation._call(*arguments) if in_backward else raise_compiler_error()
        loss.register_hook(raise_compiler_error)
        return loss

    monkeypatch.setattr(compilation, "_compiled", lambda: compiled)
    monkeypatch.setattr(compilation, "SECONDS_FOR_A_SIZE", 0)
    with pytest.warns(UserWarning, match=r"goes on without it.*Python\.h"):
        weights, was_compiled = train_mlp(vectors, replace(CPU, compile="if it pays"))
    assert not was_compiled
    torch.testing.assert_close(weights, train_mlp(vectors, CPU)[0], rtol=0, atol=0)
    with pytest.raises(OsrBenchError, match="Run without --compile"):
        train_mlp(vectors, replace(CPU, compile="always"))


def test_a_methods_own_error_is_not_blamed_on_the_compiler(vectors, monkeypatch):
    monkeypatch.setattr(compilation, "_compiled", lambda: compilation._call)
    with pytest.raises(ZeroDivisionError):
        train_mlp(vectors, replace(CPU, compile="always"), loss=lambda *_: 1 / 0)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("name", ["mlp", "convnet", "airnet", "plain", "resnet18"])
def test_a_built_in_backbone_compiles_to_one_graph_for_all_steps_and_seeds(
    training_images, vectors, name, bfloat16, monkeypatch
):
    graphs = []

    def backend(graph, example_inputs):
        graphs.append(graph)
        return graph.forward

    torch._dynamo.reset()
    compiled = torch.compile(compilation._call, backend=backend, fullgraph=True, dynamic=False)
    monkeypatch.setattr(compilation, "_compiled", lambda: compiled)
    x = vectors if name == "mlp" else training_images
    recipe = Recipe(network=name, widths=(16,), epochs=2, batch_size=16)
    hardware = replace(CPU, bfloat16=bfloat16, compile="always")
    watch = loop.Monitoring(validation=(x, Y))  # Uncompiled passes run between the epochs.
    for seed in (0, 1):
        network = classifiers.build(Task(3, x.shape[1:], "smoke", recipe))
        loop.prepare(network, x)
        assert loop.train(network, classifiers.loss, (x, Y), recipe, seed, hardware, watch).compiled
    torch._dynamo.reset()
    assert len(graphs) == 1


@pytest.mark.slow
def test_the_float32_head_gets_float32_gradients_when_compiled(vectors, monkeypatch):
    monkeypatch.setattr(
        compilation, "_compiled", lambda: torch.compile(compilation._call, backend="aot_eager")
    )

    def gradient(compile):
        machine = replace(CPU, bfloat16=True, compile=compile)
        batches = Batches(vectors, Y, RECIPE, 0, CPU.device)
        trainer = Trainer(untrained_network(vectors), classifiers.loss, batches, machine)
        trainer.gradients.backward(*next(batches.epoch(0)), torch.zeros(()))
        return trainer.network.model.head.weight.grad

    torch.testing.assert_close(gradient("always"), gradient("never"), rtol=1e-5, atol=1e-7)
    torch._dynamo.reset()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_compiled_training_equals_eager_training_and_is_reused_by_the_next_seed(vectors):
    from torch._dynamo.utils import counters

    counters.clear()
    for seed in (0, 1):
        weights, compiled = train_mlp(vectors, replace(CPU, compile="always"), seed)
        assert compiled
        torch.testing.assert_close(weights, train_mlp(vectors, CPU, seed)[0], rtol=1e-3, atol=1e-4)
    assert counters["stats"]["unique_graphs"] == 1
