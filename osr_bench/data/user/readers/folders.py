"""Read images from a folder per class, with or without train and test folders above the classes."""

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

# These words say nothing in the name of a split's folder, such as "train_images".
_FILLERS = ("", "set", "data", "dataset", "images", "img", "imgs", "split")


def read(root: Path, shown: Path, hints: Hints, *, labelled: bool) -> Collection:
    """Read the images under `root`. If they are `labelled`, the folders must give their classes.

    Messages speak of `shown`, which is the archive if `root` was unpacked from one.
    """
    reader = _FolderReader(root, shown, hints, labelled=labelled)
    if not labelled:
        reader.add_images(root, label="", split="")
        return reader.finish()
    folder = root
    while True:  # Descend through folders that only wrap one other folder, as in many archives.
        if listed := metadata_folders.read(folder, hints):
            return listed
        children = reader.folders_in(folder)
        if len(children) != 1:
            break
        if not (_subfolder_names(children[0]) or metadata_folders.has_metadata(children[0])):
            break
        folder = children[0]
    reader.add_splits_or_classes(children)
    return reader.finish()


class _FolderReader:
    """This reader gathers the images of one tree of folders into a collection."""

    def __init__(self, root: Path, shown: Path, hints: Hints, *, labelled: bool) -> None:
        self.root = root
        self.shown = shown
        self.hints = hints
        self.labelled = labelled
        layout = "class folders" if labelled else "a folder"
        self.collection = Collection(layout=layout, declared=True)
        self.other_files: list[str] = []

    def folders_in(self, parent: Path) -> list[Path]:
        """Return the folders in `parent`, and refuse an image that lies beside them."""
        children = sorted(path for path in parent.iterdir() if not archives.is_litter(path.name))
        for path in children:
            if is_image(path.name) and path.is_file():
                raise UsageError(
                    f"{self._show(path)} is in no class folder. Give each class its own folder, or "
                    "give a table of the images and their labels."
                )
        return [path for path in children if path.is_dir()]

    def add_splits_or_classes(self, folders: Sequence[Path]) -> None:
        """Add the images of folders that are either all splits or all classes."""
        # "train" may be a class, as in CIFAR-100. A split has class folders inside.
        if not any(path.name.lower() in SPLITS and _subfolder_names(path) for path in folders):
            self._add_classes(folders, split="")
            return
        self.collection.layout = f"class folders in {', '.join(path.name for path in folders)}"
        for path in folders:
            if path.name.lower() not in SPLITS:
                raise UsageError(f"{self._show(path)} lies beside train and test folders. Move it.")
            self._add_classes(self.folders_in(path), SPLITS[path.name.lower()])

    def _add_classes(self, folders: Sequence[Path], split: str) -> None:
        if not self.hints.classes and (cause := _why_not_classes(folders)):
            raise UsageError(
                f"The folders in {self._show(folders[0].parent)} may not be classes: {cause}. In a "
                'TOML file, name the splits as train = "…" and test = "…", or confirm the classes '
                "as classes = […]."
            )
        for folder in folders:
            self.add_images(folder, folder.name, split)

    def add_images(self, folder: Path, label: str, split: str) -> None:
        """Add every image under a folder. Without a `label`, an image's own subfolder gives one."""
        count_before = len(self.collection.names)
        for file in archives.file_names(folder):
            if not is_image(file):
                self.other_files.append(file)
            elif label:
                self.collection.add(file, label, split)
            else:
                # An unknown set needs no classes, but its subfolders may reveal a known class.
                subfolder = file[len(str(folder)) :].split(os.sep)[-2]  # noqa: PTH206
                self.collection.add(file, subfolder, split)
        if len(self.collection.names) == count_before:
            noun = "class folder" if self.labelled else "folder"
            raise UsageError(
                f"The {noun} {self._show(folder)} is empty: it has no {', '.join(SUFFIXES)} file."
            )

    def finish(self) -> Collection:
        """Return the collection without segmentation masks, and note the files that it skipped."""
        if not self.collection.names:
            raise UsageError(f"{self.shown} holds no class folders with images.")
        masks.leave_out(self.collection, self.root)
        if self.other_files:
            example = Path(self.other_files[0]).relative_to(self.root)
            self.collection.doubts.append(
                f"Skipped {len(self.other_files)} files that are not images, such as {example}."
            )
        return self.collection

    def _show(self, path: Path) -> Path:
        return self.shown / path.relative_to(self.root)


def _subfolder_names(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_dir()]
    return sorted(name for name in names if not archives.is_litter(name))


def _why_not_classes(folders: Sequence[Path]) -> str | None:
    """Return why these folders look like splits, or None if they can be classes."""
    by_other_words: dict[tuple[str, ...], Path] = {}
    for path in folders:
        spaced = re.sub(r"(set|data)\b", r" \1", path.name.lower())  # "trainset" is "train set".
        words = re.split(r"[^a-z]+", spaced)
        if any(word in SPLITS for word in words):
            other_words = tuple(word for word in words if word not in (*SPLITS, *_FILLERS))
            sibling = by_other_words.setdefault(other_words, path)
            if sibling != path:
                return f"{sibling.name} and {path.name} are the names of splits"
    if len(folders) < 2:
        return None
    first, second = folders[:2]
    shared = sorted(set(_subfolder_names(first)) & set(_subfolder_names(second)))
    if len(shared) > 1:
        return f"{first.name} and {second.name} both hold {shared[0]} and {shared[1]}"
    return None
