"""A torch `Dataset` of (sample, label) pairs."""

import io
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from osr_bench.core import progress
from osr_bench.core.files import writing
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.readers import masks, numpy_files
from osr_bench.data.user.readers.numpy_files import plain
from osr_bench.dataset import Array
from osr_bench.errors import UsageError


def is_object(thing: Any) -> bool:
    return any(cls.__module__.startswith("torch.utils.data") for cls in type(thing).__mro__)


def read(dataset: Any, name: str, root: Path, *, labelled: bool) -> Collection:
    """An `ImageFolder` with no transform stays in its files. `root` takes temporary ones."""
    if not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__") and len(dataset)):
        raise UsageError(f"{name} must be a Dataset with a length. Of a loader, give `.dataset`.")
    found, classes = Collection(layout=f"a {type(dataset).__name__}"), _classes(dataset)
    found.declared = bool(classes)

    def add(place: str, label: Any) -> None:
        if not labelled:
            return found.add(place, "", "")
        if label is None or (value := plain(label, f"The label of {place}")).size != 1:
            raise UsageError(f"{place} must be a pair of a sample and one label.")
        one = value.item()
        named = classes and isinstance(one, int) and 0 <= one < len(classes)
        return found.add(place, str(classes[one] if named else one), "")

    def samples() -> Iterator[Any]:
        with progress.track(f"reading {name}", len(dataset)) as advance:
            for at in range(len(dataset)):
                sample, label = _pair(dataset[at], name)
                add(f"{name}[{at}]", label)
                yield sample
                advance(1)

    if type(dataset).__name__ == "ImageFolder" and not (dataset.transform or not classes):
        for file, label in dataset.samples:
            add(str(Path(file).absolute()), label)
        masks.leave_out(found, Path(dataset.root).absolute())
        return found
    first = _pair(dataset[0], name)[0]
    for at in range(0, len(dataset), max(len(dataset) // 16, 1)):
        once, again = (plain(_pair(dataset[at], name)[0], name) for _ in range(2))
        if once.tobytes() != again.tobytes():
            raise UsageError(
                f"{name} gives another sample each time. Remove its random transforms: the "
                "harness augments the training samples itself."
            )
    if isinstance(first, Image.Image):
        found.contents = map(_encoded, samples())
    else:
        x = _stacked(samples(), plain(first, name), len(dataset), name, root)
        found.vectors = numpy_files.samples_of(x, name)
    return found


def _classes(dataset: Any) -> list[str]:
    """The names of its labels, also through a `Subset`."""
    while type(dataset).__name__ == "Subset":
        dataset = dataset.dataset
    renumbered = getattr(dataset, "target_transform", None)
    return [] if renumbered else list(getattr(dataset, "classes", []))


def _pair(item: Any, name: str) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        raise UsageError(f"{name} gives dicts. Make it give pairs of a sample and its label.")
    sample, label, *_ = (*item, None) if isinstance(item, tuple | list) else (item, None)
    return sample, label


def _encoded(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG" if image.mode in ("L", "RGB", "RGBA", "P") else "TIFF", compress_level=1)
    return file.getvalue()


def _stacked(samples: Iterator[Any], first: Array, count: int, name: str, root: Path) -> Array:
    """Mapped from a temporary file."""
    if first.ndim not in (1, 2, 3) or not first.size:
        raise UsageError(f"{name} gives samples of shape {first.shape}, not vectors or images.")
    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=root) as file:
        for at, sample in enumerate(plain(one, name) for one in samples):
            if (sample.shape, sample.dtype) != (first.shape, first.dtype):
                raise UsageError(
                    f"{name}[{at}] is {sample.dtype} of shape {sample.shape}, unlike the first "
                    "sample. Images of several sizes can be given as PIL images."
                )
            with writing(root):
                file.write(sample.tobytes())
                file.flush()
        return np.asarray(np.memmap(file, first.dtype, "r", shape=(count, *first.shape)))
