"""Time the reading of a large CSV file against pandas, and see how its memory grows."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.measure import OSR_BENCH, Figure, command, ratios, side_by_side
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import table_files
from osr_bench.training.hardware import Hardware

ROWS = 1_000_000
CLASSES = np.array(list("abcdefgh"))


def large_tables(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    path, cache = scratch / "large.csv", scratch / "table-cache"
    _made_up_table(ROWS).to_csv(path, index=False)

    def prepare() -> None:
        shutil.rmtree(cache, ignore_errors=True)
        request = DataRequest(reference=str(path), unknown_classes=("h",))
        assert OpenedDataset.open(request, DataStore(cache=cache)).encoding

    reading, preparing, baseline = side_by_side(
        lambda: table_files.read_labelled(path, Hints()),
        prepare,
        lambda: pd.read_csv(path),
        rounds=3,
    )
    for work, seconds, limit in (
        (f"Reading and checking {ROWS:,} rows of 40 columns", reading, 3),
        ("The same, and then caching, splitting and fitting the encoding", preparing, None),
    ):
        detail = f"{median(seconds):.1f} s against {median(baseline):.1f} s"
        yield Figure(
            work, "`pandas.read_csv`", ratios(seconds, baseline), at_most=limit, detail=detail
        )

    peaks = [_peak_memory(scratch, rows) for rows in (ROWS // 4, ROWS // 2, ROWS)]
    yield Figure(
        f"The memory that each row adds, between {ROWS // 2:,} and {ROWS:,} rows",
        f"between {ROWS // 4:,} and {ROWS // 2:,} rows",
        [(peaks[2] - peaks[1]) / 2 / (peaks[1] - peaks[0])],
        detail=f"peaks of {', '.join(f'{peak:.2f}' for peak in peaks)} GB",
    )


def _peak_memory(scratch: Path, rows: int) -> float:
    path = scratch / f"{rows}.csv"
    _made_up_table(rows).to_csv(path, index=False)
    words = "run", "--method", "mls", "--dataset", path, "--unknown", "h", "--dry-run"
    return command(*OSR_BENCH, *words, cache=scratch / f"cache-{rows}")[1]


def _made_up_table(rows: int) -> pd.DataFrame:
    """Return 25 columns of fractions, one with gaps, 11 of counts, 3 of words and a label."""
    random = np.random.default_rng(0)
    y = random.integers(len(CLASSES), size=rows)
    words = np.array([f"word{number}" for number in range(30)])
    table = pd.DataFrame(
        {f"measured{n}": random.normal(y * (n % 2)).round(4) for n in range(25)}
        | {f"count{n}": random.poisson(3 + y) for n in range(11)}
        | {f"kind{n}": random.choice(words, rows) for n in range(3)}
        | {"label": CLASSES[y]}
    )
    table.loc[::50, "measured3"] = np.nan
    return table
