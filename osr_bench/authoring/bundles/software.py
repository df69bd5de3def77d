"""List the software that a reader of a bundle must install."""

from collections.abc import Iterable, Sequence
from importlib.metadata import entry_points, packages_distributions, version
from pathlib import Path

from osr_bench.core import registry
from osr_bench.core.source_code import syntax
from osr_bench.core.user_code import libraries
from osr_bench.results.record import Record

_HARNESS = "osr-bench"


def versions(records: Sequence[Record], code: Iterable[Path]) -> dict[str, list[str]]:
    """Return the versions that the records state, and those of the other packages in use."""
    stated: dict[str, set[str]] = {}
    for record in records:
        for name, number in record.versions.items():
            stated.setdefault(name, set()).add(number)
    for package in sorted({*plugin_packages(records), *_imported_packages(code)}):
        stated.setdefault(package, {version(package)})
    return {name: sorted(numbers) for name, numbers in stated.items()}


def plugin_packages(records: Sequence[Record]) -> list[str]:
    """Return the installed packages, other than osr-bench, whose plugins made the records."""
    names = set()
    for record in records:
        request = record.request
        for reference in (request.method, request.data.reference, request.backbone or ""):
            names.update(reference.split(":"))
    groups = registry.methods.group, registry.datasets.group, registry.backbones.group
    points = (point for group in groups for point in entry_points(group=group))
    return sorted(
        {point.dist.name for point in points if point.dist and point.name in names} - {_HARNESS}
    )


def _imported_packages(code: Iterable[Path]) -> set[str]:
    imports = (imported for file in code for imported in syntax.imports(file.read_bytes()))
    modules = {name.partition(".")[0] for level, name in imports if not level}
    packages_of = packages_distributions() if modules else {}
    installed = (module for module in modules if libraries.is_library(module))
    return {package for module in installed for package in packages_of.get(module, ())}
