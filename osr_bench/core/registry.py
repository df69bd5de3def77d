"""Find plugins by entry point, as `file.py:Class` or as objects, and load each on demand."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from osr_bench.backbone import Backbone
from osr_bench.core.user_code import held_objects, namespaces, trust
from osr_bench.dataset import Dataset
from osr_bench.errors import UsageError, choose, unknown_name
from osr_bench.method import Method

Contract = TypeVar("Contract")
_loading: ContextVar[Path | None] = ContextVar("loading", default=None)


@dataclass(frozen=True)
class Plugin(Generic[Contract]):
    """A loaded plugin.

    Attributes:
        name: The plugin's name in records and tables.
        cls: The class that implements the contract.
        origin: The reference by which another process finds the plugin again.
    """

    name: str
    cls: type[Contract]
    origin: str

    @property
    def file(self) -> Path | None:
        """Return the user's file that the plugin was loaded from, if there is such a file."""
        return next(iter(files_named([self.origin])), None)


def split_file_reference(reference: str) -> tuple[Path, str] | None:
    """Return the file and the class name in `file.py:Class`, or None for any other reference."""
    match = re.fullmatch(r"(.+\.py)(?::(\w*))?", reference)
    if not match:
        return None
    return Path(match[1]).expanduser().resolve(), match[2] or ""


def files_named(references: Iterable[str | None]) -> list[Path]:
    """Return the files of those references that have the form `file.py:Class`."""
    split = (split_file_reference(reference or "") for reference in references)
    return [in_file[0] for in_file in split if in_file]


class Registry(Generic[Contract]):
    """The plugins of one contract.

    Args:
        kind: What messages call such a plugin, as in "data set".
        group: The group of entry points whose values are plugin classes.
        base: The contract's base class.
        families: The group of entry points whose values are functions. Such a function takes the
            NAME of `FAMILY:NAME`, and returns a plugin class.
    """

    def __init__(self, kind: str, group: str, base: type, families: str = "") -> None:
        self.kind = kind
        self.group = group
        self.base = base
        self._families = families

    def families(self) -> list[str]:
        return sorted(_entry_points(self._families)) if self._families else []

    def names(self) -> list[str]:
        return sorted(_entry_points(self.group))

    def has(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.names())

    def load(self, reference: str) -> Plugin[Contract]:
        """Load a plugin by its name, as `file.py:Class`, as `FAMILY:NAME` or as a held object."""
        if in_file := split_file_reference(reference):
            return self._load_file(*in_file)
        if name := held_objects.name_in(reference):
            return Plugin(name, self._checked(name, held_objects.find(reference)), reference)
        family, _, member = (part.strip() for part in reference.partition(":"))
        if family.casefold() in map(str.casefold, self.families()):
            family = choose(self.kind, family, self.families())
            make_class = self._load_entry_point(self._families, family)
            cls = self._checked(reference, make_class(member))
            name = f"{family}:{cls.__name__}"
            return Plugin(name, cls, name)
        name = choose(self.kind, reference, self.names())
        return Plugin(name, self._checked(name, self._load_entry_point(self.group, name)), name)

    def _load_entry_point(self, group: str, name: str) -> Any:
        points = _entry_points(group)[name]
        if len(points) > 1:
            owners = sorted(
                f"{point.dist.name if point.dist else '?'} ({point.value})" for point in points
            )
            raise UsageError(
                f"The {self.kind} name {name!r} is claimed by {' and '.join(owners)}. "
                "Uninstall or rename one."
            )
        try:
            return points[0].load()
        except (Exception, SystemExit) as error:
            raise _unavailable(self.kind, name, error) from error

    def survey(self) -> dict[str, Plugin[Contract] | UsageError]:
        """Return, by name, every installed plugin or the error that makes it unusable."""
        plugins: dict[str, Plugin[Contract] | UsageError] = {}
        for name in self.names():
            try:
                plugins[name] = self.load(name)
            except UsageError as error:
                plugins[name] = error
        return plugins

    def _load_file(self, path: Path, name: str) -> Plugin[Contract]:
        module = _module_of(self.kind, path)
        classes: dict[str, Any] = {
            key: value
            for key, value in vars(module).items()
            if inspect.isclass(value)
            and issubclass(value, self.base)
            and value.__module__ == module.__name__
        }
        if not name and len(classes) == 1:
            (name,) = classes
        if name not in classes:
            raise unknown_name(f"{self.kind} class in {path.name}:", name, classes)
        return Plugin(name, self._checked(name, classes[name]), f"{path}:{name}")

    def _checked(self, name: str, cls: type[Contract]) -> type[Contract]:
        """Return `cls` if it implements the whole contract, and raise `UsageError` otherwise."""
        if not (inspect.isclass(cls) and issubclass(cls, self.base)):
            raise UsageError(f"The {self.kind} {name!r} is no subclass of {self.base.__name__}.")
        missing = sorted(getattr(cls, "__abstractmethods__", ()))
        if issubclass(cls, Method) and not _predicts(cls):
            missing.append("predict or predict_batch")
        if missing:
            raise UsageError(f"The {self.kind} {name!r} must define {', '.join(missing)}.")
        return cls


