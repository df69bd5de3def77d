"""Lay out the published figures that stand in a table of their own, below a ranking."""

from dataclasses import dataclass

from osr_bench.evaluation.operating import NATIVE
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.published import Quote
from osr_bench.report.site.page_columns import PageCell
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column


@dataclass(frozen=True)
class PublishedTable:
    """The column titles, and each quoted method with its cells."""

    titles: list[str]
    lines: list[tuple[Quote, list[PageCell]]]


def of_metric(run_group: RunGroup, metric: str, options: Options) -> PublishedTable | None:
    """Return a metric's published figures, first those of the methods that were run here."""
    quotes = published.quotes(run_group, metric, NATIVE)
    columns = [
        column
        for column in run_group.columns_with_means
        if any(column.name in quote.values for quote in quotes)
    ]
    quotes = [quote for quote in quotes if any(column.name in quote.values for column in columns)]
    if not quotes:
        return None
    quotes.sort(key=lambda quote: (not quote.counterpart(run_group), quote.method.lower()))

    def cell(quote: Quote, column: Column) -> PageCell:
        if column.name not in quote.values:
            return PageCell()
        difference = quote.difference(run_group, column, metric, NATIVE)
        small_print = "" if difference is None else f"here {options.figure(difference, '+')}"
        return PageCell(options.figure(quote.values[column.name]), small_print)

    titles = [column.title for column in columns]
    lines = [(quote, [cell(quote, column) for column in columns]) for quote in quotes]
    if any(quote.accuracy for quote in quotes):
        titles.append("Accuracy")
        for quote, cells in lines:
            cells.append(PageCell(options.figure(quote.accuracy) if quote.accuracy else ""))
    return PublishedTable(titles, lines)
