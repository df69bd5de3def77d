"""A folder per class, with or without train and test folders above them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from osr_bench.data import archives
from osr_bench.data.user.collection import SPLITS, Collection
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import masks, metadata_folders
from osr_bench.errors import UsageError
from osr_bench.images import SUFFIXES, is_image

_FILLERS = ("", "set", "data", "dataset", "images", "img", "imgs", "split")


def _children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not archives.is_litter(path.name))


def _subfolders(folder: Path) -> list[str]:
    with os.scandir(folder) as listing:
        return sorted(e.name for e in listing if e.is_dir() and not archives.is_litter(e.name))


def read(root: Path, shown: Path, hints: Hints, *, labelled: bool) -> Collection:
    """Messages speak of `shown`, which is the archive if `root` was unpacked from one."""
    found = Collection(layout="class folders" if labelled else "a folder", declared=True)
    skipped: list[str] = []

    def name(path: Path | str) -> str:
        return str(shown / Path(path).relative_to(root))

    def add(folder: Path, label: str, split: str) -> None:
        before = len(found.names)
        for file in archives.file_names(folder):
            if is_image(file):
                # An unknown set needs no classes, but its subfolders may reveal a known one.
                inner = "" if label else file[len(str(folder)) :].split(os.sep)[-2]  # noqa: PTH206
                found.add(file, label or inner, split)
            else:
                skipped.append(file)
        if len(found.names) == before:
            kind = "class folder" if labelled else "folder"
            raise UsageError(
                f"The {kind} {name(folder)} is empty: it has no {', '.join(SUFFIXES)} file."
            )

    def folders(parent: Path) -> list[Path]:
        children = _children(parent)
        if loose := next((p for p in children if is_image(p.name) and p.is_file()), None):
            raise UsageError(
                f"{name(loose)} is in no class folder. Give each class its own folder, or give a "
                "table of the images and their labels."
            )
        return [path for path in children if path.is_dir()]

    def add_classes(top: Sequence[Path], split: str) -> None:
        if not hints.classes and (cause := _not_classes(top)):
            raise UsageError(
                f"The folders in {name(top[0].parent)} may not be classes: {cause}. In a TOML "
                'file, name the splits as train = "…" and test = "…", or confirm the classes as '
                "classes = […]."
            )
        for folder in top:
            add(folder, folder.name, split)

    if not labelled:
        add(root, "", "")
    else:
        inner = root
        while not (listed := metadata_folders.read(inner, hints)):
            if len(top := folders(inner)) != 1:
                break
            if not (_subfolders(top[0]) or metadata_folders.has_metadata(top[0])):
                break
            inner = top[0]  # a wrapper, as archives have
        if listed:
            return listed
        splits = {path: SPLITS.get(path.name.lower()) for path in top}
        # "train" may be a class, as in CIFAR-100; a split has class folders inside.
        if any(split and _subfolders(path) for path, split in splits.items()):
            found.layout = f"class folders in {', '.join(path.name for path in top)}"
            for path, split in splits.items():
                if not split:
                    raise UsageError(f"{name(path)} lies beside train and test folders. Move it.")
                add_classes(folders(path), split)
        else:
            add_classes(top, "")
    if not found.names:
        raise UsageError(f"{shown} holds no class folders with images.")
    masks.leave_out(found, root)
    if skipped:
        example = Path(skipped[0]).relative_to(root)
        found.doubts.append(f"Skipped {len(skipped)} files that are not images, such as {example}.")
    return found


def _not_classes(top: Sequence[Path]) -> str | None:
    """Why these folders look like splits."""
    seen: dict[tuple[str, ...], Path] = {}
    for path in top:
        words = re.split(r"[^a-z]+", re.sub(r"(set|data)\b", r" \1", path.name.lower()))
        if not SPLITS.keys().isdisjoint(words):
            rest = tuple(word for word in words if word not in SPLITS and word not in _FILLERS)
            if (other := seen.setdefault(rest, path)) != path:
                return f"{other.name} and {path.name} are the names of splits"
    inner = {path: set(_subfolders(path)) for path in top[:2]}
    if len(inner) == 2 and len(shared := sorted(set.intersection(*inner.values()))) > 1:
        return f"{top[0].name} and {top[1].name} both hold {shared[0]} and {shared[1]}"
    return None
