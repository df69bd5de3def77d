"""Make the tables of `osr-bench per-class`: which classes are taken for which known classes."""

from collections.abc import Iterator

import numpy as np

from osr_bench.dataset import Array
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results.class_outcomes import UNNAMED, ClassOutcomes

SHOWN = 3  # a line names this many of the known classes that its class is taken for


def entries(outcomes: ClassOutcomes) -> Iterator[dict[str, object]]:
    """Yield an entry for each pair of classes that occurs. Rejected samples are taken for None."""
    totals = outcomes.counts.sum(axis=1)
    labels = (*outcomes.known, None)
    for row, column in np.argwhere(outcomes.counts).tolist():
        count = int(outcomes.counts[row, column])
        yield {
            "unknown": outcomes.name,
            "class": outcomes.classes[row],
            "taken_for": labels[column],
            "count": count,
            "share": count / int(totals[row]),
        }


def as_table(outcomes: ClassOutcomes, title: str, most: int | None = None) -> Table:
    """Return a line for each class, or for `most` of them, with the worst classes first."""
    totals = outcomes.counts.sum(axis=1)
    accepted = 1 - outcomes.counts[:, -1] / np.maximum(totals, 1)
    if outcomes.name is None:
        subject, badness = "the known classes", -accepted
    else:
        subject, badness = f"the unknown set {outcomes.name}", accepted
    present = np.flatnonzero(totals)
    worst_first = present[np.argsort(-badness[present], kind="stable")]
    lines = []
    for row in worst_first[:most]:
        taken_for = _commonest(outcomes.known, outcomes.counts[row, :-1] / totals[row])
        cells = outcomes.classes[row], f"{totals[row]}", f"{accepted[row]:.3f}", *taken_for
        lines.append([Text(cell) for cell in cells])
    header = ["class", "samples", "accepted", "taken for", *["or for"] * (SHOWN - 1)]
    table = Table(f"{title}: {subject}", header, [Section("", lines)])
    if outcomes.classes == (UNNAMED,):
        table.advice.append("This record does not know the classes of these samples.")
    return table


def _commonest(known: tuple[str, ...], shares: Array) -> list[str]:
    """Name the `SHOWN` classes with the largest shares, and pad the list with empty texts."""
    largest = np.argsort(-shares, kind="stable")[:SHOWN]
    texts = [f"{known[label]} ({shares[label]:.3f})" for label in largest if shares[label]]
    return texts + [""] * (SHOWN - len(texts))
