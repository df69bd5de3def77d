"""A folder per class, with or without train and test folders above them."""

from pathlib import Path

from osr_bench import progress
from osr_bench.data import archives
from osr_bench.data.own.collection import SPLITS, Collection
from osr_bench.errors import UsageError
from osr_bench.files import writing
from osr_bench.images import SUFFIXES


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not archives.is_litter(path.name))


def read(root: Path, shown: Path, *, labelled: bool) -> Collection:
    """Messages speak of `shown`, which is the archive if `root` was unpacked from one."""
    found, skipped = Collection(), []

    def name(path: Path) -> str:
        return str(shown / path.relative_to(root))

    def add(folder: Path, label: str, split: str) -> None:
        before = len(found.files)
        for file in archives.walk(folder):
            if _is_image(file):
                # An unknown set needs no classes, but its subfolders may reveal a known one.
                inner = file.parent.name if file.parent != folder else ""
                found.add(name(file), label or inner, split, file)
            else:
                skipped.append(name(file))
        if len(found.files) == before:
            kind = "class folder" if labelled else "folder"
            raise UsageError(
                f"The {kind} {name(folder)} is empty: it has no {', '.join(SUFFIXES)} file."
            )

    def folders(parent: Path) -> list[Path]:
        children = _children(parent)
        if loose := next((path for path in children if _is_image(path) and path.is_file()), None):
            raise UsageError(
                f"{name(loose)} is in no class folder. Give each class its own folder."
            )
        return [path for path in children if path.is_dir()]

    if not labelled:
        add(root, "", "")
    else:
        top = folders(root)
        while len(top) == 1 and any(path.is_dir() for path in _children(top[0])):
            top = folders(top[0])  # a wrapper, as archives have
        splits = {path: SPLITS.get(path.name.lower()) for path in top}
        # "train" may be a class, as in CIFAR-100; a split has class folders inside.
        if any(
            split and any(p.is_dir() for p in _children(path)) for path, split in splits.items()
        ):
            for path, split in splits.items():
                if not split:
                    raise UsageError(f"{name(path)} lies beside train and test folders. Move it.")
                for folder in folders(path):
                    add(folder, folder.name, split)
        else:
            for folder in top:
                add(folder, folder.name, "")
    if not found.files:
        raise UsageError(f"{shown} holds no class folders with images.")
    if skipped:
        progress.warn(f"Skipped {len(skipped)} files that are not images, such as {skipped[0]}.")
    return found


def unpack(archive: Path, folder: Path) -> None:
    for name, content in archives.members(archive):
        with writing(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content())
