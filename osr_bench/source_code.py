"""Hash a plugin's source code, so that nothing made by other code passes for its work."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from osr_bench import live
from osr_bench.method import Method

_when_loaded: dict[type, str] = {}


def own_hash(cls: type) -> str:
    """Of the file that defines a class, or of its package if that file is an `__init__.py`.

    It is part of the key of a method in a loose file, so its value must never change.
    """
    return live.code_of(cls) or _hash(_own_files(cls))


def full_hash(cls: type[Method]) -> str:
    """Also of the methods that it inherits from, and of all that they import from their projects.

    Where there is nothing of either kind, it equals `own_hash`.
    """
    if code := live.code_of(cls):
        return code
    files: dict[Path, None] = {}
    for base in cls.__mro__:
        in_file = hasattr(sys.modules.get(base.__module__), "__file__")
        if in_file and issubclass(base, Method) and base.__module__ != Method.__module__:
            files |= dict.fromkeys(_reached(_own_files(base), _roots(base), _package(base)))
    found = _hash(files)
    _when_loaded.setdefault(cls, found)
    return found


def is_outdated(cls: type[Method]) -> bool:
    """Whether the files changed after this process imported the class, as in a notebook."""
    return not live.code_of(cls) and full_hash(cls) != _when_loaded[cls]


def files_of(path: Path) -> list[Path]:
    """A loose file, and all that it imports from its folder and below."""
    files = [path]
    while True:
        files = _reached(files, [path.parent], "")
        packages = (folder / "__init__.py" for file in files for folder in file.parents)
        inside = (p for p in packages if p.parent.parent.is_relative_to(path.parent))
        if not (new := [p for p in dict.fromkeys(inside) if p not in files and p.is_file()]):
            return [file for file in files if file.is_relative_to(path.parent)]
        files += new


def file_hash(path: Path) -> str:
    return _hash(files_of(path))


def _hash(files: Iterable[Path]) -> str:
    content = b"".join(file.read_bytes() for file in files).replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()[:16]


def _own_files(cls: type) -> list[Path]:
    path = Path(inspect.getfile(cls))
    return sorted(path.parent.rglob("*.py")) if path.name == "__init__.py" else [path]


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _reached(files: list[Path], roots: list[Path], package: str) -> list[Path]:
    """These files, then those that they import, directly or not."""
    for file in files:  # it grows as imports are found
        for level, name in _imports(file.read_bytes()):
            top = name.partition(".")[0]
            if level:
                folders = list(file.parents[level - 1 : level])
            elif top == "osr_bench":
                continue  # the harness has `TRAINING_VERSION` for this
            else:
                folders = [root for root in roots if top == package or not _holds_libraries(root)]
            for folder in folders:
                stem = folder.joinpath(*name.split("."))
                for path in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
                    if path not in files and path.is_file():
                        files.append(path)
    return files


def _roots(cls: type) -> list[Path]:
    """The folders from which the absolute imports of a class's project count."""
    path = Path(inspect.getfile(cls))
    depth = cls.__module__.count(".") + (path.name == "__init__.py")
    above_package = next(p for p in path.parents if not (p / "__init__.py").exists())
    return list(dict.fromkeys([path.parents[depth], above_package]))


@cache
def _holds_libraries(folder: Path) -> bool:
    """As site-packages does. A plugin's neighbours there are other people's projects."""
    return len(list(folder.glob("*.dist-info"))) > 1


@cache
def _imports(source: bytes) -> list[tuple[int, str]]:
    """The level and the name of all that could be an imported module, inside functions too."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []  # importing it will say what is wrong

    def names(node: ast.AST) -> Iterator[tuple[int, str]]:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            yield node.level, node.module or "__init__"
            yield from ((node.level, prefix + alias.name) for alias in node.names)

    return sorted({found for node in ast.walk(tree) for found in names(node)})
