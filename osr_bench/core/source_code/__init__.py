"""Hash a plugin's source code, so that the results of other code never pass for the plugin's.

The code is the plugin's module, those of its base classes, and every module that these import
from outside the libraries. No path enters the hash.
"""

import sys
from pathlib import Path

from osr_bench.core.files import digest_of
from osr_bench.core.source_code import staleness, syntax
from osr_bench.core.source_code.projects import MAIN, Project
from osr_bench.core.user_code import held_objects, libraries, namespaces
from osr_bench.errors import OsrBenchError

_CONTRACTS = ("osr_bench.method", "osr_bench.backbone")


def hash_of(plugin: object, file: Path | None = None) -> str:
    """Return the hash of the code of a method or a backbone.

    Args:
        plugin: The plugin's class, or the function that makes the backbone.
        file: The user's file from which the plugin was loaded, if there is such a file.

    Raises:
        OsrBenchError: This process runs an earlier state of that code.
    """
    if code := held_objects.code_of(plugin):
        return code
    project = _project(plugin, file)
    for name, path in project.files.items():
        if name not in project.private and staleness.is_stale(name, path):
            raise OsrBenchError(
                f"{path} has changed since this process imported it. Restart Python, or reload "
                f"{name} and the modules that import it."
            )
    meanings = {name: syntax.meaning(path.read_bytes()) for name, path in project.files.items()}
    return digest_of(meanings)


def helpers_of(file: Path) -> dict[str, Path]:
    """Return the files of the modules that a user's file imports from its project.

    The key of each file is the relative path at which a copy of the user's file, in any folder,
    would find that module.
    """
    project = _project(None, file)
    helpers = {}
    for name in sorted(project.private - {MAIN}):
        path = project.files[name]
        ending = "/__init__.py" if path.name == "__init__.py" else ".py"
        helpers[name.replace(".", "/") + ending] = path
    return helpers


def _project(plugin: object, file: Path | None) -> Project:
    """Return all the modules that a plugin and the user's file reach through their imports."""
    modules = [cls.__module__ for cls in getattr(plugin, "__mro__", ()) if _is_plugin(cls)]
    # The modules of a user's file and of its namespace are found through the file's imports.
    modules = [name for name in modules if not namespaces.is_private(name) and name in sys.modules]
    packages = {name.partition(".")[0] for name in modules}
    if file and libraries.holds_libraries(root := namespaces.package_root(file)):
        packages.add(file.relative_to(root).parts[0])
    project = Project(packages, namespaces.around(file) if file else None)
    if file:
        project.add_file(file)
    for name in modules:
        project.add_module(name)
    return project


def _is_plugin(cls: type) -> bool:
    return any(base.__module__ in _CONTRACTS for base in cls.__mro__)
