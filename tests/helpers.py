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
from osr_bench.runs.results import ResultsFolder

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
    return {p.parent.name: p.stat().st_mtime_ns for p in Path("cache").glob("networks/*/weights.*")}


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
