"""Carry the names that a user gave as LaTeX through a table, in which all other text is escaped.

Each such name travels as a token that escaping leaves alone, and takes its place at the very end.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from osr_bench.errors import UsageError
from osr_bench.report import escaping

# Unicode keeps these two characters for a program's own use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"


@dataclass(frozen=True)
class LatexNames:
    """The user's LaTeX for some methods, sets or metrics, by our name for each."""

    source: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, source in self.source.items():
            if fault := _fault(source):
                raise UsageError(f"The LaTeX name of {name} has {fault}: {source}")

    @property
    def tokens(self) -> dict[str, str]:
        """The text that stands for each name until `filled_in` replaces it."""
        return {name: f"{_OPEN}{index}{_CLOSE}" for index, name in enumerate(self.source)}

    def filled_in(self, text: str) -> str:
        """Put in the user's LaTeX. Braces keep a command such as \\bf from reaching further."""
        return self._replaced(text, {name: f"{{{code}}}" for name, code in self.source.items()})

    def as_printed(self, text: str) -> str:
        """Put in roughly the characters that the LaTeX prints, to judge a text's length."""
        printed = {
            name: re.sub(r"\\[A-Za-z]*|[{$^_]", "", code) for name, code in self.source.items()
        }
        return self._replaced(text, printed)

    def with_our_names(self, text: str) -> str:
        return self._replaced(text, {name: name for name in self.source})

    def _replaced(self, text: str, replacements: Mapping[str, str]) -> str:
        for name, token in self.tokens.items():
            text = text.replace(token, replacements[name])
        return text


def _fault(source: str) -> str | None:
    """Name a slip that would break the table around a name, if there is one."""
    if source != escaping.one_line(source):
        return "a control character, as from a backslash in a Python string that is not raw"
    unescaped = re.sub(r"\\.", "", source)
    if sign := re.search(r"[%&#\\]", unescaped):
        return f"a bare {sign[0]}"
    if unescaped.count("$") % 2:
        return "a $ without its partner"
    braces = re.sub(r"[^{}]", "", unescaped)
    while "{}" in braces:
        braces = braces.replace("{}", "")
    return "a brace without its partner" if braces else None
