"""Make the entries, the table and the chart of `osr-bench openness`."""

from collections.abc import Iterator

import numpy as np

from osr_bench.report.figures.charts import Chart, Series
from osr_bench.report.options import Options
from osr_bench.report.tables import notes
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results.openness_sweeps import DRAWS, OpennessSweep


def entries(sweep: OpennessSweep, options: Options) -> Iterator[dict[str, object]]:
    """Yield an entry for each method and number of unknown classes."""
    for row, summaries in sweep.rows:
        for count, summary in zip(sweep.counts, summaries, strict=True):
            yield {
                "dataset": sweep.run_group.spec.dataset.name,
                "unknown": sweep.column.title,
                "method": row.label,
                "classes": count,
                "openness": sweep.openness(count),
                **vars(summary),
                "table": sweep.run_group.title,
                "decision": options.point.decision,
            }


def as_table(sweep: OpennessSweep, options: Options) -> Table:
    known = options.name_of_run_group(sweep.run_group)
    unknown = options.name_of_column(sweep.column)
    header = [f"{count} ({sweep.openness(count):.1%})" for count in sweep.counts]
    return Table(
        f"{known}, against {unknown}: {options.subject(['macro_f1'])}",
        ["method", *header, "accepted", "n"],
        [Section("", list(_lines(sweep, options)))],
        [
            "Each column has that many unknown classes, with the openness in brackets. It is "
            f"the mean over up to {DRAWS} choices of them, which all methods share.",
            *notes.of_defects([row for row, _ in sweep.rows], options),
            *sweep.run_group.caveats,
            *notes.of_thresholds([row for row, _ in sweep.rows], options),
        ],
    )


def as_chart(sweep: OpennessSweep, options: Options) -> Chart:
    name = sweep.run_group.spec.dataset.name
    series = []
    for row, summaries in sweep.rows:
        means = np.array([summary.mean for summary in summaries])
        series.append(Series(options.name_of(row), np.array(sweep.counts), means))
    return Chart(
        f"{options.names.get(name, name)} against {options.name_of_column(sweep.column)}\n"
        f"{options.subject(['macro_f1'])}",
        "unknown classes, and openness",
        "macro-F1",
        series,
        ticks={count: f"{count}\n{sweep.openness(count):.0%}" for count in sweep.counts},
    )


def _lines(sweep: OpennessSweep, options: Options) -> Iterator[list[Text]]:
    """Yield each method's line. Bold marks the figures that are printed as their column's best."""
    columns = zip(*(summaries for _, summaries in sweep.rows), strict=True)
    best_means = [max(summary.mean for summary in column) for column in columns]
    for row, summaries in sweep.rows:
        line = [Text(options.name_of(row))]
        for summary, best in zip(summaries, best_means, strict=True):
            is_best = f"{summary.mean:.3f}" == f"{best:.3f}"
            line.append(Text(str(summary), bold=is_best and len(sweep.rows) > 1))
        accepted = row.known_sample_summary("known_recall", options.point)
        line.append(Text(f"{accepted.mean:.3f}" if accepted else ""))
        line.append(Text(str(summaries[0].n)))
        yield line
