"""A table before it is given any format."""

from dataclasses import dataclass, field

MARK = "†"


@dataclass(frozen=True)
class Text:
    text: str = ""
    bold: bool = False
    second: bool = False  # the second best
    marked: bool = False


@dataclass
class Section:
    heading: str
    lines: list[list[Text]]
    aside: bool = False  # its figures are not ranked


@dataclass
class Table:
    title: str
    header: list[str]
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # facts, which a paper's caption repeats
    advice: list[str] = field(default_factory=list)  # for whoever made the table
    legend: str = ""  # what only a paper's reader needs to be told
    groups: list[str] = field(default_factory=list)  # a heading above each column, if any has one

    @property
    def full_header(self) -> list[str]:
        """For a format in which no heading can span several columns."""
        above = self.groups or [""] * len(self.header)
        return [f"{g}: {name}" if g else name for g, name in zip(above, self.header, strict=True)]
