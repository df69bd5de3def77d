"""Read which rows a user wants in a table, and under which names."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from osr_bench.errors import UsageError, abbreviated_list, choose
from osr_bench.evaluation.definitions import METRICS
from osr_bench.results.grid_winners import RULES
from osr_bench.results.grouping import RunGroup
from osr_bench.results.labels import all_settings
from osr_bench.results.pooling import Row


def rows(run_groups: Sequence[RunGroup], methods: Iterable[str]) -> list[RunGroup]:
    """Keep only the rows that `--method` names, in its order.

    A method's name stands for all of the method's rows, and a row's label for that row alone.
    """
    wanted = _wanted_names(run_groups, methods)
    if not wanted:
        return list(run_groups)
    narrowed = []
    for run_group in run_groups:
        wanted_rows = []
        for row in run_group.rows:
            if places := [wanted.index(name) for name in _names_of(row) if name in wanted]:
                wanted_rows.append(replace(row, place=min(places)))
        if wanted_rows:
            narrowed.append(run_group.with_rows(sorted(wanted_rows, key=lambda row: row.place)))
    return narrowed


def one_row_each(
    run_groups: Sequence[RunGroup], name: str, renamed: Mapping[str, str]
) -> list[Row | None]:
    """Return the row that a name stands for in each group, or None where a group lacks that row.

    The name may be any label that a table prints, also under the names in `renamed`. If no row has
    that label, it may leave out settings, as long as it fits only one row of a group.
    """
    label = _our_label(name.strip(), renamed)
    for fits in (_has_label, _has_settings):
        matches = [[row for row in group.rows if fits(row, label)] for group in run_groups]
        for fitting in matches:
            if len(fitting) > 1:
                labels = abbreviated_list([repr(row.shown_label) for row in fitting])
                raise UsageError(f"{name} has several rows. Name one of {labels}.")
        if any(matches):
            return [fitting[0] if fitting else None for fitting in matches]
    offered = {text for group in run_groups for row in group.rows for text in _names_of(row)}
    return one_row_each(run_groups, choose("method", label, offered), {})


def _our_label(name: str, renamed: Mapping[str, str]) -> str:
    """Undo what a table adds to a label: the rule of `--select`, and the name from `--name`."""
    for rule in RULES:
        name = name.removeprefix(f"{rule}: ")
    for old, new in sorted(renamed.items(), key=lambda pair: -len(pair[1])):
        if name == new or name.startswith((f"{new} (", f"{new} [")):
            return old + name.removeprefix(new)
    return name


def _has_label(row: Row, label: str) -> bool:
    return label in row.names or (
        row.short_label == row.spec.method and label == f"{row.short_label} ()"
    )


def _has_settings(row: Row, label: str) -> bool:
    """Return whether a row has the method, and any settings and tag, that a label states."""
    if not label.startswith(row.spec.method):
        return False
    rest = label.removeprefix(row.spec.method).removesuffix(row.tag).strip()
    if not (rest.startswith("(") and rest.endswith(")")):
        return not rest
    settings = {f"{name}={value}" for name, value in all_settings(row.spec, row.request).items()}
    return set(re.split(r", *(?=[\w.]+=)", rest[1:-1])) <= settings


def display_names(
    run_groups: Sequence[RunGroup],
    renaming: Mapping[str, str] | Sequence[str] | str,
    further: Iterable[str] = (),
) -> dict[str, str]:
    """Return the names that `--name` gives to methods, rows, unknown sets, data sets and metrics.

    `renaming` is a mapping, or texts of the form OLD=NEW. It may also rename the `further` names.
    """
    offered = {*METRICS, "mean", *further}
    for run_group in run_groups:
        offered |= {
            run_group.spec.dataset.name,
            *(column.title for column in run_group.columns_with_means),
        }
        offered |= {name for row in run_group.rows for name in _names_of(row)}
    if isinstance(renaming, str):
        renaming = [renaming]
    pairs = renaming.items() if isinstance(renaming, Mapping) else map(_old_and_new, renaming)
    names: dict[str, str] = {}
    for typed, new in pairs:
        old = choose("name to replace", typed, offered)
        if old in names:
            raise UsageError(f"{old} is given two names.")
        names[old] = str(new).strip(" ")
    return names


def _wanted_names(run_groups: Sequence[RunGroup], methods: Iterable[str]) -> list[str]:
    """Split the values of `--method` at their commas, and check each name."""
    all_rows = (row for run_group in run_groups for row in run_group.rows)
    offered = {name for row in all_rows for name in _names_of(row)}
    names = []
    for text in methods:
        if text in offered:
            names.append(text)
        else:
            names += _split_outside_brackets(text, ",")
    return [choose("method", name.strip(), offered) for name in names if name.strip()]


def _names_of(row: Row) -> list[str]:
    """Return the names by which a user can ask for a row.

    `METHOD ()` names the row with the default settings, since `METHOD` names the other rows too.
    """
    names = [row.spec.method, *row.names]
    if row.short_label == row.spec.method:
        names.append(f"{row.short_label} ()")
    return names


def _old_and_new(text: str) -> tuple[str, str]:
    old, *rest = _split_outside_brackets(text, "=")
    if not "".join(rest).strip():
        raise UsageError(f"Write {text!r} as OLD=NEW, for example mls=MaxLogit.")
    return old, "=".join(rest)


def _split_outside_brackets(text: str, separator: str) -> Iterator[str]:
    """Split a text, but not within the brackets in which a label lists its settings."""
    depth = start = 0
    for index, character in enumerate(text):
        if character == "(":
            depth += 1
        elif character == ")":
            depth = max(depth - 1, 0)
        elif character == separator and depth == 0:
            yield text[start:index]
            start = index + 1
    yield text[start:]
