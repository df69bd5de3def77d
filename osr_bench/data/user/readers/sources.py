"""Tell what kind of data a path holds, read the data, and notice when it changes."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from osr_bench.core.files import signature
from osr_bench.data import archives
from osr_bench.data.spec import HUB
from osr_bench.data.user import cached_collections
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import (
    folders,
    hugging_face,
    manifests,
    numpy_files,
    outputs,
    table_files,
    tables,
)
from osr_bench.dataset import Known
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.samples import TEXTS


def refuse_logits(source: str, hints: Hints) -> None:
    """Refuse a table or an .npz file that holds logits. Sources of images pass."""
    path = Path(source)
    may_hold_numbers = path.is_file() and (tables.is_csv(path) or path.suffix.lower() == ".npz")
    if may_hold_numbers and not manifests.find(path, hints):
        outputs.refuse_logits(path)


def stamp_of(source: str, hints: Hints) -> str:
    """Return a hash that changes when any file behind a source does.

    A stamp only saves reading. The keys of runs come from the content of the samples.
    """
    stamp = hashlib.sha256(ascii(source).encode())
    for file in _files_behind(source, hints):
        try:
            stamp.update(signature(file))
        except OSError:
            raise UsageError(f"{file} is missing, or is a broken link.") from None
    return stamp.hexdigest()


def _files_behind(source: str, hints: Hints) -> Iterable[str]:
    path = Path(source.removeprefix(HUB))
    if path.is_dir():
        return archives.file_names(path, folders=True)  # Empty class folders count too.
    if source.startswith(HUB):
        return []
    if cached_collections.is_object(path):
        entry = cached_collections.open_object(path)
        holds_its_samples = "x" in entry or "pack" in entry
        return [] if holds_its_samples else entry.texts("names")
    if not hints.given and (listing := manifests.find(path, hints)):
        return chain([source], _listed_files(listing))
    return [source]


def _listed_files(listing: manifests.LineListing | manifests.TableListing) -> Iterator[str]:
    """Yield a listing's files up to any fault. Reading reports it, unless the lines are texts."""
    with suppress(UsageError):
        for file, _ in listing.entries(labelled=False):
            yield file


class SourceReader:
    """This reader turns any source into a collection.

    Image files stay where they are. Anything else is read once, into the cache at `root`.
    """

    def __init__(self, root: Path, hints: Hints, *, offline: bool) -> None:
        self.root = root
        self.hints = hints
        self.offline = offline

    def like(self, first: Collection | Known) -> "SourceReader":
        """Return a reader that takes the columns of tables for what they are in known samples."""
        update: dict[str, object] = {}
        if first.kind == TEXTS:
            update["texts"] = tables.text_column(first.features)
        elif not first.kind.is_image:
            update["categories"] = first.categories
        return SourceReader(self.root, self.hints.model_copy(update=update), offline=self.offline)

    def read(
        self, source: str, stamp: str, known_features: tuple[str, ...] | None = None
    ) -> Collection:
        """Read known samples. With the known samples' features, read unknown samples instead."""
        path = Path(source)
        labelled = known_features is None
        may_be_image_files = not (self.hints.given or hugging_face.holds(source))
        if cached_collections.is_object(path):
            collection = cached_collections.load(cached_collections.open_object(path))
        elif may_be_image_files and path.is_dir():
            collection = folders.read(path, path, self.hints, labelled=labelled)
        elif may_be_image_files and (listing := manifests.find(path, self.hints)):
            collection = listing.read(labelled=labelled)
        else:
            identity = stamp, self.hints.model_dump(mode="json"), known_features
            collection = cached_collections.find_or_read(
                self.root, identity, path.name, lambda: self._open(source, known_features)
            )
        if not collection.names:
            raise UsageError(f"{source} lists no images.")
        collection.source = source
        return collection

    def read_extra(
        self, role: str, source: str, stamp: str, features: tuple[str, ...]
    ) -> Collection:
        """Read an "unknown" or a "shifted" set, beside known samples that have these `features`."""
        if role == "unknown":
            return self.read(source, stamp, features)
        collection = self.read(source, stamp)
        has_names = features and self.hints.columns.header and collection.kind != TEXTS
        if has_names and collection.features != features:
            raise UsageError(
                f"{source} must have the known samples' columns, in their order: "
                f"{abbreviated_list(features)}. It has {abbreviated_list(collection.features)}."
            )
        return collection

    @contextmanager
    def _open(self, source: str, known_features: tuple[str, ...] | None) -> Iterator[Collection]:
        """Read a source for the cache. The samples can be read only until the context ends."""
        path = Path(source)
        roles = self.hints.columns
        labelled = known_features is None
        if self.hints.given:
            yield outputs.read(path, known_features, roles)
        elif hugging_face.holds(source):
            loaded = hugging_face.load(source, offline=self.offline)
            yield hugging_face.read(loaded, source, roles, labelled=labelled)
        elif table_files.holds(path):
            if known_features is None:
                yield table_files.read_labelled(path, self.hints)
            else:
                yield table_files.read_unlabelled(path, known_features, self.hints)
        elif archives.is_archive(path):
            with tempfile.TemporaryDirectory() as scratch:
                archives.unpack(path, Path(scratch))
                collection = folders.read(Path(scratch), path, self.hints, labelled=labelled)
                unpacked_files = collection.names
                collection.contents = (Path(file).read_bytes() for file in unpacked_files)
                collection.names = [source + file.removeprefix(scratch) for file in unpacked_files]
                yield collection
        elif path.suffix.lower() in numpy_files.SUFFIXES:
            yield numpy_files.read(path, roles, labelled=labelled)
        else:
            raise UsageError(
                f"Cannot tell what {path} is. Give a folder or archive of class folders, a list of "
                "images, a CSV, Parquet, JSON Lines or .npz file, or a TOML description."
            )
