"""Tell the code that a user edits from the libraries that a package manager installs."""

import sys
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path


def find(name: str) -> ModuleSpec | None:
    """Return what an ordinary import of a top-level name would load, without loading it."""
    try:
        return find_spec(name)
    except (ImportError, ValueError):
        return None


def is_library(name: str) -> bool:
    """Return whether a module belongs to Python, to the harness or to an installed library."""
    top = name.partition(".")[0]
    if top == "__main__":
        return False
    if top == "osr_bench" or top in sys.stdlib_module_names:
        return True
    if (spec := find(top)) is None:
        return False
    places = list(spec.submodule_search_locations or ()) or [spec.origin or ""]
    return any(holds_libraries(Path(place).parent) for place in places if place)


@cache
def holds_libraries(folder: Path) -> bool:
    """Return whether a package manager fills the folder, as it does site-packages."""
    if {"site-packages", "dist-packages"} & set(folder.parts):
        return True
    return len(list(folder.glob("*.dist-info"))) > 1
