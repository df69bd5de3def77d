"""The site's folder: which files in it are ours, and which of them are still current."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import osr_bench
from osr_bench.core.files import is_partial, publish, signature, writing
from osr_bench.core.progress import Advance
from osr_bench.errors import UsageError
from osr_bench.report.site import manual
from osr_bench.results.record import Record, predictions_path
from osr_bench.results.runs import File
from osr_bench.results.verification import faults_where_checkable
from osr_bench.storage.manifest import Checksummed

MARKER = ".osr-bench-site"  # lists the files that we wrote, so that no others are ever removed
STATE = ".osr-bench-state"
_FOLDERS = ("runs", "tables", "manual")


class _SiteState(Checksummed):
    """A stamp is a hash of files' sizes and times, so it holds on one machine only."""

    whole: str = ""  # the stamp of all records and options, if the site lacks nothing
    verified: list[str] = []  # noqa: RUF012  # the stamps of records
    pages: dict[str, list[str]] = {}  # noqa: RUF012  # the files of a run's page, by its stamp


class SiteFolder:
    def __init__(self, out: Path, results: Path, options: object) -> None:
        if out.is_file() or (not (out / MARKER).exists() and any(out.glob("[!.]*"))):
            raise UsageError(f"{out} is neither empty nor an earlier leaderboard. Name another.")
        self.out, self._written = out, set[str]()
        self._before = set((out / MARKER).read_text().split() if (out / MARKER).exists() else ())
        self._old, self._new = _SiteState(), _SiteState()
        with suppress(OSError, ValueError):
            self._old = _SiteState.model_validate_json((out / STATE).read_bytes())
        self._held = set(self._old.verified)
        package = Path(osr_bench.__file__).parent
        patterns = "**/*.py", "report/*.csv", "report/site/templates/*"
        code = (path for pattern in patterns for path in package.glob(pattern))
        self._code = _stamp([*code, *manual.sources()])
        stored = (p for p in results.rglob("*") if p.suffix in (".json", ".npz"))
        records = [path for path in stored if path.name != "leaderboard.json"]
        self._whole = _stamp(records, self._code, options)

    def is_current(self) -> bool:
        return self._old.whole == self._whole and self._has(self._before)

    def faults(self, record: Record, path: Path, advance: Advance) -> list[str]:
        """A record that held last time is not computed again while its files are untouched."""
        stamp = self.stamp(File(path, record))
        found = [] if stamp in self._held else faults_where_checkable(record, path)
        self._new.verified += [] if found else [stamp]
        advance(1)
        return found

    def stamp(self, file: File[Record], *more: object) -> str:
        paths = file.path, predictions_path(file.path, file.content.predictions)
        return _stamp(paths, self._code, more)

    def begin(self) -> None:
        """If the writing is cut short, the next one trusts no page."""
        publish(self.out / MARKER, "\n".join(sorted(self._before)))
        publish(self.out / STATE, _SiteState(verified=self._new.verified).to_json())

    def keep(self, stamp: str) -> bool:
        """Whether the page with that stamp is there, which then stays."""
        names = self._old.pages.get(stamp)
        if not (names and self._has(names)):
            return False
        self._written.update(names)
        self._new.pages[stamp] = names
        return True

    def put(self, name: str, content: str | bytes) -> None:
        """A new file is listed before it is written, so a killed command leaves no stray page."""
        if name not in self._before:
            with writing(self.out / MARKER), (self.out / MARKER).open("a") as listing:
                listing.write(f"\n{name}")
        publish(self.out / name, content, durable=False)
        self._written.add(name)

    def put_all(self, contents: Mapping[str, str | bytes], stamp: str | None) -> None:
        """The files of one page. Without a stamp, it is drawn again next time."""
        for name, content in contents.items():
            self.put(name, content)
        if stamp:
            self._new.pages[stamp] = list(contents)

    def finish(self, *, whole: bool) -> None:
        stale = self._before - self._written
        with writing(self.out):
            for path in (path for name in _FOLDERS for path in self.out.glob(f"{name}/*")):
                if is_partial(path) or path.relative_to(self.out).as_posix() in stale:
                    path.unlink()
            for path in list(filter(is_partial, self.out.iterdir())):
                path.unlink()
        self._new.whole = self._whole * whole
        publish(self.out / MARKER, "\n".join(sorted(self._written)))
        publish(self.out / STATE, self._new.to_json())

    def _has(self, names: Iterable[str]) -> bool:
        return all((self.out / name).is_file() for name in names)


def _stamp(paths: Iterable[Path], *more: object) -> str:
    signatures = sorted(signature(path.absolute()) for path in paths if path.is_file())
    return hashlib.sha256(ascii((signatures, more)).encode()).hexdigest()[:24]
