"""The four benchmarks of OpenOOD v1.5 (Zhang et al., 2023), read from its own lists and folders."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NoReturn

import numpy as np

from osr_bench.core.convention import Convention
from osr_bench.dataset import Array, Dataset, Download, Folder, Known, Lazy, Part, Store
from osr_bench.errors import Unavailable, UsageError
from osr_bench.samples.crops import Fit
from osr_bench.samples.rows import Rows

_DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
_LINE = re.compile(r"([^/\s]+)/(.+?)\s+(-?\d{1,6})")


def _image_folder(place: str, drive_id: str, credit: str) -> Folder:
    """Return the source of one folder of images, whose archive is on Google Drive."""
    name = place.partition("/")[2]
    archive = Download(f"{name}.zip", (_DRIVE + drive_id,), "")
    return Folder(f"openood.{name}", credit, "its authors' terms", (archive,), (place,), into=place)


LISTS = Folder(
    "openood.lists",
    "Zhang et al. (OpenOOD)",
    "MIT",
    (Download("benchmark_imglist.zip", (_DRIVE + "1lI1j0_fDDvjIt9JlWAw09X8ks-yrR_H1",), ""),),
    ("benchmark_imglist",),
    holds="*/*.txt",
)
IMAGES = {
    place.partition("/")[2]: _image_folder(place, drive_id, credit)
    for place, (drive_id, credit) in {
        "images_classic/cifar10": ("1Co32RiiWe16lTaiOU6JMMnyUYS41IlO1", "Krizhevsky"),
        "images_classic/cifar100": ("1PGKheHUsf29leJPPGuXqzLBMwl8qMF8_", "Krizhevsky"),
        "images_classic/tin": ("1PZ-ixyx52U989IKsMA2OT-24fToTrelC", "Stanford's CS231n"),
        "images_classic/mnist": ("1CCHAGWqA1KJTFFswuF9cbhmB-j98Y1Sb", "LeCun, Cortes and Burges"),
        "images_classic/svhn": ("1DQfc11HOtB1nEwqS4pWUFp8vtQ3DczvI", "Netzer et al."),
        "images_classic/texture": ("1OSz1m3hHfVWbRdmMwKbUzoU8Hg9UKcam", "Cimpoi et al."),
        "images_classic/places365": ("1Ec-LRSTf6u5vEctKX9vRp9OA6tqnJ0Ay", "Zhou et al."),
        "images_largescale/imagenet_1k": ("1i1ipLDFARR-JZ9argXd2-0a6DXwVhXEj", "Deng et al."),
        "images_largescale/ssb_hard": ("1PzkA-WGG8Z18h0ooL_pDdz9cO-DCIouE", "Vaze et al."),
        "images_largescale/ninco": ("1Z82cmvIB0eghTehxOGP5VTdLt7OD3nk6", "Bitterwolf et al."),
        "images_largescale/inaturalist": ("1zfLfMvoUD0CUlKNnkk7LgxZZBnTBipdj", "Van Horn et al."),
        "images_largescale/openimage_o": ("1VUFXnB_z70uHfdgJG2E_pjYOcEgqM7tE", "Wang et al."),
        "images_classic/cifar10c": (
            "170DU_ficWWmbh6O2wqELxK9jxRiGhlJH",
            "Hendrycks and Dietterich",
        ),
        "images_largescale/imagenet_v2": ("1akg2IiE22HcbvTBpwXQoD7tgfPCdkoho", "Recht et al."),
        "images_largescale/imagenet_c": (
            "1JeXL9YH4BO8gCJ631c5BHbaSsl-lekHt",
            "Hendrycks and Dietterich",
        ),
        "images_largescale/imagenet_r": ("1EzjMN2gq-bVV7lg-MEAdeuBuz-7jbGYU", "Hendrycks et al."),
    }.items()
}


def _convention(near: tuple[str, ...], far: tuple[str, ...]) -> Convention:
    return Convention(
        metrics=("auroc", "fpr95_unknown_positive"),
        groups={"near": near, "far": far},
        percent=True,
        notes={
            "fpr95_known_positive": "OpenOOD's FPR@95 is the other one, fpr95_unknown_positive.",
            "aupr_in": "This is average precision. OpenOOD reports aupr_in_trapezoid.",
            "aupr_out": "This is average precision. OpenOOD reports aupr_out_trapezoid.",
        },
    )


@dataclass(frozen=True)
class _ImageList:
    """One of OpenOOD's lists. The paths in `files` count from the folder of `source`."""

    source: Folder
    files: list[str]
    labels: Array


