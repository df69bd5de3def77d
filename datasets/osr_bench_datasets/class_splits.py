"""The class-split protocols, on the five standard splits of Chen et al. (2021, ARPL)."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import ClassVar

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.dataset import Dataset, Known, Part, Source, Store
from osr_bench_datasets import cifar10, cifar100, mnist, tiny_imagenet
from osr_bench_datasets.cifar100 import CIFAR100
from osr_bench_datasets.svhn import SVHN

DIGITS = tuple("0123456789")
REPEATED = "Splits 0 and 1 have the same classes, so the spread covers four distinct splits."


@cache
def _lists() -> dict[str, dict[str, list[list[int]]]]:
    return dict(json.loads(files(__package__).joinpath("class_splits.json").read_bytes()))


class ClassSplit(Dataset):
    """Some classes of one source are known. Unless a subclass says otherwise, the rest are not."""

    splits = 5
    unknown_sets = ("other-classes",)
    about: ClassVar[Mapping[str, str]] = {
        "other-classes": "The test images of the classes that a split does not know.",
        "cifar100-classes": "The test images of the CIFAR-100 classes that a split names.",
    }
    sources: ClassVar[tuple[Source, ...]]
    protocol: ClassVar[str]  # its name in class_splits.json
    classes: ClassVar[tuple[str, ...]]
    shape: ClassVar[tuple[int, ...]]
    mirror: ClassVar[bool] = False

    def known(self, store: Store) -> Known:
        parts, lists = store.get(self.sources[0]), _lists()[self.protocol]["known"]
        train, test = (
            self.select(parts[name], lists, len(self.classes)) for name in ("train", "test")
        )
        names = tuple(self.classes[label] for label in sorted(lists[self.split]))
        return Known(names, self.shape, train, test, self.mirror)

    def unknown(self, name: str, store: Store) -> Part:
        every = set(range(len(self.classes)))
        others = [sorted(every - set(known)) for known in _lists()[self.protocol]["known"]]
        part = self.select(store.get(self.sources[0])["test"], others, len(every))
        return part.named([self.classes[at] for at in others[self.split]])

    def select(self, part: Part, lists: Sequence[Sequence[int]], among: int) -> Part:
        """This split's classes, numbered from 0 in rising order."""
        chosen = sorted(lists[self.split])
        taken = part.select(
            f"classes {chosen}",
            lambda y: np.isin(y, chosen),
            max(part.count * len(chosen) // among, 1),
            lambda y: np.searchsorted(chosen, y),
        )
        return replace(
            taken, preprocessing=part.preprocessing, family=digest_of([part.digest, lists])
        )


class MnistSplit(ClassSplit):
    """Six digits against the other four."""

    sources, protocol, classes, shape = (mnist.MNIST,), "mnist", DIGITS, (28, 28, 1)


class SvhnSplit(ClassSplit):
    """Six house-number digits against the other four."""

    sources, protocol, classes, shape = (SVHN,), "svhn", DIGITS, (32, 32, 3)
    caveat = REPEATED


class Cifar10Split(ClassSplit):
    """Six CIFAR-10 classes against the other four."""

    sources: ClassVar[tuple[Source, ...]] = (cifar10.CIFAR10,)
    protocol, classes, shape, mirror = "cifar10", cifar10.CLASSES, (32, 32, 3), True
    caveat = REPEATED


class CifarPlus10(Cifar10Split):
    """Four CIFAR-10 classes against ten of CIFAR-100."""

    sources, protocol = (cifar10.CIFAR10, CIFAR100), "cifar+10"
    unknown_sets = ("cifar100-classes",)
    drawn_from: ClassVar[Mapping[str, str]] = {"cifar100-classes": "cifar100"}
    caveat = "Splits 1 and 2 have the same known classes, so the spread covers four distinct sets."

    def unknown(self, name: str, store: Store) -> Part:
        lists = _lists()[self.protocol]["unknown"]
        part = self.select(store.get(CIFAR100)["test"], lists, 100)
        return part.named([cifar100.CLASSES[at] for at in sorted(lists[self.split])])


class CifarPlus50(CifarPlus10):
    """Four CIFAR-10 classes against fifty of CIFAR-100."""

    protocol = "cifar+50"


class TinyImageNetSplit(ClassSplit):
    """Twenty Tiny ImageNet classes against the other 180."""

    sources, protocol = (tiny_imagenet.TINY_IMAGENET,), "tinyimagenet"
    classes, shape, mirror = (
        tuple(f"class {label}" for label in range(200)),
        tiny_imagenet.SHAPE,
        True,
    )
