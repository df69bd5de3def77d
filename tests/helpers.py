import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
from PIL import Image

import osr_bench
from osr_bench.method import Inputs, Task
from osr_bench.recipe import Recipe
from osr_bench.results.folder import ResultsFolder

ROOT = Path(__file__).parent.parent
RELEASE = ROOT / "tests/fixtures/release-0.1.0"
BUILT_INS = ("softmax", "openmax", "aosr", "crosr", "cgdl")
COMMAND = (sys.executable, "-m", "osr_bench")
SMOKE = ("--preset", "smoke", "--device", "cpu")
INLINE = (*SMOKE, "--executor", "inline")


def run(method="softmax", dataset="moons", **settings):
    quick = {"preset": "smoke", "executor": "inline", "device": "cpu"}
    return osr_bench.run(method, dataset, **quick | settings)


def process(*words, code=0, **options):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    return done


def start(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes | options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def records(results="results/local"):
    return sorted(ResultsFolder(Path(results)).load().records, key=lambda record: record.key)


def cells(results="results/local", **options):
    return json.loads(osr_bench.table(results, format="json", **options))


def networks():
    """When each cached network was written."""
    return {
        p.parent.name: p.stat().st_mtime_ns for p in Path("cache").glob("networks/*/weights.json")
    }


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


def inputs(y=(), **outputs):
    return Inputs(outputs, lambda: None, np.asarray(y, np.int64))


def new(cls, n_classes, **params):
    return cls(cls.Params(**params), Task(n_classes, (2,), "smoke", Recipe()))


def picture(label, index, side=12):
    """An RGB image: the class's colour, plus noise that is the image's own."""
    colour = np.random.RandomState(label).randint(30, 226, 3)
    noise = np.random.RandomState([label, index]).randint(-30, 30, (side, side, 3))
    return Image.fromarray((colour + noise).astype(np.uint8))


def class_folders(root, classes=("cat", "dog", "fox"), count=10, first=0):
    for label, name in enumerate(classes):
        (Path(root) / name).mkdir(parents=True, exist_ok=True)
        for index in range(first, first + count):
            picture(label, index).save(Path(root) / name / f"{index}.png")
    return Path(root)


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


def steps():
    return Path("steps").read_text().splitlines() if Path("steps").exists() else []


def described(**sets):
    """A TOML data set of two known classes, with unknown sets named as given. Returns its path."""
    random, y = np.random.RandomState(0), np.arange(200) % 2
    x = random.normal(size=(200, 3)) + 4 * y[:, None]
    np.savez("known.npz", x_train=x[:160], y_train=y[:160], x_test=x[160:], y_test=y[160:])
    for centre in sets.values():
        np.save(f"{centre}.npy", np.random.RandomState(1).normal(centre, size=(30, 3)))
    listed = "".join(f"{name} = '{centre}.npy'\n" for name, centre in sets.items())
    Path("own.toml").write_text(f"known = 'known.npz'\n[unknown]\n{listed}")
    return "own.toml"


def edit(path, change):
    change(content := json.loads(Path(path).read_text(encoding="utf-8")))
    Path(path).write_text(json.dumps(content), encoding="utf-8")


LATE_DATASET = """
from pathlib import Path
import numpy as np
from osr_bench.dataset import Dataset, Known, Part
from osr_bench.errors import Unavailable

def part(seed, labelled=True):
    y = np.arange(200) % 2
    x = np.random.RandomState(seed).normal(size=(200, 4)) + 3 * y[:, None]
    return Part.of(x.astype(np.float32), y if labelled else None)

class Late(Dataset):
    unknown_sets = ("early", "late")
    def known(self, store):
        return Known(("a", "b"), (4,), part(0), part(1))
    def unknown(self, name, store):
        if name == "late" and not Path("arrived").exists():
            raise Unavailable("It is in the post.", "in the post")
        return part(len(name), False)
"""
