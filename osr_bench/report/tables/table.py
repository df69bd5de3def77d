"""Describe a table's content, apart from any format."""

from dataclasses import dataclass, field

BEHIND, UNTESTED = "†", "?"  # the marks of `--significance`


@dataclass(frozen=True)
class Text:
    """The content of one cell."""

    text: str = ""
    bold: bool = False
    second: bool = False  # the second best of its column
    mark: str = ""  # follows the text


@dataclass
class Section:
    """Consecutive lines of a table, under a heading that may be empty."""

    heading: str
    lines: list[list[Text]]
    aside: bool = False  # whether the figures are left out of the ranking


@dataclass
class Table:
    """A table with the texts that stand around it.

    Attributes:
        title: The line above the table.
        header: The name of each column.
        sections: The table's lines.
        notes: Facts that every reader needs. A paper's caption has those that fit.
        advice: Hints for whoever made the table. In LaTeX they are comments.
        legend: Sentences for a paper's caption alone, which has those that fit.
        groups: A heading above each column, if any column has one.
        glossary: The meanings of the table's words, for the terminal and for Markdown.
        key: Brief sentences that a paper's caption must have, lest the table be misread.
        short_titles: The titles that a paper's caption may have, from the longest to the shortest.
    """

    title: str
    header: list[str]
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    glossary: str = ""
    key: list[str] = field(default_factory=list)
    short_titles: list[str] = field(default_factory=list)

    @property
    def full_header(self) -> list[str]:
        """The header for a format in which no heading can span several columns."""
        groups = self.groups or [""] * len(self.header)
        pairs = zip(groups, self.header, strict=True)
        return [f"{group}: {name}" if group else name for group, name in pairs]

    @property
    def paragraphs_below(self) -> list[str]:
        """The texts under the table, in a format that has no caption."""
        return [text for text in (self.glossary, *self.notes, *self.advice) if text]
