"""Tables for a paper."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from osr_bench.core.files import slug
from osr_bench.report import escaping
from osr_bench.report.tables.table import Table, Text


def floats(tables: Sequence[Table]) -> Iterator[str]:
    """Each has a label of its own."""
    used = Counter[str]()
    for table in tables:
        used[
            label := slug(
                re.sub(r", \w+ preset|, (native decision|in percent)|decision|_", " ", table.title)
            )
            .lower()
            .strip("-")
        ] += 1
        yield _float(_without_equal_counts(table), label + f"-{used[label]}" * (used[label] > 1))


def _without_equal_counts(table: Table) -> Table:
    """If all rows have the same number of seeds, the caption gives it."""
    ends = {at for at, name in enumerate(table.header) if name == "n" and table.legend}
    ranked = [line for section in table.sections if not section.aside for line in section.lines]
    counts = {line[at].text for line in ranked for at in ends} - {""}
    if len(counts) != 1 or not (count := counts.pop()).isdigit():
        return table
    kept = [at for at in range(len(table.header)) if at not in ends]
    return replace(
        table,
        header=[table.header[at] for at in kept],
        groups=table.groups and [table.groups[at] for at in kept],
        sections=[
            replace(s, lines=[[one[at] for at in kept] for one in s.lines]) for s in table.sections
        ],
        legend=table.legend.replace(" n seeds", f" {count} seeds"),
    )


def _float(table: Table, label: str) -> str:
    width = len(table.header)
    caption = " ".join(filter(None, [f"{table.title}.", table.legend, *table.notes]))
    lines = [
        r"% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit.",
        *(f"% {escaping.one_line(advice)}" for advice in table.advice),
        r"\begin{table}",
        r"\centering\small",
        f"\\caption{{{escaping.latex(caption)}}}",
        f"\\label{{tab:{label}}}\\smallskip",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{l{'c' * (width - 1)}}}",
        r"\toprule",
        *_spanning(table.groups),
        _row([Text(name) for name in table.header]),
    ]
    for section in table.sections:
        lines.append(r"\midrule")
        if section.heading:
            lines.append(f"\\multicolumn{{{width}}}{{l}}{{\\emph{{{section.heading}}}}} \\\\")
        lines += map(_row, section.lines)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def _spanning(groups: Sequence[str]) -> list[str]:
    cells, rules, first = [], [], 1
    for name, members in groupby(groups):
        count = len(list(members))
        cells.append(f"\\multicolumn{{{count}}}{{c}}{{{escaping.latex(name)}}}")
        rules += [f"\\cmidrule(lr){{{first}-{first + count - 1}}}"] * bool(name)
        first += count
    return [" & ".join(cells) + r" \\", " ".join(rules)] if groups else []


def _row(cells: Sequence[Text]) -> str:
    def shown(cell: Text) -> str:
        text = escaping.latex(cell.text)
        command = r"\textbf" if cell.bold else r"\underline" * cell.second
        return (f"{command}{{{text}}}" if command else text) + r"\rlap{$^\dagger$}" * cell.marked

    return " & ".join(map(shown, cells)) + r" \\"
