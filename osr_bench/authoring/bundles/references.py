"""Find and replace the paths in a request, whichever option holds them.

A path may follow prefixes such as "hf:" and "method:", and a Python file may precede a name.
"""

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from osr_bench.results.spec import Request

_REFERENCE = re.compile(r"((?:[\w-]{2,}:)*)(.*?)((?<=\.py):\w*)?", re.DOTALL)
_START_OF_PATH = re.compile(r"(\.{0,2}|~|[A-Za-z]:)[/\\]")
# These fields hold settings and names of classes, which stay as they are, whatever they look like.
_LITERAL_FIELDS = (
    *("params", "recipe", "backbone_changes", "trainer_params", "trainer_recipe", "prompts"),
    *("class_order", "class_names", "unknown_classes"),
)


class NamedPath(NamedTuple):
    """A path in a request, with the name of the field that holds it."""

    field: str
    path: str

    @property
    def is_code(self) -> bool:
        return self.path.endswith(".py")


def paths_in(request: Request) -> list[NamedPath]:
    return _collected(request.model_dump(mode="json"))


def code_in(reference: str) -> list[str]:
    """Return the Python file that a reference names, if it names any."""
    return [named.path for named in _collected(reference) if named.is_code]


def _collected(value: Any) -> list[NamedPath]:
    paths = []

    def collect(named: NamedPath) -> str:
        paths.append(named)
        return named.path

    _replaced(value, "", collect)
    return paths


def with_paths(request: Request, new_path: Callable[[NamedPath], str]) -> Request:
    """Return the request with each of its paths replaced."""
    return Request.model_validate(_replaced(request.model_dump(mode="json"), "", new_path))


def with_path(reference: str, field: str, new_path: Callable[[NamedPath], str]) -> str:
    """Return a reference with its path replaced. A reference without a path stays as it is."""
    match = _REFERENCE.fullmatch(reference)
    assert match
    prefix, path, name = match.groups("")
    # A user may have shortened a record's paths to the names of files.
    is_shortened = path.endswith(".py") or (not prefix and "." in path and os.path.exists(path))  # noqa: PTH110
    if _START_OF_PATH.match(path) or is_shortened:
        return prefix + new_path(NamedPath(field, path)) + name
    return reference


def _replaced(value: Any, field: str, new_path: Callable[[NamedPath], str]) -> Any:
    if field in _LITERAL_FIELDS:
        return value
    if isinstance(value, dict):
        return {name: _replaced(item, name, new_path) for name, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, field, new_path) for item in value]
    return with_path(value, field, new_path) if isinstance(value, str) else value
