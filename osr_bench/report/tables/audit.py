"""Look for ways to tell a data set's unknowns apart that have nothing to do with classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from osr_bench.dataset import Array
from osr_bench.evaluation.ranking import Sweep
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.samples.rows import Rows

GIVEAWAY = 0.8  # the AUROC from which a detector earns a warning


def _border(x: Array) -> Array:
    edges = x[:, 0], x[:, -1], x[:, 1:-1, 0], x[:, 1:-1, -1]
    return np.asarray(np.concatenate(edges, axis=1).mean(axis=(1, 2)))


def _roughness(x: Array) -> Array:
    return np.asarray(sum(np.abs(np.diff(x, axis=axis)).mean(axis=(1, 2, 3)) for axis in (1, 2)))


# Each statistic, with the words for unknowns that have less of it and more of it.
DETECTORS: dict[str, tuple[Callable[[Array], Array], str, str]] = {
    "border": (_border, "darker", "lighter"),
    "brightness": (lambda x: x.mean(axis=(1, 2, 3)), "darker", "lighter"),
    "smoothness": (_roughness, "smoother", "rougher"),
}


@dataclass(frozen=True)
class Finding:
    """A detector's AUROC against the known test set, or a count of copied samples."""

    set: str
    check: str
    value: float
    detail: str = ""
    warning: str | None = None


def findings(
    train: Array | Rows, test: Array | Rows, unknown: Mapping[str, Array | Rows]
) -> list[Finding]:
    """Vectors have no detectors, and are checked for copies alone."""
    train, test, sets = Rows.of(train), Rows.of(test), {n: Rows.of(x) for n, x in unknown.items()}
    found, images = [], test.kind.is_image
    knowns, *others = (_statistics(x) if images else np.empty(0) for x in (test, *sets.values()))
    for at, (check, (_, *words)) in enumerate(DETECTORS.items()) if images else ():
        for name, other in zip(sets, others, strict=True):
            auroc = Sweep.of(knowns[at], np.ones(len(test), bool), other[at]).metrics()["auroc"]
            auroc, word = max(auroc, 1 - auroc), words[auroc > 0.5]
            warning = f"{name} gives itself away by its {check} ({word}): AUROC {auroc:.3f}."
            found.append(Finding(name, check, auroc, word, warning if auroc >= GIVEAWAY else None))
    of = partial(_hashes, by_file=all(x.name for x in (train, test, *sets.values())))
    hashes = {"train": set(of(train)), "test": set(of(test))}
    for name, x in {"known test": test, **sets}.items():
        own = of(x)
        found.append(Finding(name, "repeats", len(own) - len(set(own))))
        for split in ("train",) if x is test else hashes:
            count = sum(one in hashes[split] for one in own)
            warning = f"The known {split} set holds {count} of the samples of {name}."
            found.append(Finding(name, f"copies of {split}", count, "", warning if count else None))
    return found


def as_table(title: str, found: list[Finding]) -> Table:
    checks = list(dict.fromkeys(one.check for one in found))
    lines = {one.set: [Text(one.set), *[Text()] * len(checks)] for one in found}
    for one in found:
        text = f"{one.value:.3f} {one.detail}" if one.detail else str(one.value)
        lines[one.set][1 + checks.index(one.check)] = Text(text, bold=bool(one.warning))
    note = "AUROC against the known test set of class-blind detectors; counts of exact copies."
    return Table(f"{title}: audit", ["set", *checks], [Section("", list(lines.values()))], [note])


def _statistics(x: Rows) -> Array:
    """A row for each detector, from one pass over the samples."""
    batches = (batch.astype(np.float32) for batch in x.batches())
    return np.hstack([[of(batch) for of, *_ in DETECTORS.values()] for batch in batches])


def _hashes(x: Rows, *, by_file: bool) -> list[bytes]:
    return list((x if by_file else replace(x, name=None)).names())
