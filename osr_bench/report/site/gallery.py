"""The unknown images that a run accepts, and is surest of."""

import io
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from osr_bench.core.user_code import trust
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.dataset import Part
from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import rejected
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

SHOWN = 12  # of each unknown set


@dataclass(frozen=True)
class Mistake:
    file: str
    taken_for: str
    score: float
    truth: str | None


class Gallery:
    """It keeps the last unknown sets open, as the runs of a table share them."""

    def __init__(self) -> None:
        self._part = lru_cache(16)(_part)

    def of(
        self, page: str, record: Record, saved: Predictions
    ) -> tuple[dict[str, tuple[int, list[Mistake]]], dict[str, bytes]]:
        """For each set, how many images the native decision accepts and some; and their files."""
        shown, files = {}, {}
        for column, (name, one) in enumerate(saved.unknown.items()):
            if (part := self._part(record.request.data, name)).digest != record.cells[name].digest:
                raise UsageError(f"{name} on this machine is not the data that the run saw.")
            accepted = np.flatnonzero(~rejected(one, "native", record.threshold or 0.0))
            named, mistakes = saved.classes.get(name), []
            for at in accepted[np.argsort(one.score[accepted], kind="stable")[:SHOWN]]:
                pixels, png = part.rows()[at[None]][0], io.BytesIO()
                Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(png, "PNG")
                files[file := f"{page}-{column}-{at}.png"] = png.getvalue()
                label, truth = (
                    record.spec.dataset.classes[one.label[at]],
                    named and named[0][named[1][at]],
                )
                mistakes.append(Mistake(file, label, float(one.score[at]), truth))
            shown[name] = len(accepted), mistakes
        return shown, files


def _part(request: DataRequest, name: str) -> Part:
    with trust.only((), "its data set", "A leaderboard runs no code that a record names."):
        return OpenedDataset.open(request, DataStore(offline=True)).unknown(name)