def _read_list(path: Path) -> _ImageList:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except FileNotFoundError:
        raise Unavailable(f"OpenOOD's list {path} is missing.", "no list") from None
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None
    folders = set()
    files, labels = [], []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        match = _LINE.fullmatch(line.strip().replace("\\", "/"))
        if not match or ".." in match[2].split("/"):
            raise UsageError(f"{path}, line {number}: give a relative path and a whole number.")
        folders.add(match[1])
        files.append(match[2])
        labels.append(int(match[3]))
    if len(folders) != 1 or not folders <= IMAGES.keys():
        raise UsageError(f"{path} must list images from one of the folders {', '.join(IMAGES)}.")
    return _ImageList(IMAGES[folders.pop()], files, np.array(labels))


class OpenOod(Dataset):
    """The base class of OpenOOD's benchmarks.

    A benchmark's validation list calibrates the thresholds, so the whole training list is trained
    on.
    """

    benchmark: ClassVar[str]
    fit: ClassVar[Fit]
    mean: ClassVar[tuple[float, ...]]
    std: ClassVar[tuple[float, ...]]
    drawn_from: ClassVar[Mapping[str, str]] = {"tin": "tinyimagenet", "val_tin": "tinyimagenet"}
    about: ClassVar[Mapping[str, str]] = {
        "cifar10": "A near set: OpenOOD's list of CIFAR-10's images.",
        "cifar100": "A near set: OpenOOD's list of CIFAR-100's images.",
        "tin": "A near set: OpenOOD's list of Tiny ImageNet's images.",
        "ssb_hard": "A near set: classes of ImageNet-21K that are close to the known ones.",
        "ninco": "A near set: photographs that were checked to show no class of ImageNet.",
        "mnist": "A far set: handwritten digits.",
        "svhn": "A far set: house numbers.",
        **dict.fromkeys(("texture", "textures"), "A far set: photographs of textures."),
        "places365": "A far set: scenes.",
        "inaturalist": "A far set: plants.",
        "openimage_o": "A far set: photographs of Open Images.",
    }

    def known(self, store: Store) -> Known:
        validation = self._list(f"val_{self.benchmark}", store)
        test = self._list(f"test_{self.benchmark}", store)
        if shared := set(validation.files) & set(test.files):
            raise UsageError(
                f"{len(shared):,} images are in both the validation and the test list of "
                f"{self.benchmark}, such as {min(shared)}. OpenOOD's own lists share none."
            )
        return Known(
            _classes(test),
            (self.fit.size, self.fit.size, 3),
            self._train(store),
            self._part(test, store, test.labels),
            mirror=True,
            validation=self._part(validation, store, validation.labels),
            fit=self.fit,
            mean=self.mean,
            std=self.std,
        )

    def unknown(self, name: str, store: Store) -> Part:
        list_name = name if name == self.outlier_validation else f"test_{name}"
        return self._part(self._list(list_name, store), store, None)

    def shifted(self, name: str, store: Store) -> Part:
        """Return one of the lists that OpenOOD counts as known in its full-spectrum benchmarks."""
        listed = self._list("test_" + name.replace("imagenet", self.benchmark), store)
        # The images of ImageNet-C were cut before they were corrupted, and are not cut again.
        fit = self.fit.model_copy(update={"crop": 1.0}) if name == "imagenet_c" else self.fit
        return store.images(store.folder(listed.source), listed.files, listed.labels, fit)

    def _list(self, name: str, store: Store) -> _ImageList:
        return _read_list(store.folder(LISTS) / self.benchmark / f"{name}.txt")

    def _part(
        self, listed: _ImageList, store: Store, y: Array | None, *, hashed: bool = True
    ) -> Part:
        return store.images(store.folder(listed.source), listed.files, y, self.fit, hashed=hashed)

    def _train(self, store: Store) -> Part:
        """Return the training part, which may be absent.

        Many methods need no training images if the network is trained already.
        """
        try:
            listed = self._list(f"train_{self.benchmark}", store)
            part = self._part(listed, store, listed.labels, hashed=False)
        except Unavailable as error:
            part = _absent(self.fit, f"This run needs the training images. {error}")
        return replace(part, family=f"openood-{self.benchmark}")


