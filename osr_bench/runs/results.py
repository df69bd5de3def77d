"""A results folder. Each run owns its files, so folders merge by copying."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from osr_bench import progress
from osr_bench.errors import UsageError
from osr_bench.files import publish, slug
from osr_bench.runs import record as records
from osr_bench.runs.record import Failure, NewerFormat, Record
from osr_bench.runs.spec import Spec

_RECORD_NAME = re.compile(r"-([0-9a-f]{12})(\.failed)?\.json$")


@dataclass
class Results:
    """Each run once. A finished run hides its earlier failures."""

    records: list[Record] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    paths: dict[str, Path] = field(default_factory=dict)  # by key

    def add(self, found: list[tuple[Path, Record | Failure]]) -> "Results":
        def rank(item: tuple[Path, Record | Failure]) -> tuple[int, str]:
            return len(item[1].cells) if isinstance(item[1], Record) else -1, item[1].created

        for path, stored in sorted(found, key=rank, reverse=True):
            if stored.key not in self.paths:
                self.paths[stored.key] = path
                if isinstance(stored, Record):
                    self.records.append(stored)
                else:
                    self.failures.append(stored)
        return self


class ResultsFolder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, spec: Spec, *, failed: bool = False) -> Path:
        name = f"{slug(spec.method)}-seed{spec.seed}-{spec.key()[:12]}{'.failed' * failed}.json"
        return self.root / slug(spec.dataset.name) / name

    def write(self, stored: Record | Failure, path: Path | None = None) -> None:
        failure = self.path(stored.spec, failed=True)
        if isinstance(stored, Failure):
            publish(failure, stored.to_json())
        else:
            publish(path or self.path(stored.spec), stored.to_json())
            failure.unlink(missing_ok=True)

    def load(self, keys: set[str] | None = None) -> Results:
        """A damaged file is reported and skipped."""
        if keys is None:
            paths = [path for path in self._files if path.name != "model.json"]
        else:
            paths = [path for key in keys for path in self._by_key.get(key[:12], ())]
        found = []
        for path in paths:
            try:
                found.append((path, records.read(path)))
            except UsageError as error:
                if keys is not None and isinstance(error, NewerFormat):
                    raise
                if isinstance(error, NewerFormat) or _RECORD_NAME.search(path.name):
                    progress.warn(f"{error} It is left out.")
        return Results().add([item for item in found if keys is None or item[1].key in keys])

    def record_files(self) -> list[Path]:
        """Those of finished runs, damaged or not, and whatever they are called."""
        return [
            path for path in self._files if not path.name.endswith((".failed.json", "model.json"))
        ]

    def require(self) -> Results:
        results = self.load()
        if not results.paths:
            raise UsageError(
                f"There are no records in {self.root}. Start with `osr-bench run`, or name "
                "another folder with --results."
            )
        return results

    def find(self, name: str) -> Path:
        """A record by its path, by the start of its key, or as DATASET/METHOD[/SEED]."""
        if Path(name).is_file():
            return Path(name)
        results = self.load()
        found = [
            results.paths[r.key]
            for r in results.records
            if (len(name) >= 4 and r.key.startswith(name))
            or f"{r.spec.dataset.name}/{r.spec.method}/{r.spec.seed}/".startswith(f"{name}/")
        ]
        if len(found) != 1:
            listed = "".join(f"\n  {path}" for path in sorted(found)[:10])
            raise UsageError(
                f"{len(found) or 'No'} records in {self.root} match {name!r}. Give a record's "
                f"path, the start of its key, or DATASET/METHOD/SEED.{listed}"
            )
        return found[0]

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
