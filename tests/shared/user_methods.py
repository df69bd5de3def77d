"""These fixtures write methods as users do, and let a test call a method directly."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from osr_bench.method import Inputs, Task
from osr_bench.recipe import Recipe


@pytest.fixture(scope="session")
def method_file():
    """`method_file(body)` writes a post-hoc method around `body`, and returns its reference."""

    def method_file(body="", name="Mine", file="mine.py", score="-inputs.logits.max(1)"):
        Path(file).write_text(
            "import os, signal, time\nfrom pathlib import Path\nimport numpy as np\n"
            "from osr_bench import Method, Params, Prediction\n"
            f"class {name}(Method):\n"
            "    def predict(self, inputs):\n"
            f"        return Prediction(inputs.logits.argmax(1), {score})\n"
            + textwrap.indent(textwrap.dedent(body), "    ")
        )
        return f"{file}:{name}"

    return method_file


@pytest.fixture(scope="session")
def network_file():
    """`network_file()` writes a method that has its own network, and returns its reference.

    The method logs each training step in the file `steps`. If the file `stop` exists, training is
    interrupted once its progress exceeds the number in that file.
    """

    def network_file(file="mine.py", name="Mine", loss="F.cross_entropy(logits, y)", head=""):
        Path(file).write_text(
            f"{head}\nfrom pathlib import Path\nimport torch.nn.functional as F\n"
            "from osr_bench import NetworkMethod, Params, Prediction\n"
            "from osr_bench.networks import Classifier\n"
            f"class {name}(NetworkMethod):\n"
            "    detector_params = ('shift',)\n"
            "    class Params(Params):\n"
            "        shift: float = 0\n"
            "    def build(self, recipe):\n"
            "        return Classifier(recipe, self.task.shape, self.task.n_classes)\n"
            "    def loss(self, network, x, y, progress):\n"
            "        if Path('stop').exists() and progress > float(Path('stop').read_text()):\n"
            "            raise KeyboardInterrupt\n"
            "        with open('steps', 'a') as log: print(float(progress), file=log)\n"
            "        logits = network(x)['logits']\n"
            f"        return {loss}\n"
            "    def predict(self, inputs):\n"
            "        score = self.params.shift - inputs.logits.max(1)\n"
            "        return Prediction(inputs.logits.argmax(1), score)\n"
        )
        return f"{file}:{name}"

    return network_file


@pytest.fixture(scope="session")
def logged_steps():
    """`logged_steps()` returns the lines of the file `steps`, one for each training step."""

    def logged_steps():
        return Path("steps").read_text().splitlines() if Path("steps").exists() else []

    return logged_steps


@pytest.fixture(scope="session")
def make_inputs():
    """`make_inputs(y, **outputs)` returns `Inputs` with labels and outputs, but no samples."""

    def make_inputs(y=(), **outputs):
        return Inputs(outputs, lambda: None, np.asarray(y, np.int64))

    return make_inputs


@pytest.fixture(scope="session")
def make_method():
    """`make_method(cls, n_classes, **params)` builds a method for a task on vectors of two."""

    def make_method(cls, n_classes, **params):
        return cls(cls.Params(**params), Task(n_classes, (2,), "smoke", Recipe()))

    return make_method


@pytest.fixture(scope="session")
def slow_method_code():
    """Return the code of a method that logs its steps, and is slow while the file `slow` exists."""
    return """
import time
from pathlib import Path
import torch.nn.functional as F
from osr_bench import NetworkMethod, Prediction
from osr_bench.networks import Classifier

class Slow(NetworkMethod):
    def build(self, recipe):
        return Classifier(recipe, self.task.shape, self.task.n_classes)
    def loss(self, network, x, y, progress):
        with open("steps", "a") as log:
            print(self.task.seed, float(progress), file=log)
        time.sleep(0.01 * Path("slow").exists())
        return F.cross_entropy(network(x)["logits"], y)
    def predict(self, inputs):
        return Prediction(inputs.logits.argmax(1), -inputs.logits.max(1))
"""
