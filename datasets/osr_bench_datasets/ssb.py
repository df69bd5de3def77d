"""The Semantic Shift Benchmark (Vaze et al., 2022), on its one split of each data set's classes."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from osr_bench.core.convention import Convention
from osr_bench.dataset import Dataset, Folder, Known, Part, Store
from osr_bench.errors import UsageError
from osr_bench.samples.crops import Fit
from osr_bench_datasets import fine_grained
from osr_bench_datasets.fine_grained import Release

SIDE = 448
MEAN, STD = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)  # the benchmark uses CIFAR's values


@cache
def _facts() -> dict[str, Any]:
    """Return ssb.json, which holds each data set's lists of classes and the names of the cars."""
    return dict(json.loads(files(__package__).joinpath("ssb.json").read_bytes()))


class Ssb(Dataset):
    """The base class of the benchmark's data sets.

    A known class's label is its place in the benchmark's list. The unknown set `hard` includes the
    classes that the benchmark calls Medium.
    """

    unknown_sets = ("easy", "hard")
    about: ClassVar[Mapping[str, str]] = {
        "easy": "The test images of the classes that are least like the known ones.",
        "hard": "The test images of the more similar classes: the benchmark's Medium and Hard.",
    }
    resizable = True
    convention = Convention(metrics=("auroc", "oscr"), percent=True)
    sources: ClassVar[tuple[Folder]]
    protocol: ClassVar[str]  # the data set's name in ssb.json

    @abstractmethod
    def release(self, root: Path) -> Release:
        """Read the lists of images and classes in the data set's folder."""

    def known(self, store: Store) -> Known:
        root, release = self._opened(store)
        chosen = _facts()[self.protocol]["known"]
        train = self._part(store, root, release.train, chosen, labelled=True)
        test = self._part(store, root, release.test, chosen, labelled=True)
        fit = self._fit()
        classes = tuple(release.classes[label] for label in chosen)
        shape = fit.size, fit.size, 3
        return Known(classes, shape, train, test, mirror=True, fit=fit, mean=MEAN, std=STD)

    def unknown(self, name: str, store: Store) -> Part:
        root, release = self._opened(store)
        levels = ("easy",) if name == "easy" else ("medium", "hard")
        chosen = [label for level in levels for label in _facts()[self.protocol][level]]
        y = np.array([label for _, label in release.test])
        part = self._part(store, root, release.test, chosen, labelled=False)
        return part.named(release.classes, y[np.isin(y, chosen)])

    def _fit(self) -> Fit:
        return Fit(size=self.image_size or SIDE, crop=1, stretch=True, interpolation="bilinear")

    def _opened(self, store: Store) -> tuple[Path, Release]:
        """Return the data set's folder and its lists, which must cover every class."""
        root = store.folder(self.sources[0])
        release = self.release(root)
        wanted = sum(map(len, _facts()[self.protocol].values()))
        for images in (release.train, release.test):
            count = len({label for _, label in images})
            if count != wanted or len(release.classes) != wanted:
                raise UsageError(f"{root} has images of {count} classes in a split, not {wanted}.")
        return root, release

    def _part(
        self,
        store: Store,
        root: Path,
        images: Sequence[tuple[str, int]],
        chosen: Sequence[int],
        *,
        labelled: bool,
    ) -> Part:
        """Return the images of the `chosen` classes, labelled by their place in that list."""
        place = {label: index for index, label in enumerate(chosen)}
        names = [file for file, label in images if label in place]
        y = np.array([place[label] for _, label in images if label in place])
        return store.images(root, names, y if labelled else None, self._fit())


class SsbCub(Ssb):
    """100 species of bird against 32 easy and 68 hard ones."""

    sources = (fine_grained.CUB,)
    protocol = "cub"

    def release(self, root: Path) -> Release:
        return fine_grained.read_cub(root)


class SsbAircraft(Ssb):
    """50 variants of aircraft against 20 easy and 30 hard ones."""

    sources = (fine_grained.AIRCRAFT,)
    protocol = "aircraft"

    def release(self, root: Path) -> Release:
        return fine_grained.read_aircraft(root)


class SsbCars(Ssb):
    """98 models of car against 76 easy and 22 hard ones."""

    sources = (fine_grained.CARS,)
    protocol = "cars"

    def release(self, root: Path) -> Release:
        return fine_grained.read_cars(root, _facts()["car_names"])
