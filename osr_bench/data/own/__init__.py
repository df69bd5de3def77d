"""A user's own data: class folders, an archive of them, a CSV manifest, or feature vectors."""

import tempfile
from pathlib import Path

from osr_bench import cache
from osr_bench.data.array_folder import ArrayFolder, Damaged, Manifest
from osr_bench.data.own import sources
from osr_bench.data.own.assembly import assemble
from osr_bench.data.own.description import Description, describe
from osr_bench.dataset import Dataset, Known, Part, Store
from osr_bench.files import digest_of, locked

READER_VERSION = 1  # raise it when the same files would give other arrays


class OwnData(Dataset):
    """Decoded once into the cache, and again whenever one of its files changes."""

    def __init__(
        self, path: Path, unknown: tuple[str, ...], size: int | None, cache_root: Path
    ) -> None:
        self.description, self.unknown_sets = describe(path, unknown, size)
        self.name = self.description.name
        paths = [
            *self.description.known_paths().values(),
            *self.description.unknown_paths().values(),
        ]
        stamps = [sources.stamp(Path(path)) for path in paths]
        key = digest_of([READER_VERSION, self.description.model_dump(mode="json"), stamps])
        arrays = ArrayFolder(cache.dataset_folder(cache_root, key), "Run again to rebuild it.")
        with locked(arrays.folder):
            manifest = _intact(arrays) or _build(arrays, self.description)
        cache.note_use(arrays.folder)
        self.parts, self.notes = arrays.parts(manifest), manifest.notes

    def known(self, store: Store) -> Known:
        classes, shape, features = (tuple(self.notes[k]) for k in ("classes", "shape", "features"))
        train, test = self.parts["train"], self.parts["test"]
        return Known(classes, shape, train, test, self.description.mirror, features)

    def unknown(self, name: str, store: Store) -> Part:
        return self.parts[f"unknown/{name}"]


def _intact(arrays: ArrayFolder) -> Manifest | None:
    try:
        manifest = arrays.manifest(thorough=True)
    except Damaged:
        return None
    return manifest if manifest and manifest.checksum else None


def _build(arrays: ArrayFolder, description: Description) -> Manifest:
    with tempfile.TemporaryDirectory() as scratch:
        data = assemble(description, Path(scratch))
    shape = data.parts["train"].x.shape[1:]
    preprocessing = "none"
    if len(shape) == 3:
        preprocessing = f"upright, on white, bicubic centre fit to {'×'.join(map(str, shape))}"
    notes = {"classes": data.classes, "shape": shape, "features": data.features}
    arrays.write(data.parts, preprocessing, label=description.name, **notes)
    manifest = arrays.manifest()
    assert manifest is not None
    return manifest
