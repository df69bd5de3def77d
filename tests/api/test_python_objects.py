"""The Python API takes modules, classes and arrays as they are."""

import os
import subprocess
import sys
from collections import deque
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import StandardScaler

import osr_bench
from osr_bench import UsageError
from osr_bench.core.user_code import held_objects


@pytest.fixture(scope="module")
def images_and_labels(picture):
    def images_and_labels(count, first=0, labels=(0, 1)):
        y = np.resize(labels, count)
        return np.stack([picture(label, first + index) for index, label in enumerate(y)]), y

    return images_and_labels


@pytest.fixture(scope="module")
def pet_dataset(images_and_labels):
    def pet_dataset(convert=lambda x: x):
        (x, y), (x_test, y_test), (foxes, _) = (
            images_and_labels(20),
            images_and_labels(10, 50),
            images_and_labels(6, labels=(2,)),
        )
        known = {
            "x_train": convert(x),
            "y_train": y,
            "x_test": convert(x_test),
            "y_test": list(y_test),
        }
        return known | {"name": 'my "pets"', "unknown": {"foxes": convert(foxes)}}

    return pet_dataset


def test_a_trained_module_is_benchmarked_as_it_is_and_left_alone(
    as_batch, batch_sizes_seen, pet_dataset, pet_images, run, trained_network
):
    module = torch.nn.DataParallel(trained_network()).train()
    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    frame = osr_bench.run("mls", pet_dataset(), backbone=module, device="cpu")
    assert (frame.accuracy == 1).all()
    assert module.training
    torch.testing.assert_close(module.state_dict(), state)
    score = osr_bench.load_model(frame.key[0], device="cpu").predict(pet_images).score
    np.testing.assert_allclose(score, -module.eval()(as_batch()).amax(1).detach(), rtol=1e-5)
    assert osr_bench.verify("results/local") == {Path(frame.path[0]).relative_to(Path.cwd()): []}

    batch_sizes_seen()
    assert run("mls", pet_dataset(as_batch), backbone=module, preset="fast").key[0] == frame.key[0]
    assert not batch_sizes_seen()
    with torch.no_grad():
        module.module.fc.bias += 1
    assert run("mls", pet_dataset(), backbone=module, preset="fast").key[0] != frame.key[0]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_gives_its_logits_alone(pet_dataset, run, trained_network):
    parts = list(trained_network().children())
    module = torch.jit.script(torch.nn.Sequential(*parts[:2], torch.nn.Flatten(), parts[2]))
    assert (run("mls", pet_dataset(), backbone=module).accuracy == 1).all()
    with pytest.raises(UsageError, match="knn needs the backbone's embeddings"):
        run("knn", pet_dataset(), backbone=module)


def test_a_class_is_trained_and_two_arrays_are_a_data_set(images_and_labels, nets, records, run):
    frame = run("mls", images_and_labels(60, labels=(0, 1, 2)), unknown="2", backbone=nets.Small)
    assert (frame.accuracy == 1).all()
    assert records()[0].spec.recipe.epochs > 0


def test_a_wrong_object_says_why(as_batch, pet_dataset, pet_images, run, trained_network):
    settings_by_cause = {
        "before any normalisation": {"dataset": pet_dataset(lambda x: (as_batch(x) - 0.5) / 0.2)},
        "with their labels": {"dataset": pet_images},
        "Weights go in --checkpoint": {"backbone": trained_network().state_dict()},
        "cannot go to Slurm": {"backbone": trained_network(), "executor": "slurm"},
    }
    for cause, settings in settings_by_cause.items():
        with pytest.raises(UsageError, match=cause):
            run(**{"dataset": pet_dataset()} | settings)


NOTEBOOK_CELL = """
import numpy as np, osr_bench
SCALE, calls = 2.0, []
def top(logits): return logits.max(1)
class Mine(osr_bench.Method):
    class Params(osr_bench.Params):
        shift: float = 0
    def predict(self, inputs):
        calls.append(1)
        return osr_bench.Prediction(inputs.logits.argmax(1), -SCALE * top(inputs.logits))
"""


def method_from_cell(source=NOTEBOOK_CELL):
    exec(source, scope := {"__name__": "a notebook"})
    return scope["Mine"]


def test_an_edited_cell_is_a_new_run_and_a_repeated_one_is_not(records, run):
    run(first := method_from_cell())
    same = [
        first,
        method_from_cell(),
        method_from_cell("\n\n" + NOTEBOOK_CELL),
        method_from_cell(NOTEBOOK_CELL.replace("): return", '): "Top."; return')),
    ]
    edits = [("2.0", "3.0"), ("max(1)", "min(1)"), ("-SCALE", "SCALE")]
    edited = [method_from_cell(NOTEBOOK_CELL.replace(*edit)) for edit in edits]
    assert len({held_objects.digest(cls) for cls in same}) == 1
    assert len({held_objects.digest(cls) for cls in (first, *edited)}) == 4
    run(method_from_cell())
    run(edited[0])
    assert len(records()) == 2


