"""Choose what a paper's caption says in three lines. The rest of a table's texts are comments."""

import math
import textwrap
from collections.abc import Callable

from osr_bench.report.tables.table import Table

MAX_LINES = 3
LINE_WIDTH = 75  # A line of LaTeX's class `article` holds this many small letters.
CAPITAL_WIDTH = 1.6
SHORTEST_TITLE = 30


def split(table: Table, as_printed: Callable[[str], str]) -> tuple[str, list[str]]:
    """Return a table's caption, and the texts that the caption has no room for.

    The caption has the table's key, and the longest title that fits beside the key. The legend and
    the notes fill any room that is left. `as_printed` gives the characters that a text prints.
    """

    def fits(*sentences: str) -> bool:
        return _line_count(as_printed(" ".join(["Table 10:", *sentences]))) <= MAX_LINES

    titles = list(table.short_titles or [table.title])
    title = next((title for title in titles if fits(f"{title}.", *table.key)), titles[-1])
    width = len(title)
    while not fits(f"{title}.", *table.key) and width > SHORTEST_TITLE:
        width -= 1
        title = textwrap.shorten(titles[-1], width, placeholder=" ..")
    left_out = [] if title == table.title else [f"{table.title}."]
    added: list[str] = []
    for sentence in (*table.legend, *table.notes):
        has_room = fits(f"{title}.", *table.key, *added, sentence)
        explains_the_key = any(sentence[:2] == brief[:2] for brief in table.key)
        (added if has_room and not explains_the_key else left_out).append(sentence)
    return " ".join([f"{title}.", *table.key, *added]), left_out


def _line_count(text: str) -> int:
    """Estimate how many lines a text takes if no word is hyphenated."""
    filled = 0.0  # the width of all lines so far, with the gaps at their ends
    for word in text.split():
        width = sum(CAPITAL_WIDTH if sign.isupper() else 1 for sign in word)
        room = -filled % LINE_WIDTH
        filled += width + 1 if width + 1 <= room else room + width
    return math.ceil(filled / LINE_WIDTH)
