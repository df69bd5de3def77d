"""Write the site's notes for its visitors, who can run no command and mend no record."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row
from osr_bench.results.predictions import exist_for

OURS = "ours"
FAULTY = "known fault"
OURS_NOTE = f"“{OURS}” marks a method of osr-bench's own authors, which is in no paper."
UNCHECKED_NOTE = (
    "An unchecked run came without its per-sample predictions, so its figures could not be "
    "computed again."
)
# The words of an empty cell and their explanation, by the first words of the harness's reason.
_EMPTY_CELLS = {
    "no predictions": ("not recorded", "The run did not store this figure."),
    "no threshold": ("no threshold", "The run has no validation samples to set a threshold with."),
    "too few": ("no threshold", "The run has too few validation samples for this rate."),
    "no data": ("no data", "The unknown set was not at hand when the run was made."),
    "failed": ("failed", "The method's runs ended in an error."),
}


def empty_cell(reason: str) -> tuple[str, str]:
    """Return an empty cell's words and their explanation, without the remedy that `reason` has."""
    words = reason.partition(":")[0]
    return _EMPTY_CELLS.get(words, (words, ""))


def of_empty_cells(run_group: RunGroup, metric: str, point: OperatingPoint) -> list[str]:
    """Explain each kind of empty cell in a ranking once."""
    reasons = (
        row.value(column, metric, point).reason
        for column in run_group.measured
        for row in run_group.rows
    )
    explained = dict.fromkeys(empty_cell(reason) for reason in reasons if reason)
    return [f"“{words}”: {explanation}" for words, explanation in explained if explanation]


def of_absent_sets(names: Sequence[str]) -> Iterator[str]:
    """Name the unknown sets that were asked for, and have no figures."""
    if names:
        yield f"There are no figures for {', '.join(names)}."


def of_defects(rows: Sequence[Row]) -> Iterator[str]:
    """Warn of the rows that a release is known to have got wrong."""
    names_by_defect = defaultdict(list)
    for row in rows:
        for defect in row.defects:
            names_by_defect[defect].append(row.shown_label)
    for defect, names in names_by_defect.items():
        opening = f"The runs of {', '.join(names)} have a {FAULTY}"
        yield f"{opening}: {defect}." if len(names) == 1 else f"{opening}. For each, {defect}."


def of_convention(run_group: RunGroup, metric: str) -> Iterator[str]:
    """Yield the data set's note on a metric, with metrics named as the page's menu names them."""
    if note := run_group.convention.notes.get(metric):
        titles = {name: metric.title for name, metric in METRICS.items()}
        yield re.sub(r"\w+_\w+", lambda name: titles.get(name[0], name[0]), note)


def of_mean(run_group: RunGroup) -> str:
    """Return the note that names the unknown sets in the mean."""
    names = ", ".join(column.title for column in run_group.mean.members)
    return f"Methods are ranked by their mean over {names}." if names else ""


def unchecked_mark(row: Row) -> str:
    """Return the mark of a row whose runs lack predictions, or "" if all have been verified."""
    unchecked = [
        run for run in row.runs if not all(exist_for(file.content, file.path) for file in run.files)
    ]
    if not unchecked:
        return ""
    if len(unchecked) == len(row.runs):
        return "unchecked"
    return f"{len(unchecked)} unchecked"
