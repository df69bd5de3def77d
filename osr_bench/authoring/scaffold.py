"""Write the package that `methods new` gives an author to start from."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from osr_bench.core import registry
from osr_bench.core.files import publish
from osr_bench.errors import UsageError


def new_method(name: str, out: str | Path | None = None, *, network: bool = False) -> Path:
    """Write an installable package around a method that already works.

    Args:
        name: The method's name, in lower-case letters, digits, - and _.
        out: A new or empty folder. The default is a folder called `name`.
        network: Start from a method that trains its own network.

    Returns:
        The package's folder.
    """
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or len(name) > 48:
        raise UsageError(f"{name!r} cannot name a method. Use lower-case letters, digits, - and _.")
    if registry.methods.has(name) or name == "backbone":
        raise UsageError(f"The name {name!r} is taken. Choose another.")
    folder = Path(out or name)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder.")
    words = re.split("[-_]", name)
    module = "_".join(["osr_method", *words])
    class_name = "".join(map(str.title, words)) + "Detector"
    template_by_file = {
        "pyproject.toml": "pyproject.toml.in",
        "README.md": "README.md.in",
        f"{module}/__init__.py": "network.py.in" if network else "post_hoc.py.in",
        "tests/test_contract.py": "test_contract.py.in",
    }
    for file, template in template_by_file.items():
        text = files("osr_bench.authoring").joinpath("templates", template).read_text("utf-8")
        publish(folder / file, Template(text).substitute(name=name, module=module, cls=class_name))
    return folder
