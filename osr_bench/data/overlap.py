"""Check that auxiliary outliers share no samples with the test and validation sets of a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from osr_bench.core import progress
from osr_bench.data.auxiliary import Auxiliary
from osr_bench.data.opened import OpenedDataset
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError
from osr_bench.samples.rows import Rows
from osr_bench.samples.thumbnails import SIDE
from osr_bench.storage.cache_entry import CacheEntry

MANY = 0.01  # this share of a set is too many; public data sets share fewer samples by accident
ALIKE = 0.95  # the thumbnails of unrelated photographs hardly ever reach this correlation
COMPARED = 2000  # this many samples of each set are compared by their thumbnails
_BLOCK = 8192


@dataclass(frozen=True)
class _Traces:
    """The values by which copies of a set's samples are recognised.

    Attributes:
        hashes: The hash of each sample's values, whatever file the sample came from.
        thumbnails: A unit vector with mean 0 for each image. Other samples have no thumbnails.
    """

    hashes: Array
    thumbnails: Array

    @classmethod
    def from_rows(cls, rows: Rows, name: str) -> "_Traces":
        hashes, thumbnails = [], []
        with (
            progress.only_on_a_terminal(),
            progress.track(f"comparing {name}", len(rows)) as advance,
        ):
            for x in rows.batches():
                hashes.append(Rows.of(x).names())
                small = rows.kind.thumbnails(x)
                thumbnails.append(np.empty((0, 1), np.float16) if small is None else small)
                advance(len(x))
        return cls(np.concatenate(hashes), np.concatenate(thumbnails))


def check(outliers: Auxiliary, data: OpenedDataset, unknown: Mapping[str, Part]) -> dict[str, str]:
    """Compare the outliers with each set of a run, and return a warning for each doubtful set.

    Raises:
        UsageError: Many samples of a set are among the outliers.
    """
    name = outliers.spec.name
    origins = data.dataset.drawn_from
    outlier_traces = cache(lambda: _Traces.from_rows(outliers.part.rows(), name))
    known = {"the known test set": data.known.test, "the validation set": data.splits(None)[1]}
    doubts = {}
    for title, part in (known | dict(unknown)).items():
        overlap = _overlap(outliers, outlier_traces, title, part, data)
        equal = f"{overlap['equal']:,} of the {overlap['count']:,} samples of {title}"
        if overlap["equal"] >= MANY * overlap["count"]:
            remedy = "leave that set out with --unknown" if title in unknown else "remove them"
            raise UsageError(
                f"{equal} are among the auxiliary outliers {name}. Choose others, or {remedy}."
            )
        if title in unknown and _source(title, origins) == _source(name, origins):
            doubts[title] = f"{title} has the source of the outliers {name}, and so their classes."
        elif overlap["alike"] >= MANY:
            doubts[title] = (
                f"{overlap['alike']:.0%} of {title} look like copies of outliers in {name}."
            )
        elif overlap["equal"]:
            doubts[title] = f"{equal} are among the auxiliary outliers {name}."
    return doubts


def _source(name: str, origins: Mapping[str, str]) -> str:
    """Return the name of the published source that a set was drawn from."""
    return origins.get(name, name).removesuffix("-train").removeprefix("openood-")


def _overlap(
    outliers: Auxiliary,
    outlier_traces: Callable[[], _Traces],
    title: str,
    part: Part,
    data: OpenedDataset,
) -> dict[str, Any]:
    """Return the cached comparison of a part with the outliers.

    "count" is the number of the part's samples, "equal" is the number that equal an outlier, and
    "alike" is the share that look like an outlier.
    """

    def compare(_: object) -> dict[str, Any]:
        of_outliers = outlier_traces()
        of_part = _Traces.from_rows(part.rows(), title)
        return {
            "label": f"the overlap of {outliers.spec.name} with {title}",
            "count": len(of_part.hashes),
            "equal": int(np.isin(of_part.hashes, of_outliers.hashes).sum()),
            "alike": _share_alike(of_part.thumbnails, of_outliers.thumbnails),
        }

    identity = ["overlap", outliers.part.digest, part.digest, SIDE, ALIKE, COMPARED]
    return CacheEntry.of_data(data.store.cache, identity, compare).notes


def _share_alike(thumbnails: Array, outlier_thumbnails: Array) -> float:
    """Return the share of a fixed draw of `thumbnails` that look like any outlier's thumbnail."""
    chosen = np.random.RandomState(0).permutation(len(thumbnails))[:COMPARED]
    compared = thumbnails[chosen].astype(np.float32)
    alike = np.zeros(len(chosen), bool)
    for start in range(0, len(outlier_thumbnails), _BLOCK):
        block = outlier_thumbnails[start : start + _BLOCK].astype(np.float32)
        alike |= (compared @ block.T).max(axis=1) >= ALIKE
    return float(alike.sum() / max(len(alike), 1))
