"""Score ImageNet-crop at 36×36 on the DenseNet of ODIN's authors, as they did.

A run gives all its images one size, so the large images get a run of their own. Their scores are
then measured against the known samples' scores from the runs in `results/densenet`.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import osr_bench
from osr_bench.data.published.store import DataStore
from osr_bench.evaluation.operating import CALIBRATED
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder
from osr_bench_datasets import odin
from osr_bench_datasets.cifar10 import CIFAR10, CLASSES
from tools.committed_results import RESULTS

FIGURES = RESULTS / "densenet/imagenet-crop-36.csv"
METHODS = "softmax", "odin"
IMAGES = slice(1000, 4000)  # The authors skip the first 1,000 images too.
NORMALISATION = {
    "backbone.mean": [0.49137, 0.48235, 0.44667],
    "backbone.std": [0.24706, 0.24353, 0.26157],
}


def predictions_of(method: str, dataset: str, results: Path) -> predictions.Predictions:
    file = ResultsFolder(results).find(f"{dataset}/{method}")[0]
    return predictions.load(file.content, file.path)


def large_images() -> dict[str, Any]:
    """Return ImageNet-crop as a data set, with a few padded known images that no figure uses."""
    store = DataStore()
    known = store.get(CIFAR10)["train"].load()
    x = np.pad(known.x[:300], ((0, 0), (2, 2), (2, 2), (0, 0)), "reflect")
    assert known.y is not None
    data: dict[str, Any] = {"name": "large"}
    for index, part in enumerate(("train", "val", "test")):
        data |= {f"x_{part}": x[index::3], f"y_{part}": known.y[index:300:3]}
    crop = store.get(odin.SOURCES["imagenet-crop"])["images"].load()
    return data | {"unknown": {"crop": crop.x[IMAGES]}}


def measure(backbone: str, checkpoint: str) -> pd.DataFrame:
    """Return each method's metrics on the large images."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        osr_bench.run(
            METHODS,
            large_images(),
            backbone=backbone,
            checkpoint=checkpoint,
            set=NORMALISATION,
            executor="inline",
            results=folder,
        )
        for method in METHODS:
            small = predictions_of(method, "cifar10", FIGURES.parent)
            large = predictions_of(method, "large", Path(folder))
            paired = replace(small, unknown=large.unknown)
            rows.append({"method": method, **paired.metrics_at(CALIBRATED, "crop", len(CLASSES))})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tools.odin_crop", description=__doc__)
    parser.add_argument("backbone", help="the DenseNet's class, as FILE.py:NAME")
    parser.add_argument("checkpoint", help="the authors' weights")
    arguments = parser.parse_args()
    measure(arguments.backbone, arguments.checkpoint).round(6).to_csv(FIGURES, index=False)
