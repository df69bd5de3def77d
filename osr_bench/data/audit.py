"""Look for ways to tell a data set's unknowns apart that have nothing to do with their classes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from osr_bench.dataset import Array
from osr_bench.samples.rows import Rows

GIVEAWAY = 0.8  # the AUROC from which a detector earns a warning

Auroc = Callable[[Array, Array], float]  # takes the known scores, and then the unknown scores


@dataclass(frozen=True)
class Finding:
    """A detector's AUROC against the known test set, or a count of copied samples."""

    set: str
    check: str
    value: float
    detail: str = ""
    warning: str | None = None


@dataclass(frozen=True)
class Detector:
    """A statistic of images, with the words for images that have less of it and more of it."""

    statistic: Callable[[Array], Array]
    less: str
    more: str


def _border_brightness(images: Array) -> Array:
    edges = images[:, 0], images[:, -1], images[:, 1:-1, 0], images[:, 1:-1, -1]
    return np.asarray(np.concatenate(edges, axis=1).mean(axis=(1, 2)))


def _brightness(images: Array) -> Array:
    return np.asarray(images.mean(axis=(1, 2, 3)))


def _roughness(images: Array) -> Array:
    steps = (np.abs(np.diff(images, axis=axis)).mean(axis=(1, 2, 3)) for axis in (1, 2))
    return np.asarray(sum(steps))


DETECTORS = {
    "border": Detector(_border_brightness, "darker", "lighter"),
    "brightness": Detector(_brightness, "darker", "lighter"),
    "smoothness": Detector(_roughness, "smoother", "rougher"),
}


def findings(
    train: Array | Rows, test: Array | Rows, unknown: Mapping[str, Array | Rows], auroc: Auroc
) -> list[Finding]:
    """Run the detectors on each unknown set of images, and count the copies in every set.

    Args:
        train: The known training samples.
        test: The known test samples.
        unknown: The samples of each unknown set, by its name.
        auroc: The function that measures a detector. The caller passes it, because `data` may not
            import `evaluation`.
    """
    train, test = Rows.of(train), Rows.of(test)
    unknown_sets = {name: Rows.of(samples) for name, samples in unknown.items()}
    detections = list(_detections(test, unknown_sets, auroc)) if test.kind.is_image else []
    return [*detections, *_copies(train, test, unknown_sets)]


def _detections(test: Rows, unknown_sets: Mapping[str, Rows], auroc: Auroc) -> Iterator[Finding]:
    known_scores = _scores(test)
    unknown_scores = {name: _scores(images) for name, images in unknown_sets.items()}
    for check, detector in DETECTORS.items():
        for name, scores in unknown_scores.items():
            area = auroc(known_scores[check], scores[check])
            word = detector.more if area > 0.5 else detector.less
            area = max(area, 1 - area)
            warning = None
            if area >= GIVEAWAY:
                warning = f"{name} gives itself away by its {check} ({word}): AUROC {area:.3f}."
            yield Finding(name, check, area, word, warning)


def _scores(images: Rows) -> dict[str, Array]:
    """Return every detector's statistic of each image, from one pass over the images."""
    by_batch = []
    for batch in images.batches():
        pixels = batch.astype(np.float32)
        by_batch.append([detector.statistic(pixels) for detector in DETECTORS.values()])
    return dict(zip(DETECTORS, np.hstack(by_batch), strict=True))


def _copies(train: Rows, test: Rows, unknown_sets: Mapping[str, Rows]) -> Iterator[Finding]:
    """Count the samples that repeat within a set, and those that a known part holds too."""
    all_are_files = all(samples.name for samples in (train, test, *unknown_sets.values()))

    def hashes_of(samples: Rows) -> list[bytes]:
        """Hash the files if every set has files, and otherwise the decoded samples."""
        if not all_are_files:
            samples = replace(samples, name=None)
        return list(samples.names())

    known_hashes = {"train": set(hashes_of(train)), "test": set(hashes_of(test))}
    for name, samples in {"known test": test, **unknown_sets}.items():
        hashes = hashes_of(samples)
        yield Finding(name, "repeats", len(hashes) - len(set(hashes)))
        parts = ["train"] if samples is test else ["train", "test"]
        for part in parts:
            count = sum(sample_hash in known_hashes[part] for sample_hash in hashes)
            warning = None
            if count:
                warning = f"The known {part} set holds {count} of the samples of {name}."
            yield Finding(name, f"copies of {part}", count, "", warning)
