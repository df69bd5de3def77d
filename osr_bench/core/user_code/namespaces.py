"""Run a user's Python file, with the modules of its project in a namespace of their own.

Two projects may each have a module `helper`, and a helper may be edited while a notebook is open.
So a project's modules are imported below a private package, which is replaced when one of their
files changes. The project's code gets an `__import__` that looks there, inside functions too.
"""

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from osr_bench.core.files import digest_of
from osr_bench.core.user_code import libraries, trust

_PREFIX, _FILE_PREFIX = "osr_bench_project_", "osr_bench_file_"
_by_package: dict[str, "Namespace"] = {}


class Namespace:
    """The modules that have been loaded from the folders of one project.

    Attributes:
        package: The name of the private package below which the modules are imported.
        folders: The folders in which the project's modules are looked up.
    """

    def __init__(self, package: str, folders: Sequence[str]) -> None:
        self.package = package
        self.folders = list(folders)
        self._sources: dict[Path, bytes] = {}  # the content of each file when it was run
        self._files: dict[Path, ModuleType] = {}  # the files that the user has named
        self._is_own: dict[str, bool] = {}  # whether the project has a top-level name
        self._path_before_run: list[str] | None = None  # `sys.path`, while a named file runs
        # The project's code gets its own `__import__` and `importlib`, which look here first.
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            import_module=self._import_module, __getattr__=partial(getattr, importlib)
        )
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = self.folders
        sys.modules[self.package] = importlib.util.module_from_spec(spec)

    def find(self, name: str) -> ModuleSpec | None:
        """Return the project's module of a top-level name, or None if there is none.

        A library of the same name wins. A folder without `__init__.py` also loses to any real
        module that an ordinary import would find.
        """
        spec = PathFinder.find_spec(f"{self.package}.{name}", self.folders)
        if spec is None or libraries.is_library(name):
            return None
        elsewhere = libraries.find(name)
        is_bare_folder = spec.origin is None
        if is_bare_folder and elsewhere and elsewhere.origin:
            return None
        return spec

    def is_edited(self) -> bool:
        """Return whether any file differs from what was loaded."""
        return any(
            not path.is_file() or path.read_bytes() != source
            for path, source in self._sources.items()
        )

    def module_of(self, path: Path) -> ModuleType:
        """Return the module of a file that the user has named. The file runs only once."""
        name = _FILE_PREFIX + digest_of(str(path))  # fitted states refer to this name
        if path not in self._files:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            module.__package__ = self.package if path.name == "__init__.py" else ""
            self._path_before_run = list(sys.path)
            try:
                self.execute(module, path)
                self._adopt_added_folders()
            finally:
                self._path_before_run = None
            self._files[path] = module
        return self._files[path]

    def execute(self, module: ModuleType, path: Path) -> None:
        """Run a module from its source, because Python's bytecode cache can miss a quick edit."""
        source = self._sources[path] = path.read_bytes()
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))

    def _adopt_added_folders(self) -> None:
        """Add to the project each folder that the running file has put on `sys.path`."""
        if self._path_before_run is None:
            return
        for entry in sys.path:
            if sys.path.count(entry) > self._path_before_run.count(entry):
                folder = Path(entry).resolve()
                if str(folder) not in self.folders and not libraries.holds_libraries(folder):
                    self.folders.append(str(folder))
                    self._is_own.clear()

    def _owns(self, name: str) -> bool:
        self._adopt_added_folders()
        top = name.partition(".")[0]
        if top not in self._is_own:
            self._is_own[top] = self.find(top) is not None
        return self._is_own[top]

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Stand in for `__import__` in the project's code."""
        # C code such as pickle's passes an empty list, and then looks in `sys.modules` itself.
        if level or fromlist == [] or not self._owns(name):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        # An import relative to the private package returns what the absolute one would.
        return builtins.__import__(name, {"__package__": self.package}, locals, fromlist, 1)

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        """Stand in for `importlib.import_module` in the project's code."""
        absolute = importlib.util.resolve_name(name, package)
        if self._owns(absolute):
            absolute = f"{self.package}.{absolute}"
        return importlib.import_module(absolute)


class _Loader(SourceFileLoader):
    """The loader that runs each module of a project in that project's namespace."""

    def exec_module(self, module: ModuleType) -> None:
        _by_package[self.name.partition(".")[0]].execute(module, Path(self.path))


class _Finder:
    """The import hook that gives the modules below the private packages to `_Loader`."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def run_file(path: Path) -> ModuleType:
    """Return a user's file as a module. The file runs again after any edit of its project."""
    trust.check(path)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for libraries that import by name, as pickle does
    return around(path).module_of(path)


def around(path: Path) -> Namespace:
    """Return the namespace of a file's project. An edit of the project makes a new namespace."""
    folders = _folders_of(path)
    package = _PREFIX + digest_of(list(map(str, folders)))
    namespace = _by_package.get(package)
    if namespace is None or namespace.is_edited():
        for name in [name for name in list(sys.modules) if name.startswith(package)]:
            del sys.modules[name]
        importlib.invalidate_caches()
        searched = namespace.folders if namespace else _with_folders_above(folders)
        namespace = _by_package[package] = Namespace(package, searched)
    return namespace


def is_private(module_name: str) -> bool:
    """Return whether a module is a user's file, or was imported in the namespace of one."""
    return module_name.startswith((_PREFIX, _FILE_PREFIX))


def plain_name(module_name: str) -> str:
    """Return the name under which a project's own code imports one of its modules."""
    return module_name.partition(".")[2] if module_name.startswith(_PREFIX) else module_name


def loaded_module(name: str, user: ModuleType | None) -> ModuleType | None:
    """Return the loaded module that has a plain name, or None if no such module is loaded.

    The project of the module `user` is searched first, then the ordinary modules, and then all
    projects, from the newest to the oldest.
    """
    users_builtins = getattr(user, "__builtins__", None)
    users_packages = [
        namespace.package
        for namespace in _by_package.values()
        if namespace._builtins is users_builtins
    ]
    candidates = [
        *(f"{package}.{name}" for package in users_packages),
        name,
        *(f"{package}.{name}" for package in reversed(_by_package)),
    ]
    for candidate in candidates:
        if candidate in sys.modules:
            return sys.modules[candidate]
    return None


def package_root(path: Path) -> Path:
    """Return the folder above a file's outermost package, or else the file's own folder."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").exists())


def _folders_of(path: Path) -> tuple[Path, ...]:
    """Return the folders in which a file's absolute imports are looked up, in order."""
    folders = [package_root(path), path.parent]
    if path.name == "__init__.py":
        folders.reverse()  # the relative imports of a package start in its own folder
    return tuple(dict.fromkeys(folders))


def _with_folders_above(folders: Sequence[Path]) -> list[str]:
    """Return `folders`, those of their parents that are on `sys.path`, and the working folder.

    A package needs no `__init__.py`, and a worker can always import from the working folder.
    """
    on_path = {Path(entry).resolve() for entry in sys.path}
    above = [parent for folder in folders for parent in folder.parents if parent in on_path]
    return list(map(str, dict.fromkeys([*folders, *above, Path.cwd()])))
