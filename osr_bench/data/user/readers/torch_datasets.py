"""Read a torch `Dataset` of (sample, label) pairs."""

import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from osr_bench.core import progress
from osr_bench.core.files import writing
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.readers import masks, numpy_files
from osr_bench.data.user.readers.numpy_files import as_array
from osr_bench.dataset import Array
from osr_bench.errors import UsageError

_READ_TWICE = 16  # About this many samples are read twice, to detect random transforms.


def is_object(value: Any) -> bool:
    """Return whether a value comes from `torch.utils.data`, without importing torch."""
    return any(cls.__module__.startswith("torch.utils.data") for cls in type(value).__mro__)


def read(dataset: Any, name: str, root: Path, *, labelled: bool) -> Collection:
    """Read a data set's samples and labels. Temporary files go into the folder `root`.

    The images of an `ImageFolder` with no transform stay in their files.
    """
    if not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__") and len(dataset)):
        raise UsageError(f"{name} must be a Dataset with a length. Of a loader, give `.dataset`.")
    classes = _class_names(dataset)
    collection = Collection(layout=f"a {type(dataset).__name__}", declared=bool(classes))

    def add(place: str, label: Any) -> None:
        collection.add(place, _label_as_text(label, classes, place) if labelled else "")

    def samples() -> Iterator[Any]:
        """Yield the samples, and add the name and the label of each to the collection."""
        with progress.track(f"reading {name}", len(dataset)) as advance:
            for index in range(len(dataset)):
                sample, label = _sample_and_label(dataset[index], name)
                add(f"{name}[{index}]", label)
                yield sample
                advance(1)

    if type(dataset).__name__ == "ImageFolder" and not dataset.transform and classes:
        for file, label in dataset.samples:
            add(str(Path(file).absolute()), label)
        masks.leave_out(collection, Path(dataset.root).absolute())
        return collection
    first, _ = _sample_and_label(dataset[0], name)
    _refuse_random_transforms(dataset, name)
    if isinstance(first, Image.Image):
        collection.contents = map(_encode, samples())
    else:
        x = _stack_on_disk(samples(), as_array(first, name), len(dataset), name, root)
        collection.vectors = numpy_files.samples_of(x, name)
    return collection


def _class_names(dataset: Any) -> list[str]:
    """Return the names that a data set gives to its labels, even through a `Subset`."""
    while type(dataset).__name__ == "Subset":
        dataset = dataset.dataset
    if getattr(dataset, "target_transform", None):
        return []  # The transform may number the classes anew.
    return list(getattr(dataset, "classes", []))


def _sample_and_label(item: Any, name: str) -> tuple[Any, Any]:
    """Return the sample and the label of a data set's item. A missing label is None."""
    if isinstance(item, Mapping):
        raise UsageError(f"{name} gives dicts. Make it give pairs of a sample and its label.")
    if not isinstance(item, tuple | list):
        return item, None
    sample, *rest = item
    return sample, rest[0] if rest else None


def _label_as_text(label: Any, classes: Sequence[str], place: str) -> str:
    """Return the name of the class that a label numbers, or else the label itself as text."""
    if label is None or (array := as_array(label, f"The label of {place}")).size != 1:
        raise UsageError(f"{place} must be a pair of a sample and one label.")
    value = array.item()
    if isinstance(value, int) and 0 <= value < len(classes):
        return str(classes[value])
    return str(value)


def _refuse_random_transforms(dataset: Any, name: str) -> None:
    def content(index: int) -> bytes:
        sample, _ = _sample_and_label(dataset[index], name)
        return as_array(sample, name).tobytes()

    for index in range(0, len(dataset), max(len(dataset) // _READ_TWICE, 1)):
        first_reading = content(index)
        if content(index) != first_reading:
            raise UsageError(
                f"{name} gives another sample each time. Remove its random transforms: the "
                "harness augments the training samples itself."
            )


def _encode(image: Image.Image) -> bytes:
    """Return an image as the bytes of a lossless file."""
    file = io.BytesIO()
    image.save(file, "PNG" if image.mode in ("L", "RGB", "RGBA", "P") else "TIFF", compress_level=1)
    return file.getvalue()


def _stack_on_disk(
    samples: Iterator[Any], first: Array, count: int, name: str, root: Path
) -> Array:
    """Stack samples like `first` into an array that is mapped from a temporary file."""
    if first.ndim not in (1, 2, 3) or not first.size:
        raise UsageError(f"{name} gives samples of shape {first.shape}, not vectors or images.")
    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=root) as file:
        for index, sample in enumerate(samples):
            array = as_array(sample, name)
            if (array.shape, array.dtype) != (first.shape, first.dtype):
                raise UsageError(
                    f"{name}[{index}] is {array.dtype} of shape {array.shape}, unlike the first "
                    "sample. Images of several sizes can be given as PIL images."
                )
            with writing(root):
                file.write(array.tobytes())
                file.flush()
        return np.asarray(np.memmap(file, first.dtype, "r", shape=(count, *first.shape)))
