"""Work out the data and weights that a bundle needs, and rewrite the descriptions of data sets."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osr_bench.authoring.bundles import references
from osr_bench.authoring.bundles.places import Places, absolute
from osr_bench.authoring.bundles.references import NamedPath
from osr_bench.core import progress
from osr_bench.core.files import file_digest
from osr_bench.data import archives
from osr_bench.data.spec import DataRequest
from osr_bench.data.user.description import describe
from osr_bench.results.record import Record

_ROLES = {
    "reference": "a data set",
    "unknown_paths": "an unknown set",
    "shift": "a shifted known set",
    "auxiliary": "auxiliary outliers",
    "checkpoint": "a checkpoint",
    "backbone": "a network",
}
_ROLES_IN_A_DESCRIPTION = {
    "known": "the known samples",
    "train": "the training samples",
    "validation": "the validation samples",
    "test": "the test samples",
    "images": "the listed images",
}


@dataclass(frozen=True)
class UsedInputs:
    """The data and weights that some records were made with.

    Attributes:
        roles: What each file or folder is to the runs.
        descriptions: The TOML files that describe data sets. A bundle holds these.
    """

    roles: dict[Path, str]
    descriptions: list[Path]

    @classmethod
    def of(cls, records: Iterable[Record]) -> "UsedInputs":
        roles: dict[Path, str] = {}
        descriptions: dict[Path, None] = {}
        for record in records:
            for named in references.paths_in(record.request):
                path = absolute(named.path)
                if named.field == "reference" and path.suffix.lower() == ".toml":
                    descriptions[path] = None
                elif not named.is_code:
                    option = named.field.removesuffix("_paths").replace("_", "-")
                    roles.setdefault(path, _ROLES.get(named.field, f"the files of --{option}"))

        def note(member: NamedPath) -> str:
            roles.setdefault(absolute(member.path), member.field)
            return member.path

        for description in descriptions:
            _described(description, note)
        return cls(roles, list(descriptions))

    def summary(self, path: Path) -> str:
        """Say what an input is, and how a reader can recognise it."""
        if path.is_dir():
            n_files = sum(1 for _ in archives.file_names(path))
            return f"{self.roles[path]}, a folder of {n_files:,} files"
        size = progress.size(path.stat().st_size)
        return f"{self.roles[path]}, a file of {size} with the SHA-256 {file_digest(path)}"


def moved_description(file: Path, places: Places) -> dict[str, Any]:
    """Return the keys of a data set's description, with its paths leading to their places."""

    def relative_place(member: NamedPath) -> str:
        place = places.of[absolute(member.path)]
        return "./" + posixpath.relpath(place, posixpath.dirname(places.of[file]))

    return _described(file, relative_place)


def _described(file: Path, new_path: Callable[[NamedPath], str]) -> dict[str, Any]:
    """Return a description's keys with each path replaced. `new_path` gets the role as a field."""
    description, _ = describe(DataRequest(reference=str(file)))
    keys = description.model_dump(mode="json", exclude_defaults=True)
    for key, role in _ROLES_IN_A_DESCRIPTION.items():
        if key in keys:
            keys[key] = references.with_path(keys[key], f"{role} of {description.name}", new_path)
    for name, path in description.unknown_paths().items():
        role = f"the unknown set {name} of {description.name}"
        keys["unknown"][name] = references.with_path(path, role, new_path)
    return keys
