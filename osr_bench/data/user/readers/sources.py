"""Tell what kind of data a path holds, read it, and notice when it changes."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
    tables,
    vectors,
)
from osr_bench.errors import UsageError


def refuse_logits(source: str, hints: Hints) -> None:
    path = Path(source)
    of_numbers = path.is_file() and path.suffix.lower() in (*tables.SUFFIXES, ".npz")
    if of_numbers and not manifests.find(path, hints):
        outputs.refuse_logits(path)


def stamp(source: str, hints: Hints) -> str:
    """Changes when any file behind it does. It only saves reading: keys come from content."""
    path = Path(source.removeprefix(HUB))
    files: Iterable[str] = [source]
    if path.is_dir():
        files = archives.file_names(path, folders=True)  # empty classes count
    elif source.startswith(HUB):
        files = []
    elif cached_collections.is_object(path):
        entry = cached_collections.at(path)
        files = [] if "x" in entry or "pack" in entry else entry.texts("names")
    elif not hints.given and (listing := manifests.find(path, hints)):
        files = chain(files, (file for file, _ in listing.entries(False)))
    content = hashlib.sha256(ascii(source).encode())
    for file in files:
        try:
            content.update(signature(file))
        except OSError:
            raise UsageError(f"{file} is missing, or is a broken link.") from None
    return content.hexdigest()


class SourceReader:
    """Image files stay where they are. Anything else is read once, into the cache at `root`."""

    def __init__(self, root: Path, hints: Hints, *, offline: bool) -> None:
        self.root, self.hints, self.offline = root, hints, offline

    def read(self, source: str, stamped: str, like: tuple[str, ...] | None = None) -> Collection:
        """Known samples; or, given the known ones' `features` as `like`, unknown samples."""
        path, hints, labelled = Path(source), self.hints, like is None
        in_place = not (hints.given or hugging_face.holds(source))
        if cached_collections.is_object(path):
            found = cached_collections.collection(cached_collections.at(path))
        elif in_place and path.is_dir():
            found = folders.read(path, path, hints, labelled=labelled)
        elif in_place and (listing := manifests.find(path, hints)):
            found = listing.read(labelled=labelled)
        else:
            about = stamped, hints.model_dump(mode="json"), like
            found = cached_collections.of_source(
                self.root, about, path.name, lambda: self._opened(source, like)
            )
        if not found.names:
            raise UsageError(f"{source} lists no images.")
        found.source = source
        return found

    @contextmanager
    def _opened(self, source: str, like: tuple[str, ...] | None) -> Iterator[Collection]:
        path, hints, labelled = Path(source), self.hints, like is None
        if hints.given:
            yield outputs.read(path, like, hints.columns)
        elif hugging_face.holds(source):
            loaded = hugging_face.load(source, offline=self.offline)
            yield hugging_face.read(loaded, source, hints.columns, labelled=labelled)
        elif archives.is_archive(path):
            with tempfile.TemporaryDirectory() as scratch:
                archives.unpack(path, Path(scratch))
                found = folders.read(Path(scratch), path, hints, labelled=labelled)
                found.contents = map(Path.read_bytes, map(Path, found.names))
                found.names = [source + name.removeprefix(scratch) for name in found.names]
                yield found
        elif path.suffix.lower() in numpy_files.SUFFIXES:
            yield numpy_files.read(path, hints.columns, labelled=labelled)
        elif path.suffix.lower() not in tables.SUFFIXES:
            raise UsageError(
                f"Cannot tell what {path} is. Give a folder or archive of class folders, a list of "
                "images, a CSV file, an .npz file or a TOML description."
            )
        elif like is None:
            yield vectors.read_labelled(path, hints.columns)
        else:
            yield vectors.read_unlabelled(path, like, hints.columns)