def _classes(test: _ImageList) -> tuple[str, ...]:
    """Return the classes' names: their folders if each has its own, and otherwise their numbers."""
    folders = [Path(file).parent.name for file in test.files]
    pairs = sorted(set(zip(test.labels.tolist(), folders, strict=True)))
    names = tuple(name for _, name in pairs)
    count = int(test.labels.max()) + 1
    if len(set(names)) == len(names) == count:
        return names
    return tuple(map(str, range(count)))


def _absent(fit: Fit, message: str) -> Part:
    """Return a stand-in for missing training images, which raises `message` when it is read."""

    def refuse(*arguments: object) -> NoReturn:
        raise Unavailable(message, "no training images")

    rows = Rows(refuse, np.arange(1), (fit.size, fit.size, 3), np.dtype(np.uint8), refuse)
    return Part("absent", 1, Lazy(lambda: rows, lambda: np.empty(0, np.int64)), f"RGB, {fit}")


_FAR_OF_CIFAR = "mnist", "svhn", "texture", "places365"
_SOURCES_OF_CIFAR = (
    LISTS,
    *(IMAGES[name] for name in ("cifar10", "cifar100", "tin", *_FAR_OF_CIFAR)),
)


class OpenOodCifar10(OpenOod):
    """CIFAR-10 against two near and four far sets."""

    benchmark = "cifar10"
    outlier_validation = "val_tin"
    sources: ClassVar[tuple[Folder, ...]] = (*_SOURCES_OF_CIFAR, IMAGES["cifar10c"])
    shifted_sets: ClassVar[tuple[str, ...]] = ("cifar10c",)
    unknown_sets = ("cifar100", "tin", *_FAR_OF_CIFAR)
    convention = _convention(unknown_sets[:2], unknown_sets[2:])
    fit = Fit(size=32, crop=1, stretch=False, interpolation="bilinear")
    mean, std = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)


class OpenOodCifar100(OpenOodCifar10):
    """CIFAR-100 against two near and four far sets."""

    benchmark = "cifar100"
    sources, shifted_sets = _SOURCES_OF_CIFAR, ()
    unknown_sets = ("cifar10", "tin", *_FAR_OF_CIFAR)
    convention = _convention(unknown_sets[:2], unknown_sets[2:])
    mean, std = (0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)


class OpenOodImageNet(OpenOod):
    """ImageNet-1K against two near and three far sets."""

    benchmark = "imagenet"
    outlier_validation = "val_openimage_o"
    shifted_sets = ("imagenet_v2", "imagenet_c", "imagenet_r")
    sources = (
        LISTS,
        *(IMAGES[name] for name in ("imagenet_1k", "ssb_hard", "ninco", "inaturalist")),
        *(IMAGES[name] for name in ("texture", "openimage_o", *shifted_sets)),
    )
    unknown_sets = ("ssb_hard", "ninco", "inaturalist", "textures", "openimage_o")
    convention = _convention(unknown_sets[:2], unknown_sets[2:])
    fit = Fit(size=224, crop=0.875, stretch=False, interpolation="bilinear")
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class OpenOodImageNet200(OpenOodImageNet):
    """200 classes of ImageNet against the same sets."""

    benchmark = "imagenet200"
