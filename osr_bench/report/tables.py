"""The paper's layout, methods by unknown sets, before it is given any format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from osr_bench.errors import choose
from osr_bench.evaluation.definitions import DECISIONS, METRICS
from osr_bench.report import published, selection
from osr_bench.report.sheets import Column, Row, Sheet, Value, start_of

DETAILS = ("floor", "unknown_recall", "known_recall")
USUAL = ""  # as a metric: those of each data set's convention


@dataclass(frozen=True)
class Options:
    metric: str = "macro_f1"
    decision: str = "native"
    published: bool = False
    select: str | None = None
    details: bool = False  # add the known and the unknown recall

    def checked(self) -> "Options":
        return Options(
            self.metric and choose("metric", self.metric.replace("-", "_"), METRICS),
            choose("decision", self.decision, DECISIONS),
            self.published,
            self.select and choose("selection rule", self.select, selection.RULES),
            self.details,
        )

    def of(self, sheet: Sheet) -> list["Options"]:
        """One for each table that a sheet gets."""
        names = [self.metric] if self.metric else sheet.convention.metrics
        return [replace(self, metric=name) for name in names if name in METRICS]

    def __str__(self) -> str:
        metric = METRICS[self.metric]
        return metric.title + f", {self.decision} decision" * metric.needs_decision


@dataclass(frozen=True)
class Text:
    text: str = ""
    bold: bool = False


@dataclass
class Section:
    heading: str
    lines: list[list[Text]]


@dataclass
class Table:
    title: str
    header: list[str]
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def layout(sheet: Sheet, options: Options) -> Table:
    header = ["method", *(column.title for column in sheet.shown), "accuracy", "n"]
    table = Table(f"{sheet.title}: {options}" + ", in percent" * sheet.convention.percent, header)
    table.sections.append(Section("", _ranked(sheet, options)))
    if chosen := selection.choices(sheet, options.select, options.decision):
        lines = [_line(f"{c.rule}: {c.row.short_label}", c.row, sheet, options, {}) for c in chosen]
        table.sections.append(Section("Selected", lines))
        table.notes.append(f"{options.select}: {selection.RULES[chosen[0].rule]}.")
    if options.metric == "macro_f1":
        for metric in DETAILS if options.details else DETAILS[:1]:
            table.sections.append(_beside(sheet, metric, options.decision))
    if options.published:
        _add_quotes(table, sheet, options)
    table.notes += _notes(sheet, options)
    table.sections = [section for section in table.sections if section.lines]
    return table


def _shown(value: Value, row: Row, sheet: Sheet) -> str:
    if (summary := value.summary) is None:
        return (value.reason or "").partition(":")[0]
    spread = "" if summary.sd is None else f" ± {sheet.figure(summary.sd)}"
    return sheet.figure(summary.mean) + spread + f" (n={summary.n})" * (summary.n != row.count)


def _line(
    label: str, row: Row, sheet: Sheet, options: Options, best: dict[Column, str]
) -> list[Text]:
    cells = []
    for column in sheet.shown:
        value = row.value([column], options.metric, options.decision)
        bold = value.summary is not None and sheet.figure(value.summary.mean) == best.get(column)
        cells.append(Text(_shown(value, row, sheet), bold))
    accuracy = row.accuracy()
    count = f"{row.count}" + f" ({len(row.failures)} failed)" * bool(row.failures)
    return [Text(label), *cells, Text(sheet.figure(accuracy.mean) if accuracy else ""), Text(count)]


def _ranked(sheet: Sheet, options: Options) -> list[list[Text]]:
    pick = max if METRICS[options.metric].higher_is_better else min
    best = {}
    for column in sheet.shown:
        values = (row.value([column], options.metric, options.decision) for row in sheet.rows)
        if len(means := [value.summary.mean for value in values if value.summary]) > 1:
            best[column] = sheet.figure(pick(means))
    return [_line(row.short_label, row, sheet, options, best) for row in sheet.rows]


def _beside(sheet: Sheet, metric: str, decision: str) -> Section:
    """Rows with equal figures, as on a shared backbone, share a line."""
    labels: dict[tuple[str, ...], list[str]] = {}
    for row in sheet.rows:
        summaries = [row.value([column], metric, decision).summary for column in sheet.shown]
        if any(summaries):
            figures = tuple(sheet.figure(summary.mean) if summary else "" for summary in summaries)
            labels.setdefault(figures, []).append(row.short_label)
    lines = []
    for figures, names in labels.items():
        label = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
        lines.append([Text(label), *map(Text, figures), Text(), Text()])
    return Section(METRICS[metric].title, lines)


def _counterpart(sheet: Sheet, quote: published.Quote) -> Row | None:
    """Our run of a quoted method, with its default parameters."""
    return next((row for row in sheet.rows if row.short_label == quote.ours), None)


def _difference(sheet: Sheet, quote: published.Quote, column: Column, o: Options) -> float | None:
    row, quoted = _counterpart(sheet, quote), quote.values.get(column.name)
    summary = row.value([column], o.metric, o.decision).summary if row else None
    return summary.mean - quoted if summary and quoted is not None else None


def _add_quotes(table: Table, sheet: Sheet, options: Options) -> None:
    quotes = published.quotes(sheet, options.metric)
    if not quotes:
        table.notes.append("No published figures are comparable with this table.")
        return
    quotes = [quote for quote in quotes if _counterpart(sheet, quote)] or quotes
    lines, sources = [], dict[str, list[str]]()
    for quote in sorted(quotes, key=lambda quote: quote.method.lower()):
        cells = []
        for column in sheet.shown:
            quoted, ahead = (
                quote.values.get(column.name),
                _difference(sheet, quote, column, options),
            )
            text = "" if quoted is None else sheet.figure(quoted)
            cells.append(Text(text if ahead is None else f"{text} ({sheet.figure(ahead, '+')})"))
        accuracy = "" if quote.accuracy is None else sheet.figure(quote.accuracy)
        lines.append([Text(quote.method), *cells, Text(accuracy), Text()])
        sources.setdefault(quote.source, []).append(quote.method)
    table.sections.append(Section("Published (quoted)", lines))
    listed = "; ".join(f"{', '.join(names)}: {source}" for source, names in sources.items())
    listed = f"Source: {next(iter(sources))}" if sheet.convention.groups else listed
    table.notes.append(f"Quoted, not measured here; in brackets, ours minus theirs. {listed}.")


def _notes(sheet: Sheet, options: Options) -> Iterator[str]:
    if sheet.backbone:
        yield f"All rows have {sheet.backbone}."
    reasons: dict[str, str] = {}
    for row in sheet.rows:
        for column in sheet.shown:
            reason = row.value([column], options.metric, options.decision).reason or ""
            if reason.startswith("no data"):
                reasons[column.title] = f"{column.title}: {reason}."
            elif reason.startswith("no threshold"):
                reasons[""] = f"{reason.capitalize()}."
        if row.failures:
            seeds = ", ".join(str(failure.spec.seed) for failure in row.failures)
            error = row.failures[0].error.splitlines()[0]
            yield f"{row.short_label} failed on seed {seeds}: {error}"
    yield from reasons.values()
    for group in (column for column in sheet.shown if column.members):
        names = ", ".join(member.name for member in group.members)
        whole = all(member.identity for member in group.members)
        yield f"{group.title}: the mean of {names}" + ("." if whole else ", once all have results.")
    if note := sheet.convention.notes.get(options.metric):
        yield note
    yield from sheet.caveats
    bare = [row.short_label for row in sheet.rows if row.runs and not row.runs[0].record.own_rule]
    bare = [] if "" in reasons else bare
    if bare and METRICS[options.metric].needs_decision and options.decision == "native":
        yield f"No rule of their own, so calibrated: {', '.join(bare)}."
    if options.metric.startswith("fpr95"):
        yield f"Lower is better: the {METRICS[options.metric].meaning}."
    for row in sheet.rows:  # release 0.1.0 allowed such a run
        if row.spec.recipe.pretrained and not (row.spec.recipe.epochs or row.spec.recipe.version):
            yield f"{row.short_label} has an untrained head, so its figures mean nothing."
    if selection.grids(sheet):
        yield "To pick one of a method's rows by these figures is an oracle choice."
    if (start := start_of(sheet.spec)) != "scratch":
        weights = "network behind these outputs" if "given" in start else "starting weights"
        yield f"The {weights} may have seen the unknown classes."
    if sheet.spec.auxiliary:
        yield "These methods learnt from real outliers, so they are ranked apart from the others."
        files = (file for row in sheet.rows for run in row.runs for file in run.files)
        exposed = {name for file in files for name in file.content.exposed}
        if titles := [column.title for column in sheet.columns if column.name in exposed]:
            yield f"The outliers overlap or resemble these unknown sets: {', '.join(titles)}."


def entries(sheets: Sequence[Sheet], asked: Options) -> Iterator[dict[str, Any]]:
    """A flat entry per cell, for CSV and JSON. Figures are fractions, whatever the convention."""
    for sheet, options in [(one, shown) for one in sheets for shown in asked.of(one)]:
        chosen = selection.choices(sheet, options.select, options.decision)
        for rule, row in [*((None, row) for row in sheet.rows), *((c.rule, c.row) for c in chosen)]:
            label = f"{rule}: {row.label}" if rule else row.label
            for column in sheet.shown:
                value = row.value([column], options.metric, options.decision)
                floor = row.value([column], "floor", options.decision).summary
                summary, accuracy = value.summary, row.accuracy()
                yield _entry(sheet, column, label, options) | {
                    "mean": summary and summary.mean,
                    "sd": summary and summary.sd,
                    "n": summary.n if summary else 0,
                    "reason": value.reason,
                    "floor": floor and floor.mean,
                    "accuracy": accuracy and accuracy.mean,
                    "failed": len(row.failures),
                    "selection": rule,
                }
        for quote in published.quotes(sheet, options.metric) if options.published else ():
            for column in (column for column in sheet.shown if column.name in quote.values):
                yield _entry(sheet, column, f"{quote.method} (quoted)", options) | {
                    "mean": quote.values[column.name],
                    "decision": None,
                    "preset": None,
                    "quoted": True,
                    "source": quote.source,
                    "difference": _difference(sheet, quote, column, options),
                }


def _entry(sheet: Sheet, column: Column, label: str, options: Options) -> dict[str, Any]:
    return {
        "dataset": sheet.spec.dataset.name,
        "unknown": column.title,
        "method": label,
        "metric": options.metric,
        "decision": options.decision,
        **dict.fromkeys(("mean", "sd", "n", "reason", "floor", "accuracy", "failed")),
        "preset": sheet.spec.preset,
        "weights": start_of(sheet.spec),
        "data": sheet.spec.dataset.identity()[:8],
        "selection": None,
        "quoted": False,
        "source": None,
        "difference": None,
        "caveat": " ".join(sheet.caveats) or None,
        "auxiliary": sheet.spec.auxiliary and sheet.spec.auxiliary.name,
    }
