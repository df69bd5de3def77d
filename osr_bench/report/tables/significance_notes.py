"""Explain the marks of `--significance`, naming only the tests that were really made."""

from collections.abc import Iterable

from osr_bench.report.tables.table import BEHIND, UNTESTED, Table
from osr_bench.results import sample_tests
from osr_bench.results.column_ranks import Covers, PairVerdict

OF_BOOTSTRAP = (
    "A paired bootstrap of the stored predictions covers the test samples, and any validation "
    "samples that set a threshold. It does not cover the training of the network or of the methods."
)
_SEEDS, _SAMPLES = frozenset([Covers.SEEDS]), frozenset([Covers.TEST_SAMPLES])
_TESTS = {
    _SEEDS: "a t-test paired by seed",
    _SAMPLES: "a paired bootstrap",
    _SEEDS | _SAMPLES: "a t-test paired by seed, or a paired bootstrap if the seeds allow none",
}
_TESTS_IN_A_CAPTION = {
    _SEEDS: "paired t-test",
    _SAMPLES: "bootstrap of the test samples, not of training",
    _SEEDS | _SAMPLES: "t-test, or bootstrap of the test samples only",
}


def add(table: Table, verdicts: Iterable[PairVerdict | None]) -> None:
    """Add the notes on a table's marks. `verdicts` compares each cell with its column's best."""
    of_pairs = list(filter(None, verdicts))
    if covered := frozenset(verdict.covers for verdict in of_pairs if verdict.covers):
        table.notes.append(
            f"{BEHIND} Behind the best of its column at the 5% level: {_TESTS[covered]}, with "
            "Holm's correction for all pairs of rows in that column."
        )
        table.key.append(f"{BEHIND} Behind the best (5%, Holm; {_TESTS_IN_A_CAPTION[covered]}).")
    if Covers.TEST_SAMPLES in covered:
        table.notes.append(OF_BOOTSTRAP)
    if reasons := dict.fromkeys(verdict.reason for verdict in of_pairs if verdict.reason):
        table.notes.append(
            f"{UNTESTED} Not tested against the best of its column, so neither tied nor behind."
        )
        table.key.append(f"{UNTESTED} Not tested.")
        table.advice += map(why_untested, reasons)


def why_untested(reason: str) -> str:
    """Return the reason why a pair has no test as a sentence, with any remedy."""
    return f"Not tested: {reason}. {sample_tests.REMEDIES.get(reason, '')}".rstrip()
