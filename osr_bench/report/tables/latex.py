"""Write tables in LaTeX, for a paper."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from osr_bench.core.files import slug
from osr_bench.report import escaping
from osr_bench.report.latex_names import LatexNames
from osr_bench.report.tables import captions
from osr_bench.report.tables.notes import ONE_RUN, OVER_SEEDS, with_seed_count
from osr_bench.report.tables.table import BEHIND, UNTESTED, Table, Text

Item = TypeVar("Item")
_MARKS = {"": "", BEHIND: r"\rlap{$^\dagger$}", UNTESTED: r"\rlap{$^?$}"}
_NOT_IN_LABELS = re.compile(r", \w+ preset|, (native decision|in percent)|decision|_")


def floats(tables: Sequence[Table], names: LatexNames) -> Iterator[str]:
    """Yield a `table` environment for each table, with a label that no other has."""
    uses = Counter[str]()
    for table in tables:
        label = slug(_NOT_IN_LABELS.sub(" ", names.with_our_names(table.title))).lower().strip("-")
        uses[label] += 1
        if uses[label] > 1:
            label += f"-{uses[label]}"
        yield names.filled_in(_float(_with_seed_count_in_caption(table), label, names))


def _with_seed_count_in_caption(table: Table) -> Table:
    """Move the number of seeds from its columns to the caption, if all rows have the same."""
    if not any(sentence in (OVER_SEEDS, ONE_RUN) for sentence in (*table.key, *table.legend)):
        return table
    count_columns = {index for index, name in enumerate(table.header) if name == "n"}
    ranked = [line for section in table.sections if not section.aside for line in section.lines]
    counts = {line[index].text for line in ranked for index in count_columns} - {""}
    if len(counts) != 1:
        return table
    (count,) = counts
    if not count.isdigit():  # it also says how many runs failed
        return table

    def without_counts(items: Sequence[Item]) -> list[Item]:
        return [item for index, item in enumerate(items) if index not in count_columns]

    return replace(
        table,
        header=without_counts(table.header),
        groups=without_counts(table.groups),
        sections=[
            replace(section, lines=[without_counts(line) for line in section.lines])
            for section in table.sections
        ],
        key=with_seed_count(table.key, count),
    )


def _float(table: Table, label: str, names: LatexNames) -> str:
    width = len(table.header)
    caption, left_out = captions.split(table, names.as_printed)
    lines = [
        r"% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit.",
        *(f"% {escaping.one_line(text)}" for text in (*left_out, *table.advice)),
        r"\begin{table}",
        r"\centering\small",
        f"\\caption{{{escaping.latex(caption)}}}",
        f"\\label{{tab:{label}}}\\smallskip",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{l{'c' * (width - 1)}}}",
        r"\toprule",
        *_group_headings(table.groups),
        _row([Text(name) for name in table.header]),
    ]
    for section in table.sections:
        lines.append(r"\midrule")
        if section.heading:
            lines.append(f"\\multicolumn{{{width}}}{{l}}{{\\emph{{{section.heading}}}}} \\\\")
        lines += map(_row, section.lines)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def _group_headings(groups: Sequence[str]) -> list[str]:
    """Return the line of headings that span several columns, and the line of rules under them."""
    if not groups:
        return []
    headings, rules = [], []
    first_column = 1
    for name, members in groupby(groups):
        count = len(list(members))
        headings.append(f"\\multicolumn{{{count}}}{{c}}{{{escaping.latex(name)}}}")
        if name:
            rules.append(f"\\cmidrule(lr){{{first_column}-{first_column + count - 1}}}")
        first_column += count
    return [" & ".join(headings) + r" \\", " ".join(rules)]


def _row(cells: Sequence[Text]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(cell: Text) -> str:
    text = escaping.latex(cell.text)
    if cell.bold:
        text = f"\\textbf{{{text}}}"
    elif cell.second:
        text = f"\\underline{{{text}}}"
    return text + _MARKS[cell.mark]
