"""Leave out the segmentation masks that lie among the images of a folder.

A mask is named after another image, and has a few flat levels where that image has many. Files
whose paths differ from their images' in the same way are judged together, by a sample.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from osr_bench.data.user.collection import Collection
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import read_image

_MASK_WORDS = r"masks?|seg(mentation)?s?|gt|ground_?truth|labels?|anno(tation)?s?|trimaps?"
_MASK_WORD = re.compile(rf"(?<![a-z])({_MASK_WORDS})(?![a-z])")
_ROLE_WORD = re.compile(rf"(?<![a-z])({_MASK_WORDS}|image|img)(?![a-z])[ _.-]?")
_SEPARATOR = re.compile(r"[ _.-]")
_EXAMINED = 5  # At most this many pairs of each pattern are judged by their pixels.
_FLAT = 4  # In a flat image, this many grey levels cover nine tenths of the pixels.
_RICH = 16  # A rich image needs more grey levels than this to cover them.

Pair = tuple[int, int]  # It holds the row of a file, and that of the image that it is named after.


class _Pattern(NamedTuple):
    """A pattern is the way in which the paths of some files differ from their images' paths."""

    is_called_mask: bool
    rest_of_path: str  # This is the file's path without the image's stem and without digits.


def leave_out(collection: Collection, root: Path) -> None:
    """Take the masks out of a collection of the files under `root`, and note that in its doubts."""
    files = collection.names
    masks: list[int] = []
    for pattern, pairs in _pairs_by_pattern(collection, root).items():
        examined = pairs[:: math.ceil(len(pairs) / _EXAMINED)]
        if all(
            _is_mask(files[row], files[image_row], is_called_mask=pattern.is_called_mask)
            for row, image_row in examined
        ):
            masks += [row for row, _ in pairs]
    if masks:
        example = os.path.relpath(files[min(masks)], root)
        collection.doubts.append(
            f"Skipped {len(set(masks)):,} masks of other images, such as {example}."
        )
        collection.keep(~np.isin(np.arange(len(files)), masks))


def _pairs_by_pattern(collection: Collection, root: Path) -> dict[_Pattern, list[Pair]]:
    """Pair each file with the images of its split and class that it is named after."""
    paths = [name[len(str(root)) :].lower() for name in collection.names]
    stems = [_without_role(_stem(path)) for path in paths]
    classes = [_without_role(label.lower()) for label in collection.labels]
    mask_word_counts = [len(_MASK_WORD.findall(path)) for path in paths]

    # Among files of one name, the file with the fewest words for a mask is taken for the image.
    rows_by_name = defaultdict[tuple[str, str, str], list[int]](list)
    for row in sorted(range(len(paths)), key=mask_word_counts.__getitem__):
        rows_by_name[collection.splits[row], classes[row], stems[row]].append(row)

    pairs = defaultdict[_Pattern, list[Pair]](list)
    for row, path in enumerate(paths):
        for stem in _shortened(stems[row]):
            namesakes = rows_by_name.get((collection.splits[row], classes[row], stem), ())
            image_row = next((other for other in namesakes if other != row), None)
            if image_row is None:
                continue
            is_called_mask = mask_word_counts[row] > mask_word_counts[image_row]
            rest_of_path = re.sub(r"\d+", "", path.replace(stem, ""))
            pairs[_Pattern(is_called_mask, rest_of_path)].append((row, image_row))
            if mask_word_counts[row] != mask_word_counts[image_row]:
                break  # The names tell which of the two is the mask, so no other image is sought.
    return pairs


def _stem(path: str) -> str:
    file_name = path.rpartition(os.sep)[2]
    return file_name.rpartition(".")[0]


def _without_role(name: str) -> str:
    """Return "12" for each of "12", "img_12" and "12_mask"."""
    return _ROLE_WORD.sub("", name).strip(" _.-")


def _shortened(stem: str) -> Iterator[str]:
    """Yield a file's stem, and what is left of it without its last or its first words."""
    yield stem
    for separator in _SEPARATOR.finditer(stem):
        yield stem[: separator.start()]
        yield stem[separator.end() :]


def _is_mask(file: str, image: str, *, is_called_mask: bool) -> bool:
    """Return whether a file's pixels look like a mask of the `image`.

    A file that is called a mask may be blurred, or have more regions.
    """
    try:
        grey = _grey(file)
        if is_called_mask:
            return _levels(grey) <= _RICH or _levels(grey // 16) <= _FLAT
        return _levels(grey) <= _FLAT and _levels(_grey(image)) > _RICH
    except UsageError:  # Unreadable images are reported later, all at once.
        return False


def _grey(file: str) -> Array:
    return np.asarray(read_image(Path(file), file).convert("L"))


def _levels(grey: Array) -> int:
    """Return how many grey levels it takes to cover nine tenths of an image."""
    counts = np.sort(np.bincount(grey.ravel()))[::-1]
    return int(np.searchsorted(counts.cumsum(), 0.9 * grey.size)) + 1
