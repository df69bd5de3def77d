"""Keep a link in the data folder to each published folder that is read in place."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from osr_bench.core import progress
from osr_bench.core.files import publish, writing
from osr_bench.data import archives
from osr_bench.dataset import Folder
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.storage.entry import Damaged
from osr_bench.storage.manifest import Checksummed

FORMAT = 1
MAX_BYTES = 300 * 10**9  # the limit for an archive, and for what the archive unpacks to


class Link(Checksummed):
    format: int = FORMAT
    path: str  # a relative path counts from the link's own folder


def is_copy(source: Folder, folder: Path) -> bool:
    """Return whether a folder has the name and the content of a published folder."""
    path = folder.as_posix().lower()
    named = any(path.endswith(f"/{ending.lower()}") for ending in source.endings)
    return named and any(folder.glob(source.holds))


def find(home: Path) -> Path | None:
    """Return the folder that a source's link leads to, or None if the source has no link.

    `home` is the source's place in the data folder.
    """
    if not (file := home / "link.json").exists():
        return None
    try:
        link = Link.model_validate_json(file.read_bytes())
    except ValidationError:
        raise Damaged(f"{file} is damaged. Run `osr-bench data import PATH`.") from None
    if link.format > FORMAT:
        raise OsrBenchError(f"{file} has data format {link.format}. Upgrade osr-bench.")
    if not (folder := home / link.path).is_dir():
        raise Damaged(f"{folder} is gone. Run `osr-bench data import PATH` on its new place.")
    return folder


def link(home: Path, folder: Path) -> None:
    path = folder.relative_to(home) if folder.is_relative_to(home) else folder
    publish(home / "link.json", Link(path=str(path)).to_json())


def unpack(source: Folder, files: Sequence[Path], home: Path) -> None:
    """Unpack a source's archives into its `home`, in place of any earlier copy, and link them."""
    with writing(home):
        home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=home) as scratch:
        unpacked = Path(scratch, "files")
        with progress.track(f"unpacking {source.name}"):
            for file in files:
                archives.unpack(file, unpacked / source.into, MAX_BYTES)
        candidates = (unpacked / ending for ending in source.endings)
        folder = next((candidate for candidate in candidates if is_copy(source, candidate)), None)
        if folder is None:
            raise UsageError(f"{files[0]} holds no folder {source.endings[0]}.")
        with writing(home):
            shutil.rmtree(home / "files", ignore_errors=True)
            unpacked.rename(home / "files")
    link(home, home / folder.relative_to(scratch))
