"""Hold auxiliary outliers apart from every sample that a run is tested or calibrated on."""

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

MANY = 0.01  # of a set; public data sets share fewer samples by accident
ALIKE = 0.95  # the correlation of thumbnails; unrelated photographs hardly ever reach it
COMPARED = 2000  # samples of a set, whose thumbnails are looked for
_BLOCK = 8192


@dataclass(frozen=True)
class _Traces:
    hashes: Array  # of each sample's values, whatever file they came from
    thumbnails: Array  # unit vectors with mean 0; none for vectors

    @classmethod
    def of(cls, rows: Rows, name: str) -> "_Traces":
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
    """Many equal samples are refused. Returns a warning for each set that is doubtful."""
    name, doubts = outliers.spec.name, {}
    traces = cache(lambda: _Traces.of(outliers.part.rows(), name))
    known = {"the known test set": data.known.test, "the validation set": data.splits(None)[1]}
    for title, part in (known | dict(unknown)).items():
        found = _shared(outliers, traces, title, part, data)
        equal = f"{found['equal']:,} of the {found['count']:,} samples of {title}"
        if found["equal"] >= MANY * found["count"]:
            remedy = "leave that set out with --unknown" if title in unknown else "remove them"
            raise UsageError(
                f"{equal} are among the auxiliary outliers {name}. Choose others, or {remedy}."
            )
        origins = data.dataset.drawn_from
        if title in unknown and _source(title, origins) == _source(name, origins):
            doubts[title] = f"{title} has the source of the outliers {name}, and so their classes."
        elif found["alike"] >= MANY:
            doubts[title] = (
                f"{found['alike']:.0%} of {title} look like copies of outliers in {name}."
            )
        elif found["equal"]:
            doubts[title] = f"{equal} are among the auxiliary outliers {name}."
    return doubts


def _source(name: str, origins: Mapping[str, str]) -> str:
    return origins.get(name, name).removesuffix("-train").removeprefix("openood-")


def _shared(
    outliers: Auxiliary, traces: Callable[[], _Traces], title: str, part: Part, data: OpenedDataset
) -> dict[str, Any]:
    """How many samples are equal to an outlier, and what share looks like one."""

    def compare(_: object) -> dict[str, Any]:
        theirs, ours = traces(), _Traces.of(part.rows(), title)
        chosen = np.random.RandomState(0).permutation(len(ours.thumbnails))[:COMPARED]
        some, alike = ours.thumbnails[chosen].astype(np.float32), np.zeros(len(chosen), bool)
        for start in range(0, len(theirs.thumbnails), _BLOCK):
            block = theirs.thumbnails[start : start + _BLOCK].astype(np.float32)
            alike |= (some @ block.T).max(axis=1) >= ALIKE
        return {
            "label": f"the overlap of {outliers.spec.name} with {title}",
            "count": len(ours.hashes),
            "equal": int(np.isin(ours.hashes, theirs.hashes).sum()),
            "alike": alike.sum() / max(len(alike), 1),
        }

    about = ["overlap", outliers.part.digest, part.digest, SIDE, ALIKE, COMPARED]
    return CacheEntry.of_data(data.store.cache, about, compare).notes
