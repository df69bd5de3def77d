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
MEAN, STD = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)  # CIFAR's, as in its code


@cache
def _facts() -> dict[str, Any]:
    return dict(json.loads(files(__package__).joinpath("ssb.json").read_bytes()))


class Ssb(Dataset):
    """A known class's label is its place in the benchmark's list. `hard` includes its Medium."""

    unknown_sets = ("easy", "hard")
    about: ClassVar[Mapping[str, str]] = {
        "easy": "The test images of the classes that are least like the known ones.",
        "hard": "The test images of the more similar classes: the benchmark's Medium and Hard.",
    }
    resizable = True
    convention = Convention(metrics=("auroc", "oscr"), percent=True)
    sources: ClassVar[tuple[Folder]]
    protocol: ClassVar[str]  # its name in ssb.json

    @abstractmethod
    def release(self, root: Path) -> Release: ...

    def known(self, store: Store) -> Known:
        root, release = self._opened(store)
        chosen, fit = _facts()[self.protocol]["known"], self._fit()
        train, test = (
            self._part(store, root, images, chosen, labelled=True)
            for images in (release.train, release.test)
        )
        classes = tuple(release.classes[at] for at in chosen)
        shape = fit.size, fit.size, 3
        return Known(classes, shape, train, test, mirror=True, fit=fit, mean=MEAN, std=STD)

    def unknown(self, name: str, store: Store) -> Part:
        root, release = self._opened(store)
        levels = ("easy",) if name == "easy" else ("medium", "hard")
        chosen = [at for level in levels for at in _facts()[self.protocol][level]]
        y = np.array([y for _, y in release.test])
        part = self._part(store, root, release.test, chosen, labelled=False)
        return part.named(release.classes, y[np.isin(y, chosen)])

    def _fit(self) -> Fit:
        return Fit(size=self.image_size or SIDE, crop=1, stretch=True, interpolation="bilinear")

    def _opened(self, store: Store) -> tuple[Path, Release]:
        release = self.release(root := store.folder(self.sources[0]))
        wanted = sum(map(len, _facts()[self.protocol].values()))
        for images in (release.train, release.test):
            found = len({label for _, label in images})
            if found != wanted or len(release.classes) != wanted:
                raise UsageError(f"{root} has images of {found} classes in a split, not {wanted}.")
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
        index = {label: at for at, label in enumerate(chosen)}
        names, y = zip(*((file, index[y]) for file, y in images if y in index), strict=True)
        return store.images(root, names, np.array(y) if labelled else None, self._fit())


class SsbCub(Ssb):
    """100 species of bird against 32 easy and 68 hard ones."""

    sources, protocol = (fine_grained.CUB,), "cub"

    def release(self, root: Path) -> Release:
        return fine_grained.read_cub(root)


class SsbAircraft(Ssb):
    """50 variants of aircraft against 20 easy and 30 hard ones."""

    sources, protocol = (fine_grained.AIRCRAFT,), "aircraft"

    def release(self, root: Path) -> Release:
        return fine_grained.read_aircraft(root)


class SsbCars(Ssb):
    """98 models of car against 76 easy and 22 hard ones."""

    sources, protocol = (fine_grained.CARS,), "cars"

    def release(self, root: Path) -> Release:
        return fine_grained.read_cars(root, _facts()["car_names"])
