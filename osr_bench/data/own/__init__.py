"""A user's own data: class folders, an archive of them, a CSV manifest, or feature vectors."""

import tempfile
from dataclasses import replace
from pathlib import Path

from osr_bench import cache
from osr_bench.crops import Fit
from osr_bench.data.array_folder import ArrayFolder, Damaged, Manifest
from osr_bench.data.own import sources
from osr_bench.data.own.assembly import assemble
from osr_bench.data.own.description import Description, describe
from osr_bench.dataset import Dataset, Known, Part, Store
from osr_bench.files import digest_of, locked

READER_VERSION = 2  # raise it when the same files would give other arrays or notes


class OwnData(Dataset):
    """Decoded once into the cache, and again whenever one of its files changes.

    Attributes:
        fitted: Whether its photographs were cut as the backbone wants them.
        shrunk_from: Their usual shorter side, if they were shrunk to the default size; else 0.
        head_file: Holds the head that came with a network's outputs, if one did.
    """

    def __init__(
        self,
        path: Path,
        unknown: tuple[str, ...],
        size: int | None,
        cache_root: Path,
        fit: Fit | None = None,
        logits: str | None = None,
    ) -> None:
        self.description, self.unknown_sets = describe(path, unknown, size)
        self.name, given = self.description.name, logits == "given"
        known = [Path(path) for path in self.description.known_paths().values()]
        for file in known if logits == "refused" else ():
            sources.refuse_logits(file)
        others = map(Path, self.description.unknown_paths().values())
        stamps = [sources.stamp(path, given=given) for path in (*known, *others)]
        asked = self.description.model_dump(mode="json"), fit and fit.model_dump(), given
        key = digest_of([READER_VERSION, asked, stamps])
        arrays = ArrayFolder(cache.dataset_folder(cache_root, key), "Run again to rebuild it.")
        with locked(arrays.folder):
            manifest = _intact(arrays) or _build(arrays, self.description, fit, given)
        cache.note_use(arrays.folder)
        self.notes, families = manifest.notes, manifest.notes["families"]
        self.parts = {
            name: replace(part, family=families.get(name))
            for name, part in arrays.parts(manifest).items()
        }
        self.fitted, self.shrunk_from = bool(families), int(self.notes["shrunk_from"])
        head = manifest.parts.get("head")
        self.head_file = arrays.folder / head.x.name if head else None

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


def _build(arrays: ArrayFolder, description: Description, fit: Fit | None, given: bool) -> Manifest:
    with tempfile.TemporaryDirectory() as scratch:
        data = assemble(description, Path(scratch), fit, given=given)
    notes = {
        "classes": data.classes,
        "shape": data.parts["train"].x.shape[1:],
        "features": data.features,
        "families": data.families,
        "shrunk_from": data.shrunk_from,
    }
    arrays.write(data.parts, data.preprocessing, label=description.name, **notes)
    manifest = arrays.manifest()
    assert manifest is not None
    return manifest
