"""Describe the methods, data sets and presets that the site names.

The descriptions are the docstrings of installed plugins. No user's file is run to get them.
"""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from osr_bench.core import registry
from osr_bench.core.files import digest_of, slug
from osr_bench.data.folds import HeldOutClasses
from osr_bench.errors import UsageError
from osr_bench.recipe import SCORES
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row

PRESETS = {
    "smoke": "A narrow network on 2,000 samples, trained in seconds. It only tries things out.",
    "fast": "A small network that trains in minutes on two processor cores.",
    "strong": "A wider network, trained for up to half an hour on two processor cores.",
    "paper": "The networks and schedules of the papers, which need a GPU.",
}
_UNDESCRIBED = "It is its submitter's own, and no description is installed."


@dataclass(frozen=True)
class PluginDescription:
    """What the guide says about a method or a data set."""

    name: str
    summary: str
    paragraphs: Sequence[str] = ()  # They follow the summary.
    own_network: bool = False
    own_rule: bool = False
    is_ours: bool = False  # osr-bench's authors devised the method, and no paper has it.


def anchor(*names: str) -> str:
    """Return the HTML id of a section of the guide.

    A name with special characters gets a hash, so that `mahalanobis++` has an id of its own.
    """
    plain = "-".join(slug(name).replace("+", "") for name in names)
    if plain == "-".join(names):
        return plain
    return f"{plain}-{digest_of(names)[:4]}"


def context(run_groups: Sequence[RunGroup]) -> dict[str, Any]:
    """Return the templates' descriptions of the methods, data sets and presets that have runs."""
    row_by_method: dict[str, Row] = {}
    datasets: dict[str, tuple[PluginDescription, dict[str, str]]] = {}
    for run_group in run_groups:
        row_by_method |= {row.spec.method: row for row in run_group.rows if row.runs}
        dataset = describe_dataset(run_group)
        _, unknown_sets = datasets.setdefault(dataset.name, (dataset, {}))
        unknown_sets |= describe_unknown_sets(run_group)
    method_names = sorted(row_by_method, key=str.casefold)
    used_presets = {run_group.spec.preset for run_group in run_groups}
    return {
        "methods": [describe_method(row_by_method[name]) for name in method_names],
        "datasets": list(datasets.values()),
        "presets": {name: text for name, text in PRESETS.items() if name in used_presets},
    }


def describe_method(row: Row) -> PluginDescription:
    cls = _method_class(row)
    summary, *paragraphs = _docstring_paragraphs(cls)
    own_rule = bool(row.runs) and row.records[0].own_rule
    spec = row.spec
    return PluginDescription(
        spec.method, summary, paragraphs, spec.own_network, own_rule, _is_ours(cls)
    )


def describe_dataset(run_group: RunGroup) -> PluginDescription:
    summary = _docstring_paragraphs(_dataset_class(run_group))[0]
    return PluginDescription(run_group.spec.dataset.name, summary)


def describe_unknown_sets(run_group: RunGroup) -> dict[str, str]:
    """Return each unknown set's description and size, by the set's name."""
    texts = getattr(_dataset_class(run_group), "about", {})
    return {
        column.name: f"{texts.get(column.name, '')} {_size_of_set(run_group, column.name)}".strip()
        for column in run_group.columns
    }


def _size_of_set(run_group: RunGroup, name: str) -> str:
    for row in run_group.rows:
        for record in row.records:
            if name in record.cells:
                return f"The set has {record.cells[name].count:,} samples."
    return "No run has had it."


def _method_class(row: Row) -> type | None:
    """Return the installed class that made the row's runs, or None if there is no such class."""
    is_users_file = row.request.method != row.spec.method
    if is_users_file or row.spec.recipe.network == SCORES:
        return None
    return _installed_class(registry.methods, row.spec.method)


def _is_ours(cls: type | None) -> bool:
    """Return whether a built-in method's docstring says "this method is ours"."""
    if cls is None or cls.__module__.partition(".")[0] != "osr_bench_methods":
        return False
    return "this method is ours" in " ".join((cls.__doc__ or "").split())


def _dataset_class(run_group: RunGroup) -> type | None:
    """Return the installed class that describes the runs' data, or None if there is none."""
    if run_group.rows[0].request.data.holdout:
        return HeldOutClasses
    if not run_group.is_of_installed_data or run_group.spec.recipe.network == SCORES:
        return None
    return _installed_class(registry.datasets, run_group.spec.dataset.name)


def _installed_class(plugins: registry.Registry[Any], name: str) -> type | None:
    with suppress(UsageError):
        if plugins.has(name):
            return plugins.load(name).cls
    return None


def _docstring_paragraphs(cls: type | None) -> list[str]:
    if cls is None or not cls.__doc__:
        return [_UNDESCRIBED]
    return inspect.cleandoc(cls.__doc__).split("\n\n")
