"""Time `evaluate` on a large CSV file, against a script that uses pandas and scikit-learn."""

import runpy
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import osr_bench
from benchmarks.measure import OSR_BENCH, Figure, ratios, side_by_side
from osr_bench.training.hardware import Hardware

ROWS = 300_000
CLASSES = 10
BASELINE = """
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

table = pd.read_csv({path!r})
test = table[table.split == "test"]
is_unknown = test.label == -1
roc_auc_score(is_unknown, test.score), average_precision_score(is_unknown, test.score)
"""


def evaluation(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    path, script, results = scratch / "scores.csv", scratch / "baseline.py", scratch / "evaluated"
    _made_up_scores().to_csv(path, index=False)
    script.write_text(BASELINE.format(path=str(path)))
    call = partial(subprocess.run, capture_output=True, check=True)
    command, script_as_process, function, script_in_process = side_by_side(
        lambda: call([*OSR_BENCH, "evaluate", str(path), "--results", str(results)]),
        lambda: call([sys.executable, str(script)]),
        lambda: osr_bench.evaluate(path, results=results),
        lambda: runpy.run_path(str(script)),
    )
    work = f"`evaluate` on a CSV file of {ROWS:,} rows"
    yield _figure(work, command, script_as_process, at_most=2)
    yield _figure(f"{work}, without starting and importing", function, script_in_process)


def _made_up_scores() -> pd.DataFrame:
    """Return 30% unknown samples, 10% validation samples and 60% known test samples."""
    random = np.random.default_rng(0)
    classes = random.integers(CLASSES, size=ROWS)
    is_wrong = random.random(ROWS) < 0.1
    part = random.choice(["unknown", "validation", "test"], ROWS, p=[0.3, 0.1, 0.6])
    columns = {
        "label": np.where(part == "unknown", -1, classes),
        "prediction": np.where(is_wrong, random.integers(CLASSES, size=ROWS), classes),
        "score": random.normal(np.where(part == "unknown", 2, 0)),
        "split": np.where(part == "validation", "validation", "test"),
    }
    return pd.DataFrame(columns)


def _figure(
    work: str, seconds: Sequence[float], baseline: Sequence[float], at_most: float | None = None
) -> Figure:
    return Figure(
        work,
        "pandas with scikit-learn's AUROC and average precision",
        ratios(seconds, baseline),
        at_most=at_most,
        detail=f"{median(seconds):.2f} s against {median(baseline):.2f} s",
    )
