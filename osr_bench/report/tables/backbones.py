"""Make the entries and the tables of `table --by-backbone`: scores against backbones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report.options import Options
from osr_bench.report.tables import cells, notes, significance_notes, titles
from osr_bench.report.tables.entries import Entry, of_columns
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import backbone_groups
from osr_bench.results.backbone_groups import BackboneGroup, ScoresByBackbone
from osr_bench.results.grouping import RunGroup


def entries(run_groups: Sequence[RunGroup], options: Options) -> Iterator[Entry]:
    """Yield the usual entry of each cell, with its score and its backbone in front."""
    for crossed in backbone_groups.by_data(run_groups):
        averaged = ", ".join(member.title for member in crossed.column.members) or None
        for backbone, heading in zip(crossed.backbones, _headings(crossed, options), strict=True):
            for entry in of_columns(backbone.run_group, [crossed.column], options):
                yield {"score": entry["name"], "backbone": heading} | entry | {"mean_of": averaged}


def tables(run_groups: Sequence[RunGroup], options: Options) -> list[Table]:
    """Return a table for each data set and metric."""
    return [
        _table(crossed, metric, options)
        for crossed in backbone_groups.by_data(run_groups)
        for metric in options.metrics_of(crossed.backbones[0].run_group)
    ]


def _table(crossed: ScoresByBackbone, metric: str, options: Options) -> Table:
    run_groups, column = [backbone.run_group for backbone in crossed.backbones], crossed.column
    options = replace(options.for_run_groups(run_groups), metrics=(metric,), mean=False)
    if column.members:
        subject = f"{options.subject([metric])}, mean over {len(column.members)} unknown sets"
    else:
        subject = f"{options.subject([metric])}, on {options.name_of_column(column)}"
    if options.percent:
        subject += ", in percent"
    title, *short_titles = titles.from_full_to_short(run_groups, subject, options)

    count = max(row.count for run_group in run_groups for row in run_group.rows)
    by_backbone = []
    for run_group in run_groups:
        texts = cells.ranked(run_group.rows, column, metric, options, count)
        by_backbone.append(
            dict(zip((row.shown_label for row in run_group.rows), texts, strict=True))
        )
    lines = [
        [Text(options.name_of(row)), *(texts.get(row.shown_label, Text()) for texts in by_backbone)]
        for row in crossed.scores
    ]
    sections = [
        Section("", lines),
        Section("", _known_sample_lines(run_groups, options), aside=True),
    ]
    table = Table(title, ["method", *_headings(crossed, options)], sections)
    table.short_titles = short_titles
    _explain(table, crossed, count, options)
    return table


def _headings(crossed: ScoresByBackbone, options: Options) -> list[str]:
    """Name each backbone, with whatever sets its run group apart, such as auxiliary outliers."""

    def name_of(backbone: BackboneGroup) -> str:
        network = options.names.get(backbone.network, backbone.network)
        settings = backbone.label.removeprefix(backbone.network)
        return options.names.get(backbone.label, network + settings)

    of_groups = titles.headings([backbone.run_group for backbone in crossed.backbones], options)
    return [
        ", ".join([name_of(backbone), *heading[1:]])
        for backbone, heading in zip(crossed.backbones, of_groups, strict=True)
    ]


def _known_sample_lines(run_groups: Sequence[RunGroup], options: Options) -> list[list[Text]]:
    """Return each backbone's accuracy, and the shares that its scores accept under a decision."""
    names = {"accuracy": options.name_of_metric("accuracy")}
    if METRICS[options.metrics[0]].needs_decision:
        names["known_recall"] = "Accepted"
    lines = []
    for metric, name in names.items():
        line = [Text(name)]
        for run_group in run_groups:
            summaries = (row.known_sample_summary(metric, options.point) for row in run_group.rows)
            means = [summary.mean for summary in summaries if summary]
            line.append(Text(cells.span(means, options) if means else ""))
        lines.append(line)
    return lines


def _explain(table: Table, crossed: ScoresByBackbone, count: int, options: Options) -> None:
    column, metric = crossed.column, options.metrics[0]
    run_groups = [backbone.run_group for backbone in crossed.backbones]
    if column.members:
        members = ", ".join(map(options.name_of_column, column.members))
        table.notes.append(f"Each cell is the mean over {members}.")
    shown_groups = [
        replace(run_group, columns=list(column.members or [column]), convention=convention)
        for run_group in run_groups
        for convention in [run_group.convention.model_copy(update={"groups": {}})]
    ]
    notes.add(table, shown_groups, options, group_names=table.header[1:])
    table.key = notes.with_seed_count(table.key, str(count))
    seeds = f"over {count} seeds" if count > 1 else "of one run"
    table.glossary = f"Figures {seeds}. Bold: the best on its backbone. {table.glossary}".strip()
    verdicts = (cells.verdicts(group.rows, column, metric, options) for group in run_groups)
    significance_notes.add(table, (verdict for of_group in verdicts for verdict in of_group))
    if crossed.left_out:
        table.advice.append(
            f"Left out, as they train their own networks: {', '.join(crossed.left_out)}. "
            "`run --backbone method:NAME` runs post-hoc methods on such a network."
        )
