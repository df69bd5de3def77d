"""Make the table of `osr-bench select`: every candidate over the folds, against the best."""

from collections.abc import Sequence

from osr_bench.evaluation.operating import percent
from osr_bench.report.options import Options
from osr_bench.report.tables import notes
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results.fold_ranking import BEST, Candidate, FoldResult


def as_table(ranking: Sequence[tuple[Candidate, FoldResult]], options: Options) -> Table:
    candidates = [candidate for candidate, _ in ranking]
    results = [result for _, result in ranking]
    run_groups = {group.title: group for candidate in candidates for group, _ in candidate.rows}
    first_rows = [candidate.rows[0][1] for candidate in candidates]
    advantages = (note for group in run_groups.values() for note in notes.of_advantages(group))
    data_title = "; ".join(group.full_title for group in run_groups.values())
    subject = options.subject(options.metrics)
    header = ["method", "mean", "accepted in folds", "minus the best", "verdict"]
    lines = [_line(result, options) for result in results]
    if any(result.accept for result in results):
        subject = subject.replace(percent(options.point.accept), "each method's best rate", 1)
        header.insert(1, "rate")
        for line, result in zip(lines, results, strict=True):
            line.insert(1, Text(percent(result.accept) if result.accept else ""))
    return Table(
        f"{data_title}: {subject}",
        header,
        [Section("", lines)],
        notes=[
            f"In each of {results[0].n} folds, other known classes play the unknowns. In brackets "
            "are 95% intervals over the folds. They are approximate, since folds share samples, "
            "and are not corrected for several comparisons.",
            *notes.of_thresholds(first_rows, options),
            *dict.fromkeys(advantages),
        ],
        advice=[
            f"{result.method}: {result.verdict}" for result in results if ":" in result.verdict
        ],
    )


def _line(result: FoldResult, options: Options) -> list[Text]:
    def figure(
        value: float | None, low: float | None = None, high: float | None = None, sign: str = ""
    ) -> str:
        if value is None:
            return ""
        text = options.figure(value, sign)
        if low is None or high is None:
            return text
        return f"{text} ({options.figure(low, sign)} to {options.figure(high, sign)})"

    return [
        Text(result.method),
        Text(figure(result.mean, result.low, result.high), bold=result.verdict == BEST),
        Text(figure(result.accepted)),
        Text(figure(result.difference, result.difference_low, result.difference_high, sign="+")),
        Text(result.verdict.partition(":")[0]),
    ]
