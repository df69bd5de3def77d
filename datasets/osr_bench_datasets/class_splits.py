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
    """Return each protocol's lists of classes, one list for each split, from class_splits.json."""
    return dict(json.loads(files(__package__).joinpath("class_splits.json").read_bytes()))


class ClassSplit(Dataset):
    """The base class of protocols in which some classes of the first source are known.

    Unless a subclass says otherwise, the source's other classes are the unknowns.
    """

    splits = 5
    unknown_sets = ("other-classes",)
    about: ClassVar[Mapping[str, str]] = {
        "other-classes": "The test images of the classes that a split does not know.",
        "cifar100-classes": "The test images of the CIFAR-100 classes that a split names.",
    }
    sources: ClassVar[tuple[Source, ...]]
    protocol: ClassVar[str]  # the protocol's name in class_splits.json
    classes: ClassVar[tuple[str, ...]]
    shape: ClassVar[tuple[int, ...]]
    mirror: ClassVar[bool] = False

    def known(self, store: Store) -> Known:
        parts = store.get(self.sources[0])
        lists = _lists()[self.protocol]["known"]
        train = self.select(parts["train"], lists, len(self.classes))
        test = self.select(parts["test"], lists, len(self.classes))
        names = tuple(self.classes[label] for label in sorted(lists[self.split]))
        return Known(names, self.shape, train, test, self.mirror)

    def unknown(self, name: str, store: Store) -> Part:
        all_labels = set(range(len(self.classes)))
        others = [sorted(all_labels - set(known)) for known in _lists()[self.protocol]["known"]]
        part = self.select(store.get(self.sources[0])["test"], others, len(all_labels))
        return part.named([self.classes[label] for label in others[self.split]])

    def select(self, part: Part, lists: Sequence[Sequence[int]], class_count: int) -> Part:
        """Return the samples of this split's classes, numbered from 0 in rising order.

        `lists` holds the classes of each split, and `part` has `class_count` classes in all.
        """
        chosen = sorted(lists[self.split])
        selected = part.select(
            f"classes {chosen}",
            lambda y: np.isin(y, chosen),
            max(part.count * len(chosen) // class_count, 1),
            lambda y: np.searchsorted(chosen, y),
        )
        return replace(
            selected, preprocessing=part.preprocessing, family=digest_of([part.digest, lists])
        )


class MnistSplit(ClassSplit):
    """Six digits against the other four."""

    sources = (mnist.MNIST,)
    protocol = "mnist"
    classes = DIGITS
    shape = (28, 28, 1)


class SvhnSplit(ClassSplit):
    """Six house-number digits against the other four."""

    sources = (SVHN,)
    protocol = "svhn"
    classes = DIGITS
    shape = (32, 32, 3)
    caveat = REPEATED


class Cifar10Split(ClassSplit):
    """Six CIFAR-10 classes against the other four."""

    sources: ClassVar[tuple[Source, ...]] = (cifar10.CIFAR10,)
    protocol = "cifar10"
    classes = cifar10.CLASSES
    shape = (32, 32, 3)
    mirror = True
    caveat = REPEATED


class CifarPlus10(Cifar10Split):
    """Four CIFAR-10 classes against ten of CIFAR-100."""

    sources = (cifar10.CIFAR10, CIFAR100)
    protocol = "cifar+10"
    unknown_sets = ("cifar100-classes",)
    drawn_from: ClassVar[Mapping[str, str]] = {"cifar100-classes": "cifar100"}
    caveat = "Splits 1 and 2 have the same known classes, so the spread covers four distinct sets."

    def unknown(self, name: str, store: Store) -> Part:
        lists = _lists()[self.protocol]["unknown"]
        part = self.select(store.get(CIFAR100)["test"], lists, 100)
        return part.named([cifar100.CLASSES[label] for label in sorted(lists[self.split])])


class CifarPlus50(CifarPlus10):
    """Four CIFAR-10 classes against fifty of CIFAR-100."""

    protocol = "cifar+50"


class TinyImageNetSplit(ClassSplit):
    """Twenty Tiny ImageNet classes against the other 180."""

    sources = (tiny_imagenet.TINY_IMAGENET,)
    protocol = "tinyimagenet"
    classes = tuple(f"class {label}" for label in range(200))
    shape = tiny_imagenet.SHAPE
    mirror = True
