"""Find the files of a plugin's code, by following its imports without running them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path

from osr_bench.core.source_code import syntax
from osr_bench.core.user_code import libraries
from osr_bench.core.user_code.namespaces import Namespace

MAIN = ""  # the module name that stands for the file that the user has named


@dataclass
class Project:
    """The modules that some code reaches, other than those of libraries.

    Attributes:
        packages: Top-level names that count even if they are installed, such as a plugin's own.
        namespace: Where a user's file looks for its imports first.
        files: The file of each module, by the name under which it is imported.
        private: The names of the modules that are loaded in the namespace.
    """

    packages: Collection[str]
    namespace: Namespace | None = None
    files: dict[str, Path] = field(default_factory=dict)
    private: set[str] = field(default_factory=set)

    def add_file(self, path: Path) -> None:
        """Add a file that runs in the namespace."""
        self._add(MAIN, path, "", private=True)

    def add_module(self, name: str, *, private: bool = False) -> None:
        """Add a module and the packages above it, unless they belong to a library.

        `private` says whether the importing module is loaded in the namespace.
        """
        top, *below = name.split(".")
        spec = self.namespace.find(top) if self.namespace and private else None
        private = spec is not None
        if spec is None and top != "osr_bench":  # the harness has `TRAINING_VERSION` instead
            is_counted = top in self.packages or not libraries.is_library(top)
            spec = libraries.find(top) if is_counted else None
        if spec is None:
            return
        reached = top
        file, folders = _places(spec)
        self._add_if_source(reached, file, private)
        for part in below:
            if part == syntax.EVERY_MODULE:
                for neighbour in _modules_in(folders):
                    self.add_module(f"{reached}.{neighbour}", private=private)
                return
            reached = f"{reached}.{part}"
            file, folders = _look_up(part, folders)
            self._add_if_source(reached, file, private)

    def _add_if_source(self, name: str, file: Path | None, private: bool) -> None:
        if file and file.suffix == ".py" and file.is_file():
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            self._add(name, file, package, private=private)

    def _add(self, name: str, file: Path, package: str, *, private: bool) -> None:
        if name in self.files:
            return
        self.files[name] = file
        if private:
            self.private.add(name)
        for imported in _absolute_imports(file, package):
            self.add_module(imported, private=private)


def _absolute_imports(file: Path, package: str) -> Iterator[str]:
    """Yield the absolute name of everything that a file of `package` may import."""
    parents = package.split(".") if package else []
    for level, name in syntax.imports(file.read_bytes()):
        start = parents[: len(parents) - level + 1] if level else []
        if name == syntax.EVERY_MODULE and not start:
            yield from _modules_in([file.parent])
        else:
            yield ".".join([*start, name])


def _places(spec: ModuleSpec) -> tuple[Path | None, list[Path]]:
    """Return a module's file, and the folders that hold its submodules."""
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    return (Path(spec.origin) if spec.origin else None), folders


def _look_up(name: str, folders: Sequence[Path]) -> tuple[Path | None, list[Path]]:
    """Return a submodule's file and folders, as `_places` does, searching in Python's order."""
    for folder in folders:
        if (file := folder / name / "__init__.py").is_file():
            return file, [folder / name]
        if (file := folder / f"{name}.py").is_file():
            return file, []
    return None, [folder / name for folder in folders if (folder / name).is_dir()]


def _modules_in(folders: Sequence[Path]) -> list[str]:
    names = [file.stem for folder in folders for file in folder.glob("*.py")]
    names += [file.parent.name for folder in folders for file in folder.glob("*/__init__.py")]
    return sorted(name for name in names if not name.startswith("__") and "." not in name)
