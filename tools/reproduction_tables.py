"""Make the tables that set our figures beside those of a method's or a network's authors."""

from collections import defaultdict
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd

from osr_bench.dataset import Array
from tools import markdown, odin_crop
from tools.committed_results import PAPER_CIFAR10_SETS, ROOT, records_in

METRIC_TITLES = {"auroc": "AUROC", "fpr95_known_positive": "FPR95"}
# Liang, Li and Srikant (2018) publish these figures for their DenseNet.
DENSENET_FIGURES = {
    ("auroc", "softmax"): {"imagenet-crop": 0.953, "imagenet-resize": 0.941, "lsun-resize": 0.954},
    ("auroc", "odin"): {"imagenet-crop": 0.991, "imagenet-resize": 0.985, "lsun-resize": 0.992},
    ("fpr95_known_positive", "softmax"): {
        "imagenet-crop": 0.347,
        "imagenet-resize": 0.408,
        "lsun-resize": 0.336,
    },
    ("fpr95_known_positive", "odin"): {
        "imagenet-crop": 0.043,
        "imagenet-resize": 0.075,
        "lsun-resize": 0.038,
    },
}


def densenet() -> str:
    """Return our figures on the DenseNet of ODIN's authors, with theirs in brackets."""
    records = {record.spec.method: record for record in records_in("densenet")}

    def of_records(unknown: str) -> dict[str, dict[str, float]]:
        return {method: records[method].cells[unknown].metrics for method in odin_crop.METHODS}

    large_crops: Any = pd.read_csv(odin_crop.FIGURES, index_col="method").to_dict("index")
    rows = []
    for title, unknown, ours in (
        ("`imagenet-resize`", "imagenet-resize", of_records("imagenet-resize")),
        ("`lsun-resize`", "lsun-resize", of_records("lsun-resize")),
        ("ImageNet-crop at 36×36", "imagenet-crop", large_crops),
        ("`imagenet-crop`, at 32×32", "imagenet-crop", of_records("imagenet-crop")),
    ):
        cells = (
            f"{ours[method][metric]:.3f} (*{published[unknown]:.3f}*)"
            for (metric, method), published in DENSENET_FIGURES.items()
        )
        rows.append([title, *cells])
    titles = (f"{METRIC_TITLES[metric]}, `{method}`" for metric, method in DENSENET_FIGURES)
    return markdown.table(["Unknown set", *titles], rows)


def cgdl_on_cifar10() -> str:
    """Return CGDL's macro-F1 under each setting, and in brackets its F1 by its authors' formula."""
    by_setting = defaultdict(list)
    for record in (*records_in("reference/cifar10"), *records_in("ablations/cifar10")):
        if record.spec.method == "cgdl":
            by_setting[record.label].append(record)
    rows = []
    for label, records in by_setting.items():
        cells = []
        for name in PAPER_CIFAR10_SETS:
            decided = [record.cells[name].decisions["native"] for record in records]
            ours = mean(decision.metrics["macro_f1"] for decision in decided)
            theirs = mean(cgdl_authors_f1(np.array(decision.confusion)) for decision in decided)
            cells.append(f"{ours:.3f} ({theirs:.3f})")
        rows.append([f"`{label}`", *cells, str(len(records))])
    published = published_on_cifar10("CGDL")
    rows.append(["*published*", *(f"*{published[name]:.3f}*" for name in PAPER_CIFAR10_SETS)])
    return markdown.table(["Method", *PAPER_CIFAR10_SETS, "seeds"], rows)


def cgdl_authors_f1(confusion: Array) -> float:
    """Return the harmonic mean of macro-precision and macro-recall, as CGDL's code does."""
    correct = np.diag(confusion)
    precision = np.mean(correct / (confusion.sum(axis=0) + 1))
    recall = np.mean(correct / (confusion.sum(axis=1) + 1))
    return float(2 * precision * recall / (precision + recall))


def published_on_cifar10(method: str) -> dict[str, float]:
    """Return a method's published macro-F1 on each unknown set of `cifar10`."""
    published = pd.read_csv(ROOT / "osr_bench/report/published.csv")
    rows = published[(published["dataset"] == "cifar10") & (published["method"] == method)]
    return dict(zip(rows["unknown"], rows["value"], strict=True))
