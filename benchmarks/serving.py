"""Time an exported detector on one photograph, against `predict` and against its bare network."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

import osr_bench
from benchmarks.measure import OSR_BENCH, Figure, ratios, side_by_side
from osr_bench.training.hardware import Hardware

METHODS = "aosr", "fdbd"
CLASSES, PER_CLASS = 54, 8  # The time of an answer does not depend on what the photographs show.
PAGE = Path(__file__).parents[1] / "docs/deploying.md"


def serving(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    photos, results = _made_up_photographs(scratch / "photos"), scratch / "serving"
    osr_bench.run(
        METHODS,
        str(photos),
        unknown="0",
        backbone="timm:resnet18.a1_in1k",
        pretrained=True,
        frozen=True,
        float32=True,
        results=results,
    )
    for method in METHODS:
        osr_bench.export_model(f"photos/{method}", scratch / method / "detector.onnx", results)
    osr_bench.export_model("photos/fdbd", scratch / "folder", results)
    yield _from_a_new_process(scratch, photos / "1/0.jpg")
    bare = _bare_network(scratch / "bare.onnx")
    for method in METHODS:
        x = np.zeros((1, 224, 224, 3), np.uint8)
        detector = _answerer(scratch / method / "detector.onnx", x)
        seconds, bare_seconds = side_by_side(detector, bare, rounds=15)
        yield Figure(
            f"One photograph with the loaded `{method}` graph",
            "timm's bare ResNet-18 in ONNX Runtime",
            ratios(seconds, bare_seconds),
            at_most=1.1,
            detail=f"{100 * median(seconds):.1f} ms against {100 * median(bare_seconds):.1f} ms",
        )


def _made_up_photographs(root: Path) -> Path:
    random = np.random.default_rng(0)
    for label in range(CLASSES + 1):
        (root / str(label)).mkdir(parents=True)
        pattern = random.uniform(0, 200, (4, 4, 3))
        for index in range(PER_CLASS):
            pixels = (pattern + random.uniform(0, 55, pattern.shape)).astype(np.uint8)
            Image.fromarray(pixels).resize((320, 240)).save(root / str(label) / f"{index}.jpg")
    return root


def _from_a_new_process(scratch: Path, photograph: Path) -> Figure:
    (client,) = re.findall(r"```python\n(# client.py\n.*?)```", PAGE.read_text(), re.DOTALL)

    def call(*words: str | Path) -> Callable[[], object]:
        return lambda: subprocess.run(words, cwd=scratch / "fdbd", capture_output=True, check=True)

    client_seconds, predict_seconds = side_by_side(
        call(sys.executable, "-c", client, photograph),
        call(*OSR_BENCH, "predict", scratch / "folder", photograph),
    )
    return Figure(
        "The client's speed on one photograph, from a new process",
        "`osr-bench predict` on an exported folder",
        ratios(predict_seconds, client_seconds),
        at_least=5,
        detail=f"{median(client_seconds):.2f} s against {median(predict_seconds):.2f} s",
    )


def _bare_network(path: Path) -> Callable[[], None]:
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=CLASSES).eval()
    x = torch.zeros(1, 3, 224, 224)
    torch.onnx.export(network, (x,), path, input_names=["x"], dynamo=True, verbose=False)
    return _answerer(path, x.numpy())


def _answerer(path: Path, x: Any) -> Callable[[], None]:
    """Return a function that passes `x` through the graph ten times."""
    import onnxruntime

    # The threads of a session that waits for its turn must not spin on the other session's cores.
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(str(path), options)

    def answer() -> None:
        for _ in range(10):
            session.run(None, {"x": x})

    return answer
