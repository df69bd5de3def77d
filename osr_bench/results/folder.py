"""A results folder. No two different results share a file's name, so folders merge by copying."""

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
from osr_bench.results.record import Failure, NewerFormat, Record
from osr_bench.results.runs import File, Results, Run
from osr_bench.results.spec import Spec

_RECORD_NAME = re.compile(r"-([0-9a-f]{12})(\.failed)?\.json$")

Check = Callable[[Record, Path], list[str]]  # returns a record's faults


def record_name(spec: Spec, digests: Mapping[str, str], defaults: Sequence[str] = ()) -> str:
    """The measured unknown sets' `digests` add a tag, unless those sets are the `defaults`."""
    usual = bool(defaults) and set(digests) == set(defaults)
    tag = "" if usual else f"{digest_of(dict(digests))[:8]}-"
    return f"{slug(spec.method)}-seed{spec.seed}-{tag}{spec.key()[:12]}.json"


def read_all(
    paths: Iterable[Path], check: Check | None = None, *, strict: bool = False, quiet: bool = False
) -> Results:
    """A damaged or edited record is reported and left out. If `strict`, a newer format raises."""
    found, refused = [], []
    for path in paths:
        try:
            found.append((path, _sound(path, check)))
        except UsageError as error:
            if strict and isinstance(error, NewerFormat):
                raise
            if isinstance(error, NewerFormat | _Edited) or _RECORD_NAME.search(path.name):
                refused.append(path)
                if not quiet:
                    progress.warn(f"{error} It is left out.")
    return Results.of(found, refused)


class _Edited(UsageError):
    pass


def _sound(path: Path, check: Check | None = None) -> Record | Failure:
    stored = records.read(path)
    faults = consistency.faults(stored)
    if check and not faults and isinstance(stored, Record):
        faults = check(stored, path)
    if faults:
        raise _Edited(f"The record {path} was edited or damaged: {faults[0].rstrip('.')}.")
    return stored


def _apart_from_code(spec: Spec) -> str:
    return spec.model_copy(update={"code": None}).key()


class ResultsFolder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def folder_of(self, spec: Spec) -> Path:
        return self.root / slug(spec.dataset.name)

    def failure_path(self, spec: Spec) -> Path:
        name = f"{slug(spec.method)}-seed{spec.seed}-{spec.key()[:12]}.failed.json"
        return self.folder_of(spec) / name

    def write_failure(self, failure: Failure) -> None:
        publish(self.failure_path(failure.spec), failure.to_json())

    def write(self, record: Record, path: Path) -> None:
        publish(path, record.to_json())
        self.failure_path(record.spec).unlink(missing_ok=True)

    def load(self, check: Check | None = None) -> Results:
        return read_all((path for path in self._files if path.name != "model.json"), check)

    def load_keys(self, keys: Iterable[str]) -> Results:
        """Only these runs, without reading the other files."""
        paths = (path for key in keys for path in self._by_key.get(key[:12], ()))
        return read_all(paths, strict=True)

    def record_files(self) -> list[Path]:
        """Those of finished runs, damaged or not, and whatever they are called."""
        return [
            path for path in self._files if not path.name.endswith((".failed.json", "model.json"))
        ]

    def require(self, check: Check | None = None) -> Results:
        results = self.load(check)
        if not results.runs and not results.failures:
            raise UsageError(
                f"There are no {'sound ' * bool(results.refused)}records in {self.root}. Start "
                "with `osr-bench run`, or name another folder with --results."
            )
        return results

    def find(self, name: str) -> list[File[Record]]:
        """A finished run's records: by a path, the start of its key, or DATASET/METHOD[/SEED].

        Of runs that differ in the method's code alone, the latest is meant.
        """
        if (path := Path(name)).is_file():
            if isinstance(stored := _sound(path), Failure):
                raise UsageError(f"{path} is a failed run: {stored.error}")
            return [File(path, stored)]

        def matches(run: Run) -> bool:
            spec = run.record.spec
            in_names = (_RECORD_NAME.search(file.path.name) for file in run.files)
            keys = [run.record.key, *(match[1] for match in in_names if match)]
            named = f"{spec.dataset.name}/{spec.method}/{spec.seed}/".startswith(f"{name}/")
            return named or (len(name) >= 4 and any(key.startswith(name) for key in keys))

        found = [run for run in self.load().runs.values() if matches(run)]
        if len({_apart_from_code(run.record.spec) for run in found}) == 1:
            found = [max(found, key=lambda run: run.record.created)]
        if len(found) != 1:
            listed = "".join(f"\n  {path}" for path in sorted(r.files[0].path for r in found)[:10])
            raise UsageError(
                f"{len(found) or 'No'} records in {self.root} match {name!r}. Give a record's "
                f"path, the start of its key, or DATASET/METHOD/SEED.{listed}"
            )
        return found[0].files

    @cached_property
    def _files(self) -> list[Path]:
        found = self.root.rglob("*.json")
        return sorted(
            p for p in found if not any(n[0] == "." for n in p.relative_to(self.root).parts)
        )

    @cached_property
    def _by_key(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in self._files:
            if match := _RECORD_NAME.search(path.name):
                paths[match[1]].append(path)
        return paths
