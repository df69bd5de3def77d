"""Choose what a paper's caption says in three lines. The rest of a table's texts are comments."""

import textwrap
from collections.abc import Callable

from osr_bench.report.tables.table import Table

# Three lines of LaTeX's class `article` hold this many small letters after "Table 10:", with some
# room left for the ends of the lines.
ROOM = 205
CAPITAL_WIDTH = 1.6
SHORTEST_TITLE = 30


def split(table: Table, as_printed: Callable[[str], str]) -> tuple[str, list[str]]:
    """Return a table's caption, and the texts that the caption has no room for.

    The caption has the table's key, and the longest title that fits beside the key. The legend and
    the notes fill any room that is left. `as_printed` gives the characters that a text prints.
    """

    def fits(*sentences: str) -> bool:
        text = as_printed(" ".join(sentences))
        return sum(CAPITAL_WIDTH if sign.isupper() else 1 for sign in text) <= ROOM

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
