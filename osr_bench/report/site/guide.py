"""What the names on the site mean. Plugins describe themselves, and no user's file is run."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from osr_bench.core import registry
from osr_bench.core.files import digest_of, slug
from osr_bench.data.folds import HeldOutClasses
from osr_bench.errors import UsageError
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
class Described:
    name: str
    summary: str
    more: Sequence[str] = ()  # paragraphs
    own_network: bool = False
    own_rule: bool = False


def anchor(*names: str) -> str:
    """A name that is not plain gets a tag, so that `mahalanobis++` has a place of its own."""
    plain = "-".join(slug(name).replace("+", "") for name in names)
    return plain + f"-{digest_of(names)[:4]}" * (plain != "-".join(names))


def context(run_groups: Sequence[RunGroup]) -> dict[str, Any]:
    rows = {row.spec.method: row for run_group in run_groups for row in run_group.rows if row.runs}
    datasets: dict[str, tuple[Described, dict[str, str]]] = {}
    for run_group in run_groups:
        _, sets = datasets.setdefault(run_group.spec.dataset.name, (of_dataset(run_group), {}))
        sets |= {column.name: about_set(run_group, column.name) for column in run_group.columns}
    used = {run_group.spec.preset for run_group in run_groups}
    return {
        "methods": [of_method(rows[name]) for name in sorted(rows, key=str.casefold)],
        "datasets": list(datasets.values()),
        "presets": {name: text for name, text in PRESETS.items() if name in used},
    }


def of_method(row: Row) -> Described:
    spec = row.spec
    cls = _installed(registry.methods, spec.method) if row.request.method == spec.method else None
    summary, *more = _paragraphs(cls if spec.dataset.shape else None)
    own_rule = any(record.own_rule for record in row.records[:1])
    return Described(spec.method, summary, more, spec.own_network, own_rule)


def of_dataset(run_group: RunGroup) -> Described:
    data = run_group.spec.dataset
    return Described(data.name, _paragraphs(_dataset_class(run_group))[0])


def about_set(run_group: RunGroup, name: str) -> str:
    text = getattr(_dataset_class(run_group), "about", {}).get(name, "")
    cells = (record.cells.get(name) for row in run_group.rows for record in row.records)
    cell = next(filter(None, cells), None)
    return (
        f"{text} {f'The set has {cell.count:,} samples.' if cell else 'No run has had it.'}".strip()
    )


def _dataset_class(run_group: RunGroup) -> type | None:
    if run_group.rows[0].request.data.holdout:
        return HeldOutClasses
    data = run_group.spec.dataset
    installed = run_group.is_of_installed_data and data.shape  # given scores have no shape
    return _installed(registry.datasets, data.name) if installed else None


def _installed(plugins: registry.Registry[Any], name: str) -> type | None:
    with suppress(UsageError):
        if plugins.has(name):
            return plugins.load(name).cls
    return None


def _paragraphs(cls: type | None) -> list[str]:
    return inspect.cleandoc((cls and cls.__doc__) or _UNDESCRIBED).split("\n\n")