MODULE_CHANGES = {
    "unsaved buffer": lambda net, n: net.register_buffer("shift", torch.ones(n), persistent=False),
    "private attribute": lambda net, n: setattr(net, "_shift", n),
    "private attribute of a part": lambda net, n: setattr(net.fc, "_shift", torch.ones(n)),
    "float64": lambda net, n: setattr(net, "shift", torch.tensor(1 + n * 1e-12, dtype=float)),
    "sparse": lambda net, n: setattr(net, "_graph", torch.eye(n).to_sparse()),
    "function": lambda net, n: setattr(net, "act", [torch.relu, torch.tanh][n - 1]),
    "dtype": lambda net, n: setattr(net, "kind", [torch.half, torch.float][n - 1]),
    "deque": lambda net, n: setattr(net, "steps", deque([n])),
    "data frame": lambda net, n: setattr(net, "table", pd.DataFrame({"a": [n]})),
    "bound method": lambda net, n: setattr(net, "scale", StandardScaler().fit([[n]]).transform),
}


@pytest.mark.parametrize("change", MODULE_CHANGES.values(), ids=MODULE_CHANGES)
def test_all_that_a_module_holds_is_part_of_its_identity(nets, change):
    def digest(number):
        change(net := nets.Small(), number)
        return held_objects.digest(net)

    assert digest(1) == digest(1) != digest(2)


@pytest.mark.slow
def test_a_compiled_module_has_a_steady_identity(nets):
    assert held_objects.digest(torch.compile(nets.Small())) == held_objects.digest(
        torch.compile(nets.Small())
    )


@pytest.mark.parametrize(
    "body",
    [
        "return settings.inner.SHIFT",
        "return getattr(settings.inner, 'SHIFT')",
        "return [settings.inner.SHIFT for _ in x]",
        "import settings; return settings.inner.SHIFT",
        "from settings import inner; return inner.SHIFT",
    ],
)
def test_an_imported_setting_is_part_of_an_objects_identity(body, monkeypatch):
    settings = ModuleType("settings")
    settings.inner = ModuleType("settings.inner")
    monkeypatch.setitem(sys.modules, "settings", settings)
    exec(f"def read(x): {body}", scope := {"__name__": "a notebook", "settings": settings})
    digests = []
    for shift in (1, 1, 2):
        settings.inner.SHIFT = shift
        digests.append(held_objects.digest(scope["read"]))
    assert digests[0] == digests[1] != digests[2]


def test_an_export_of_objects_loads_where_they_are_passed_again(
    pet_dataset, nets, pet_images, run, trained_network, monkeypatch
):
    frame = run(method_from_cell(), pet_dataset(), backbone=trained_network())
    before = osr_bench.load_model(frame.key[0]).predict(pet_images)
    osr_bench.export_model(frame.key[0], "model")
    monkeypatch.setattr(held_objects, "_held", {})
    with pytest.raises(UsageError, match=r"another Python process. Pass it again"):
        osr_bench.load_model("model")
    model = osr_bench.load_model("model", method=method_from_cell(), backbone=nets.Small())
    assert model.predict(pet_images).equals(before)


UNGUARDED_SCRIPT = (
    NOTEBOOK_CELL
    + """
with open("starts", "a") as log: print("x", file=log)
frame = osr_bench.run(METHOD, "moons", preset="smoke", device="cpu")
print(frame.method[0], frame.auroc.notna().all())
"""
)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["Mine", "'script.py:Mine'"])
def test_a_script_without_a_main_guard_does_not_run_itself_again_and_again(method):
    Path("script.py").write_text(UNGUARDED_SCRIPT.replace("METHOD", method))
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=100
    )
    if method == "Mine":
        assert (done.stdout, Path("starts").read_text()) == ("Mine True\n", "x\n")
    else:
        assert 'if __name__ == "__main__"' in done.stderr
        assert Path("starts").read_text() == "x\nx\n"


@pytest.mark.slow
def test_a_jupyter_kernel_passes_its_own_module_method_and_arrays(records):
    manager = pytest.importorskip("jupyter_client.manager")
    environment = os.environ | {"IPYTHONDIR": "ipython", "JUPYTER_RUNTIME_DIR": "jupyter"}
    kernel, client = manager.start_new_kernel(env=environment)
    network = """
import torch
from sklearn.datasets import load_digits
x, y = load_digits(return_X_y=True)
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = torch.nn.Linear(64, 32), torch.nn.Linear(32, 8)
    def forward(self, x):
        return self.head(self.body(x / 16).relu())
torch.manual_seed(0)
net, known = Net(), np.flatnonzero(y < 8)
train, val, test = known[::2], known[1::4], known[3::4]
optimiser = torch.optim.Adam(net.parameters(), 0.02)
for step in range(100):
    logits = net(torch.tensor(x[train]).float())
    torch.nn.functional.cross_entropy(logits, torch.tensor(y[train])).backward()
    optimiser.step()
    optimiser.zero_grad()
"""
    use = """
data = dict(x_train=x[train], y_train=y[train], x_test=x[test], y_test=y[test], unknown=x[y > 7])
data |= dict(x_val=x[val], y_val=y[val])
frame = osr_bench.run([Mine, "react"], data, backbone=net, device="cpu")
own = (net(torch.tensor(x[test]).float()).argmax(1).numpy() == y[test]).mean()
assert own > 0.9 and (frame.accuracy == own).all()
assert len(osr_bench.load_model("arrays/Mine").predict(x[:3])) == 3
"""
    try:
        for source in (NOTEBOOK_CELL, network, use, NOTEBOOK_CELL, use):
            reply = client.execute_interactive(
                source, timeout=120, output_hook=lambda message: None
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert sorted(record.spec.method for record in records()) == ["Mine", "react"]
