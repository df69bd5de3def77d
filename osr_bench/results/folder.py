"""Write, read and search a results folder.

No two different results share a file's name, so folders can be merged by copying.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from osr_bench.core import progress
from osr_bench.core.files import digest_of, publish, slug
from osr_bench.errors import UsageError
from osr_bench.results import consistency
from osr_bench.results import record as records
from osr_bench.results.passed_checks import PassedChecks, remembered
from osr_bench.results.record import Failure, NewerFormat, Record, predictions_path
from osr_bench.results.runs import File, Results, Run
from osr_bench.results.spec import Spec

_RECORD_NAME = re.compile(r"-([0-9a-f]{12})(\.failed)?\.json$")

Check = Callable[[Record, Path], list[str]]  # a function that returns a record's faults


def set_digests(unknown: Mapping[str, str], shifted: Mapping[str, str]) -> dict[str, str]:
    """Return the digests of a record's unknown and shifted sets, for `record_name`."""
    return {**unknown, **{f"shifted/{name}": digest for name, digest in shifted.items()}}


def digests_of(record: Record) -> dict[str, str]:
    """Return `set_digests` of the sets that a record has measured."""
    return set_digests(
        {name: cell.digest for name, cell in record.cells.items()},
        {name: cell.digest for name, cell in record.shifted.items()},
    )


def record_name(spec: Spec, digests: Mapping[str, str], defaults: Sequence[str] = ()) -> str:
    """Return the file name of a record whose sets have these `digests`.

    The digests add a tag to the name, unless the sets are the data set's `defaults`.
    """
    has_default_sets = bool(defaults) and set(digests) == set(defaults)
    tag = "" if has_default_sets else f"{digest_of(dict(digests))[:8]}-"
    return f"{slug(spec.method)}-seed{spec.seed}-{tag}{spec.key()[:12]}.json"


def read_all(
    paths: Iterable[Path],
    check: Check | None = None,
    *,
    strict: bool = False,
    quiet: bool = False,
    passed: PassedChecks | None = None,
) -> Results:
    """Read the records at `paths`. A damaged or edited record is left out with a warning.

    If `strict` is true, a record of a newer format is an error. If `quiet` is true, no warning is
    shown. A JSON file that is plainly not a record is skipped.
    """
    sound, refused = [], []
    for path in paths:
        try:
            sound.append((path, _read_checked(path, check, passed)))
        except UsageError as error:
            if strict and isinstance(error, NewerFormat):
                raise
            if isinstance(error, NewerFormat | _Edited) or _RECORD_NAME.search(path.name):
                refused.append(path)
                if not quiet:
                    progress.warn(f"{error} It is left out.")
    return Results.of(sound, refused)


class _Edited(UsageError):
    """A record can be read, but fails a check."""


def _read_checked(
    path: Path, check: Check | None = None, passed: PassedChecks | None = None
) -> Record | Failure:
    stored = records.read(path, passed)
    faults = consistency.faults(stored)
    if check and not faults and isinstance(stored, Record):
        faults = check(stored, path)
    if faults:
        raise _Edited(f"The record {path} was edited or damaged: {faults[0].rstrip('.')}.")
    return stored


def _key_without_code(spec: Spec) -> str:
    return spec.model_copy(update={"code": None}).key()


def _goes_by(run: Run, name: str) -> bool:
    """Return whether `name` is the start of the run's DATASET/METHOD/SEED, or of its key."""
    spec = run.record.spec
    if f"{spec.dataset.name}/{spec.method}/{spec.seed}/".startswith(f"{name}/"):
        return True
    # The key in a file's name differs from the run's key if the record was migrated.
    keys = [run.record.key]
    for file in run.files:
        if match := _RECORD_NAME.search(file.path.name):
            keys.append(match[1])
    return len(name) >= 4 and any(key.startswith(name) for key in keys)


class ResultsFolder:
    """A folder of records. Its files are listed once, so reading newer files needs a new object."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder_of(self, spec: Spec) -> Path:
        return self.root / slug(spec.dataset.name)

    def failure_path(self, spec: Spec) -> Path:
        name = f"{slug(spec.method)}-seed{spec.seed}-{spec.key()[:12]}.failed.json"
        return self.folder_of(spec) / name

    def write_failure(self, failure: Failure) -> None:
        publish(self.failure_path(failure.spec), failure.to_json())

    def write(self, record: Record, path: Path, replacing: Iterable[File[Record]] = ()) -> None:
        """Publish a record, and then delete any failure of its run and the records it replaces."""
        publish(path, record.to_json())
        self.failure_path(record.spec).unlink(missing_ok=True)
        in_use = path, predictions_path(path, record.predictions)
        for file in replacing:
            for old_path in (file.path, predictions_path(file.path, file.content.predictions)):
                if old_path not in in_use:
                    old_path.unlink(missing_ok=True)

    def load(self, check: Check | None = None) -> Results:
        paths = (path for path in self._files if path.name != "model.json")
        with remembered(self.root) as passed:
            return read_all(paths, check, passed=passed)

    def load_keys(self, keys: Iterable[str]) -> Results:
        """Load the runs with these keys, without reading any other file."""
        paths = (path for key in keys for path in self._by_key.get(key[:12], ()))
        return read_all(paths, strict=True)

    def record_files(self) -> list[Path]:
        """Return the files of all finished runs, damaged or not, and whatever they are called."""
        return [
            path for path in self._files if not path.name.endswith((".failed.json", "model.json"))
        ]

    def require(self, check: Check | None = None) -> Results:
        """Load all runs, and refuse a folder that has none."""
        results = self.load(check)
        if not results.runs and not results.failures:
            lacking = "sound records" if results.refused else "records"
            raise UsageError(
                f"There are no {lacking} in {self.root}. Start with `osr-bench run`, or name "
                "another folder with --results."
            )
        return results

    def find(self, name: str) -> list[File[Record]]:
        """Return the records of the one finished run that `name` means.

        `name` is a path, the start of a key, or DATASET/METHOD[/SEED]. Among runs that differ only
        in the method's code, `name` means the latest run.
        """
        if (path := Path(name)).is_file():
            stored = _read_checked(path)
            if isinstance(stored, Failure):
                raise UsageError(f"{path} is a failed run: {stored.error}")
            return [File(path, stored)]
        runs = [run for run in self.load().runs.values() if _goes_by(run, name)]
        if len({_key_without_code(run.record.spec) for run in runs}) == 1:
            return max(runs, key=lambda run: run.record.created).files
        paths = sorted(run.files[0].path for run in runs)
        listed = "".join(f"\n  {path}" for path in paths[:10])
        raise UsageError(
            f"{len(runs) or 'No'} records in {self.root} match {name!r}. Give a record's "
            f"path, the start of its key, or DATASET/METHOD/SEED.{listed}"
        )

    @cached_property
    def _files(self) -> list[Path]:
        visible = (path for path in self.root.rglob("*.json") if not self._is_hidden(path))
        return sorted(visible, key=lambda path: path.parts)

    def _is_hidden(self, path: Path) -> bool:
        return any(part.startswith(".") for part in path.parts[len(self.root.parts) :])

    @cached_property
    def _by_key(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in self._files:
            if match := _RECORD_NAME.search(path.name):
                paths[match[1]].append(path)
        return paths
