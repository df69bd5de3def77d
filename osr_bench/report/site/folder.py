"""Track which files of the site's folder the leaderboard wrote, and which are still current.

A stamp is a hash of the sizes and times of files, so a stamp holds on one machine only.
"""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import osr_bench
from osr_bench.core.files import is_partial, publish, signature, writing
from osr_bench.core.progress import Advance
from osr_bench.errors import UsageError
from osr_bench.report.site import manual_files
from osr_bench.results.record import Record, predictions_path
from osr_bench.results.runs import File
from osr_bench.results.verification import faults_where_checkable
from osr_bench.storage.manifest import Checksummed

# The listing names the files that the leaderboard wrote, so that no other file is ever removed.
LISTING = ".osr-bench-site"
STATE = ".osr-bench-state"
_PAGE_FOLDERS = ("runs", "tables", "manual")


class _SiteState(Checksummed):
    """The stamps that one writing of the site leaves for the next.

    Attributes:
        whole: The stamp of all records and options. It is empty if the site lacks anything.
        verified: The stamps of the records that passed verification.
        pages: The files of each run's page, by the page's stamp.
    """

    whole: str = ""
    verified: list[str] = []  # noqa: RUF012
    pages: dict[str, list[str]] = {}  # noqa: RUF012


class SiteFolder:
    """The folder that a leaderboard is written into, between `begin` and `finish`."""

    def __init__(self, out: Path, results: Path, options: object) -> None:
        is_earlier_site = (out / LISTING).exists()
        if out.is_file() or (not is_earlier_site and any(out.glob("[!.]*"))):
            raise UsageError(f"{out} is neither empty nor an earlier leaderboard. Name another.")
        self.out = out
        self._old_files = set((out / LISTING).read_text().split() if is_earlier_site else ())
        self._new_files: set[str] = set()
        self._old_state = _SiteState()
        with suppress(OSError, ValueError):
            self._old_state = _SiteState.model_validate_json((out / STATE).read_bytes())
        self._new_state = _SiteState()
        self._verified_before = set(self._old_state.verified)
        manual_places = (file.place for file in manual_files.by_path().values())
        self._code_stamp = _stamp([*_code_files(), *manual_places])
        self._site_stamp = _stamp(_result_files(results), self._code_stamp, options)

    def is_current(self) -> bool:
        """Return whether the site is complete, and no record, option or code has changed."""
        return self._old_state.whole == self._site_stamp and self._has(self._old_files)

    def faults(self, record: Record, path: Path, advance: Advance) -> list[str]:
        """Verify a record, and return its faults.

        A record that passed last time is not computed again while its files are untouched.
        """
        stamp = self.stamp(File(path, record))
        faults = [] if stamp in self._verified_before else faults_where_checkable(record, path)
        if not faults:
            self._new_state.verified.append(stamp)
        advance(1)
        return faults

    def stamp(self, file: File[Record], *other_inputs: object) -> str:
        """Return a stamp of a record, its predictions, the code and any other inputs."""
        paths = file.path, predictions_path(file.path, file.content.predictions)
        return _stamp(paths, self._code_stamp, other_inputs)

    def begin(self) -> None:
        """Forget the pages' stamps, so that no page is trusted after an interrupted writing."""
        publish(self.out / LISTING, "\n".join(sorted(self._old_files)))
        publish(self.out / STATE, _SiteState(verified=self._new_state.verified).to_json())

    def keep_page(self, stamp: str) -> bool:
        """Keep the earlier page that has this stamp, and return whether there is such a page."""
        names = self._old_state.pages.get(stamp)
        if not (names and self._has(names)):
            return False
        self._new_files.update(names)
        self._new_state.pages[stamp] = names
        return True

    def put(self, name: str, content: str | bytes) -> None:
        """Write one file of the site.

        A new file is listed before it is written, so that a killed command leaves no stray page.
        """
        if name not in self._old_files:
            with writing(self.out / LISTING), (self.out / LISTING).open("a") as listing:
                listing.write(f"\n{name}")
        publish(self.out / name, content, durable=False)
        self._new_files.add(name)

    def put_page(self, contents: Mapping[str, str | bytes], stamp: str | None) -> None:
        """Write the files of a run's page. A page without a stamp is drawn again next time."""
        for name, content in contents.items():
            self.put(name, content)
        if stamp:
            self._new_state.pages[stamp] = list(contents)

    def finish(self, *, complete: bool) -> None:
        """Remove stale pages and half-written files, and save the listing and the stamps."""
        stale = self._old_files - self._new_files
        with writing(self.out):
            for folder in _PAGE_FOLDERS:
                for path in self.out.glob(f"{folder}/*"):
                    if is_partial(path) or path.relative_to(self.out).as_posix() in stale:
                        path.unlink()
            for path in list(filter(is_partial, self.out.iterdir())):
                path.unlink()
        if complete:
            self._new_state.whole = self._site_stamp
        publish(self.out / LISTING, "\n".join(sorted(self._new_files)))
        publish(self.out / STATE, self._new_state.to_json())

    def _has(self, names: Iterable[str]) -> bool:
        return all((self.out / name).is_file() for name in names)


def _code_files() -> list[Path]:
    """Return the files of the package that can change what a page shows."""
    package = Path(osr_bench.__file__).parent
    patterns = "**/*.py", "report/*.csv", "report/site/templates/*"
    return [path for pattern in patterns for path in package.glob(pattern)]


def _result_files(results: Path) -> list[Path]:
    """Return the records and predictions, without the download of a site that lies among them."""
    return [
        path
        for path in results.rglob("*")
        if path.suffix in (".json", ".npz") and path.name != "leaderboard.json"
    ]


def _stamp(paths: Iterable[Path], *other_inputs: object) -> str:
    signatures = sorted(signature(path.absolute()) for path in paths if path.is_file())
    return hashlib.sha256(ascii((signatures, other_inputs)).encode()).hexdigest()[:24]