def _predicts(cls: type[Method]) -> bool:
    return cls.predict is not Method.predict or cls.predict_batch is not Method.predict_batch


def named_in_file(kind: str, path: Path, name: str) -> tuple[str, Any]:
    """Return the name and the value of a callable in a user's file.

    `name` may be empty if the file itself defines only one callable.
    """
    module = _module_of(kind, path)
    callables = {key: value for key, value in vars(module).items() if callable(value)}
    defined_here = [
        key
        for key, value in callables.items()
        if getattr(value, "__module__", "") == module.__name__
    ]
    if not name and len(defined_here) == 1:
        (name,) = defined_here
    if name not in callables:
        raise unknown_name(f"{kind} in {path.name}:", name, defined_here)
    return name, callables[name]


def refuse_while_loading() -> None:
    """Raise `UsageError` if a user's file is being imported.

    A script that starts runs as it is imported would start them again without end.
    """
    if path := _loading.get():
        raise UsageError(
            f"{path.name} starts runs when it is imported. Put them under "
            '`if __name__ == "__main__":`, or pass the object itself in place of its name.'
        )


def _module_of(kind: str, path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    token = _loading.set(path)
    try:
        return namespaces.run_file(path)
    except trust.UntrustedCode:
        raise
    except (Exception, SystemExit) as error:
        raise _unavailable(kind, str(path), error) from error
    finally:
        _loading.reset(token)


def _unavailable(kind: str, name: str, error: BaseException) -> UsageError:
    return UsageError(f"The {kind} {name!r} is unavailable: {type(error).__name__}: {error}")


@cache
def _entry_points(group: str) -> dict[str, list[EntryPoint]]:
    points = defaultdict(list)
    for point in entry_points(group=group):
        points[point.name].append(point)
    return dict(points)


def reference_to(cls: type) -> str:
    """Return the reference that finds a class again.

    The reference is the class's registered name, or else its `file.py:Class`. A class that has
    neither is held as an object, which only this process can find.
    """
    for plugins in (methods, datasets):
        for name, (point, *_) in _entry_points(plugins.group).items():
            if point.value == f"{cls.__module__}:{cls.__qualname__}":
                return name
    if not held_objects.can_be_imported(cls):
        return held_objects.hold(cls)
    return f"{sys.modules[cls.__module__].__file__}:{cls.__name__}"


methods: Registry[Method] = Registry(
    "method", "osr_bench.methods", Method, "osr_bench.method_families"
)
datasets: Registry[Dataset] = Registry("data set", "osr_bench.datasets", Dataset)
backbones: Registry[Backbone] = Registry("backbone", "osr_bench.backbones", Backbone)
