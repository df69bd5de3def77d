"""Give each of the user's files a place in the bundle that tells nothing of its old folder."""

import os
from collections.abc import Iterable, Mapping
from importlib.metadata import distribution
from itertools import count
from pathlib import Path, PurePosixPath

from osr_bench.authoring.bundles.contents import CODE, INPUTS
from osr_bench.core.source_code.projects import MAIN, Project
from osr_bench.core.user_code import namespaces
from osr_bench.errors import UsageError


def absolute(path: str | Path) -> Path:
    """Return a path from the root. Links are kept, because a file's name can matter."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def modules_of(file: Path) -> dict[str, Path]:
    """Return a user's file and all that it imports, except libraries and osr-bench's plugins.

    The key of each module is the relative path at which a copy of the user's file would find it.
    """
    project = Project((), namespaces.around(file))
    project.add_file(file)
    built_in = {point.module.partition(".")[0] for point in distribution("osr-bench").entry_points}
    modules = {}
    for name, path in sorted(project.files.items()):
        if name != MAIN and name.partition(".")[0] not in built_in:
            ending = "/__init__.py" if path.name == "__init__.py" else ".py"
            modules[name.replace(".", "/") + ending] = path
    if modules.get(file.name, file) != file:
        raise UsageError(f"{file} imports {modules[file.name]}, which has its name. Rename one.")
    return modules | {file.name: file}


class Places:
    """The places in a bundle of the user's code and inputs.

    Files that were neighbours stay neighbours. The folders `code` and `inputs` get numbered
    siblings for files that cannot share them.

    Attributes:
        of: The place of each path that a request or a description names.
        code: The Python file that is copied to each place.
        inputs: The file or folder that belongs at each place.
    """

    def __init__(self) -> None:
        self.of: dict[Path, str] = {}
        self.code: dict[str, Path] = {}
        self.inputs: dict[str, Path] = {}
        self._origins: dict[str, Path] = {}  # the user's folder behind each folder of code

    def add_code(self, file: Path) -> None:
        """Place a file with its modules, apart from the code of any other folder."""
        modules = modules_of(file.resolve())
        for folder in _numbered(CODE):
            placed = {f"{folder}/{name}": path for name, path in modules.items()}
            origin = self._origins.setdefault(folder, file.parent)
            if origin == file.parent and _are_free(placed, self.code):
                self.code |= placed
                self.of[file] = f"{folder}/{file.resolve().name}"
                return

    def add_inputs(self, paths: Iterable[Path], column_names: set[str]) -> None:
        """Place data and weights. An unknown set keeps its folder if its column is named so."""
        by_folder: dict[Path, dict[str, Path]] = {}
        for path in paths:
            with_folder = f"{path.parent.name}/{path.name}"
            name = with_folder if with_folder in column_names else path.name
            by_folder.setdefault(path.parent, {})[name] = path
        for neighbours in by_folder.values():
            for folder in _numbered(INPUTS):
                placed = {f"{folder}/{name}": path for name, path in neighbours.items()}
                if _are_free(placed, self.inputs):
                    self.inputs |= placed
                    self.of |= {path: place for place, path in placed.items()}
                    break

    def of_included(self, file: Path) -> list[str]:
        """Return where a file of --include is copied to: among the inputs, or else by the code."""
        return _places_below(file, self.inputs) or _places_below(file, self._origins)


def _places_below(file: Path, sources: Mapping[str, Path]) -> list[str]:
    """Return the file's place under each source that is the file, or holds it."""
    real_sources = {place: source.resolve() for place, source in sources.items()}
    return [
        PurePosixPath(place, *file.relative_to(source).parts).as_posix()
        for place, source in real_sources.items()
        if file.is_relative_to(source)
    ]


def _numbered(folder: str) -> Iterable[str]:
    yield folder
    yield from (f"{folder}-{number}" for number in count(2))


def _are_free(placed: Mapping[str, Path], taken: Mapping[str, Path]) -> bool:
    """Return whether no place holds another path, even on a file system that ignores case."""
    for place, path in placed.items():
        new = PurePosixPath(place.casefold())
        for taken_place, taken_path in taken.items():
            old = PurePosixPath(taken_place.casefold())
            if path != taken_path and (new.is_relative_to(old) or old.is_relative_to(new)):
                return False
    return True
