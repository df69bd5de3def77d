"""Pick the unknown images that a run accepts most confidently."""

import io
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from osr_bench.core.user_code import trust
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import rejected
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

IMAGES_PER_SET = 12


@dataclass(frozen=True)
class Mistake:
    """An unknown image that a run took for a known class."""

    file: str
    taken_for: str
    score: float
    true_class: str | None  # It is None if the unknown set does not name its classes.


class Gallery:
    """A reader of unknown images. It keeps the latest sets open, as a table's runs share them."""

    def __init__(self) -> None:
        self._unknown_set = lru_cache(16)(_open_unknown_set)

    def mistakes(
        self,
        page_name: str,
        record: Record,
        saved: Predictions,
        point: OperatingPoint,
        png_files: dict[str, bytes],
    ) -> dict[str, tuple[int, list[Mistake]]]:
        """Return a run's most confident mistakes at a point, and add their images to `png_files`.

        Each unknown set's name maps to the number of its accepted images, and to its mistakes.
        """
        threshold = saved.threshold(point) or 0.0  # A method's own rule needs no threshold.
        mistakes_by_set = {}
        for set_index, (name, prediction) in enumerate(saved.unknown.items()):
            part = self._unknown_set(record.request.data, name)
            if part.digest != record.cells[name].digest:
                raise UsageError(f"{name} on this machine is not the data that the run saw.")
            accepted = np.flatnonzero(~rejected(prediction, point.decision, threshold))
            surest_first = accepted[np.argsort(prediction.score[accepted], kind="stable")]
            mistakes = []
            for index in surest_first[:IMAGES_PER_SET]:
                mistake = Mistake(
                    file=f"{page_name}-{set_index}-{index}.png",
                    taken_for=record.spec.dataset.classes[prediction.label[index]],
                    score=float(prediction.score[index]),
                    true_class=_true_class(saved, name, index),
                )
                mistakes.append(mistake)
                if mistake.file not in png_files:
                    png_files[mistake.file] = _as_png(part.rows()[np.array([index])][0])
            mistakes_by_set[name] = len(accepted), mistakes
        return mistakes_by_set


def _open_unknown_set(request: DataRequest, name: str) -> Part:
    with trust.only((), "its data set", "A leaderboard runs no code that a record names."):
        return OpenedDataset.open(request, DataStore(offline=True)).unknown(name)


def _true_class(saved: Predictions, set_name: str, index: int) -> str | None:
    if set_name not in saved.classes:
        return None
    class_names, labels = saved.classes[set_name]
    return str(class_names[labels[index]])


def _as_png(pixels: Array) -> bytes:
    is_grey = pixels.shape[2] == 1
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if is_grey else pixels).save(png, "PNG")
    return png.getvalue()
