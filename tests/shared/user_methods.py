"""Methods as users write them, and what a test needs to call a method directly."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from osr_bench.method import Inputs, Task
from osr_bench.recipe import Recipe


@pytest.fixture(scope="session")
def method_file():
    def method_file(body="", name="Mine", file="mine.py", score="-inputs.logits.max(1)"):
        """A post-hoc method with `body` in its class. Returns its reference."""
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
    def network_file(file="mine.py", name="Mine", loss="F.cross_entropy(logits, y)", head=""):
        """A method with its own network. It logs each step, and stops at the progress in `stop`."""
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
    def logged_steps():
        return Path("steps").read_text().splitlines() if Path("steps").exists() else []

    return logged_steps


@pytest.fixture(scope="session")
def make_inputs():
    def make_inputs(y=(), **outputs):
        return Inputs(outputs, lambda: None, np.asarray(y, np.int64))

    return make_inputs


@pytest.fixture(scope="session")
def make_method():
    def make_method(cls, n_classes, **params):
        return cls(cls.Params(**params), Task(n_classes, (2,), "smoke", Recipe()))

    return make_method


@pytest.fixture(scope="session")
def slow_method_code():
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
