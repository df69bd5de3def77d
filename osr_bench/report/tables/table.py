"""Describe a table's content, apart from any format."""

from dataclasses import dataclass, field

MARK = "†"


@dataclass(frozen=True)
class Text:
    """The content of one cell."""

    text: str = ""
    bold: bool = False
    second: bool = False  # the second best of its column
    marked: bool = False  # followed by MARK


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
        notes: Facts that every reader needs. A paper's caption repeats them.
        advice: Hints for whoever made the table. In LaTeX they are comments.
        legend: What only a paper's caption needs to say.
        groups: A heading above each column, if any column has one.
        glossary: The meanings of the table's words, for the terminal and for Markdown.
    """

    title: str
    header: list[str]
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    legend: str = ""
    groups: list[str] = field(default_factory=list)
    glossary: str = ""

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
