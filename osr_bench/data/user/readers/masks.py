"""Leave out the segmentation masks that lie among the images of a folder.

A mask is named after another image, and has a few flat levels where that image has many. Files
whose paths differ from their images' in the same way are judged together, by a few of them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from osr_bench.data.user.collection import Collection
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import read_image

_MASK_WORDS = r"masks?|seg(mentation)?s?|gt|ground_?truth|labels?|anno(tation)?s?|trimaps?"
_MASK_WORD = re.compile(rf"(?<![a-z])({_MASK_WORDS})(?![a-z])")
_ROLE_WORD = re.compile(rf"(?<![a-z])({_MASK_WORDS}|image|img)(?![a-z])[ _.-]?")
_SEPARATOR = re.compile(r"[ _.-]")
_EXAMINED = 5  # pairs of each kind
_FLAT, _RICH = 4, 16  # the numbers of grey levels that cover nine tenths of the pixels


def leave_out(found: Collection, root: Path) -> None:
    """Take the masks out of a collection of the files under `root`, and note that in its doubts."""
    masks: list[int] = []
    for is_named, pairs in _companions(found, root):
        examined = pairs[:: -(-len(pairs) // _EXAMINED)]
        if all(_is_mask(found.names[a], found.names[b], is_named=is_named) for a, b in examined):
            masks += [mask for mask, _ in pairs]
    if masks:
        example = os.path.relpath(found.names[min(masks)], root)
        found.doubts.append(
            f"Skipped {len(set(masks)):,} masks of other images, such as {example}."
        )
        found.keep(~np.isin(np.arange(len(found.names)), masks))


def _companions(found: Collection, root: Path) -> Iterator[tuple[bool, list[tuple[int, int]]]]:
    """Yield each kind of file that is named after another: whether it is called a mask, and pairs.

    A pair holds the row of such a file and the row of the image that it is named after.
    """
    paths = [name[len(str(root)) :].lower() for name in found.names]
    stems = [_without_role(path.rpartition(os.sep)[2].rpartition(".")[0]) for path in paths]
    classes = [_without_role(label.lower()) for label in found.labels]
    mask_words = [len(_MASK_WORD.findall(path)) for path in paths]
    rows = defaultdict[tuple[str, str, str], list[int]](list)
    for row in sorted(range(len(paths)), key=mask_words.__getitem__):
        rows[found.splits[row], classes[row], stems[row]].append(row)
    kinds = defaultdict[tuple[bool, str], list[tuple[int, int]]](list)
    for row, path in enumerate(paths):
        for stem in _shortened(stems[row]):
            namesakes = rows.get((found.splits[row], classes[row], stem), ())
            image = next((other for other in namesakes if other != row), None)
            if image is not None:
                difference = re.sub(r"\d+", "", path.replace(stem, ""))
                kinds[mask_words[row] > mask_words[image], difference].append((row, image))
                if mask_words[row] != mask_words[image]:
                    break
    for (is_named, _), pairs in kinds.items():
        yield is_named, pairs


def _without_role(name: str) -> str:
    """Return "12" for each of "12", "img_12" and "12_mask"."""
    return _ROLE_WORD.sub("", name).strip(" _.-")


def _shortened(stem: str) -> Iterator[str]:
    """Yield a file's stem, and what is left of it without its last or its first words."""
    yield stem
    for separator in _SEPARATOR.finditer(stem):
        yield stem[: separator.start()]
        yield stem[separator.end() :]


def _is_mask(file: str, image: str, *, is_named: bool) -> bool:
    """Judge by the pixels. A file that is called a mask may be blurred, or have more regions."""
    try:
        grey = _grey(file)
        if is_named:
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
