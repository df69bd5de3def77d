"""Word the labels of the rows that stand together in a table, and sort a grid's rows by value."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from osr_bench.results.labels import all_settings, changes, with_settings
from osr_bench.results.pooling import Row

Settings = Mapping[str, str]


@dataclass(frozen=True)
class Variant:
    """A method or a backbone with one choice of its settings.

    Attributes:
        name: The name that all variants of the method or the backbone share.
        changed: The settings that the user changed.
        values: All settings, in the order in which a label lists them.
        tag: The end of the label, which tells apart the variants that have the same settings.
    """

    name: str
    changed: Settings
    values: Settings
    tag: str = ""

    @classmethod
    def of(cls, row: Row, keep: Callable[[str], bool] = lambda name: True) -> "Variant":
        """Describe a row's method by the settings whose names `keep` accepts."""
        changed, values = (
            {name: value for name, value in settings(row.spec, row.request).items() if keep(name)}
            for settings in (changes, all_settings)
        )
        return cls(row.spec.method, changed, values, row.tag)

    def label(self, settings: Settings, leave_out: Settings | None = None) -> str:
        shown = {name: value for name, value in settings.items() if name not in (leave_out or ())}
        return with_settings(self.name, shown) + self.tag


def shorten(rows: Sequence[Row]) -> str:
    """Set each row's short and shown label, and return the settings that all rows share.

    Both labels lack those settings, but a lone row keeps the parameters of its method.
    """
    variants = [Variant.of(row) for row in rows]
    shared = shared_settings(variants)
    if len(rows) == 1:
        shared = {name: value for name, value in shared.items() if name not in rows[0].spec.params}
    for row, variant, settings in zip(rows, variants, with_defaults(variants), strict=True):
        row.short_label = variant.label(variant.changed, shared)
        row.shown_label = variant.label(settings, shared)
        row.names = tuple(dict.fromkeys([*row.names, row.label, row.short_label, row.shown_label]))
    return ", ".join(f"{name}={value}" for name, value in shared.items())


def in_order(rows: Sequence[Row]) -> list[Row]:
    """Sort rows by their method, and the rows of a grid by their values."""
    if len({row.spec.method for row in rows}) == len(rows):  # No settings need to be read.
        return sorted(rows, key=lambda row: row.spec.method)
    return [rows[index] for index in order([Variant.of(row) for row in rows])]


def shared_settings(variants: Sequence[Variant]) -> dict[str, str]:
    """Return the changed settings that all variants have."""
    return {
        name: value
        for name, value in variants[0].changed.items()
        if all(variant.changed.get(name) == value for variant in variants)
    }


def with_defaults(variants: Sequence[Variant]) -> list[Settings]:
    """Return the settings that each label shows: the changed ones, and a grid's default values.

    A default is shown if another variant differs in that setting alone. It is not shown if the
    label would then read as another variant's, as it can after a method's default has changed.
    """
    changed_from = defaultdict[object, set[str]](set)  # the settings that others add to a label
    for variant in variants:
        for name in variant.changed:
            changed_from[variant.name, variant.label(variant.changed, {name: ""})].add(name)
    filled = []
    for variant in variants:
        shown = {*variant.changed, *changed_from[variant.name, variant.label(variant.changed)]}
        filled.append({name: value for name, value in variant.values.items() if name in shown})
    plain_labels = defaultdict[str, set[str]](set)
    for variant, settings in zip(variants, filled, strict=True):
        plain_labels[variant.label(settings)].add(variant.label(variant.changed))
    return [
        settings if len(plain_labels[variant.label(settings)]) == 1 else variant.changed
        for variant, settings in zip(variants, filled, strict=True)
    ]


def order(variants: Sequence[Variant]) -> list[int]:
    """Return the indices of the variants, sorted by name and then by their settings' values.

    The grid around the least changed variant comes before the variants that show other settings.
    """
    shown = with_defaults(variants)
    of_first_grid: dict[str, list[str]] = {}
    for index in sorted(range(len(variants)), key=lambda index: len(variants[index].changed)):
        of_first_grid.setdefault(variants[index].name, list(shown[index]))

    def key(index: int) -> tuple[Any, ...]:
        variant, names = variants[index], list(shown[index])
        values = list(map(value_order, shown[index].values()))
        return variant.name, names != of_first_grid[variant.name], names, values, variant.tag

    return sorted(range(len(variants)), key=key)


def value_order(value: str) -> tuple[bool, list[float], str]:
    """Return a key that sorts numbers and lists of numbers by size, before all other values."""
    numbers = list(map(as_number, value.removeprefix("[").removesuffix("]").split(",")))
    if None in numbers:
        return True, [], value
    return False, [number or 0.0 for number in numbers], value


def as_number(value: str) -> float | None:
    """Return the finite number that a setting's value spells, if it spells one."""
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
