"""Read Python source without running it: what it means, and what it imports."""

import ast
import hashlib
import json
import warnings
from collections.abc import Iterator
from functools import cache

EVERY_MODULE = "*"
_WITHOUT_EFFECT = ("ctx", "kind", "type_comment", "type_ignores")
_IMPORTING_FUNCTIONS = ("import_module", "__import__")


@cache
def meaning(source: bytes) -> str:
    """Return a hash that ignores comments, docstrings, layout and the version of Python."""
    tree = _parsed(source)
    content = source if tree is None else json.dumps(_plain(tree)).encode()
    return hashlib.sha256(content).hexdigest()[:24]


@cache
def imports(source: bytes) -> list[tuple[int, str]]:
    """Return the level and the name of each module that the source may import, in functions too.

    A name that ends in `EVERY_MODULE` stands for all the modules of a package.
    """
    tree = _parsed(source)
    nodes = ast.walk(tree) if tree else ()
    return sorted({imported for node in nodes for imported in _imported_by(node)})


def _parsed(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return None  # importing the file will say what is wrong


def _plain(node: object) -> object:
    """Return a syntax tree as plain data.

    Unlike `ast.dump`, this leaves out empty fields, of which each version of Python adds more.
    """
    if isinstance(node, list):
        return [_plain(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.JoinedStr):
        return ["f-string", _joined(node)]
    if isinstance(node, ast.Constant):
        return hex(node.value) if type(node.value) is int else ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {
        name: _plain(value) for name, value in ast.iter_fields(node) if name not in _WITHOUT_EFFECT
    }
    filled = sorted((name, value) for name, value in fields.items() if value not in (None, []))
    return [type(node).__name__, filled]


def _does_nothing(statement: object) -> bool:
    is_constant = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_constant or isinstance(statement, ast.Pass)


def _joined(node: ast.expr) -> list[object]:
    """Return an f-string's single letters and fields, as Python versions split it differently."""
    if isinstance(node, ast.JoinedStr):
        return [piece for value in node.values for piece in _joined(value)]
    if isinstance(node, ast.FormattedValue):
        form = _joined(node.format_spec) if node.format_spec else []
        return [[_plain(node.value), node.conversion, form]]
    return list(str(node.value)) if isinstance(node, ast.Constant) else [_plain(node)]


def _imported_by(node: ast.AST) -> Iterator[tuple[int, str]]:
    if isinstance(node, ast.Import):
        yield from ((0, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        prefix = f"{node.module}." if node.module else ""
        yield from ((node.level, prefix + alias.name) for alias in node.names)
    elif isinstance(node, ast.Call) and node.args:
        function = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if function in _IMPORTING_FUNCTIONS:
            yield _named_by(node.args[0])


def _named_by(argument: ast.expr) -> tuple[int, str]:
    """Return the level and the name of the module that an argument of `import_module` names.

    A computed name may be any module of the package that the name starts with. If it starts with no
    package, it may be any neighbour of the importing file.
    """
    start = argument
    while isinstance(start, ast.BinOp | ast.JoinedStr):
        if isinstance(start, ast.BinOp):
            start = start.left
        else:
            start = next(iter(start.values), ast.Constant(""))
    text = start.value if isinstance(start, ast.Constant) and isinstance(start.value, str) else ""
    name = text.lstrip(".")
    level = len(text) - len(name)
    if start is argument and name:
        return level, name
    package = name.rpartition(".")[0]
    if package:
        return level, f"{package}.{EVERY_MODULE}"
    return level or 1, EVERY_MODULE
