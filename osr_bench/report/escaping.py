"""Escape users' names, so that no format reads them as markup or code."""

import re
import unicodedata


def _greek(letter: str) -> str:
    """Write a Greek letter as a formula, because pdfLaTeX has such letters only there."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.title() if letter.isupper() else name.lower()}$"


_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # \\ would read these as its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$^\dagger$",
    "−": "$-$",
    "–": r"\textendash{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    **{sign: _greek(sign) for sign in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}


def one_line(text: str) -> str:
    """Replace line breaks and the terminal's control characters with spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in one_line(text)).replace("--", "-{}-")


def markdown(text: str) -> str:
    """Escape HTML and Markdown. An underscore within a word has no effect, and stays as it is."""
    plain = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)


def spreadsheet(value: object) -> object:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return f"'{value}"
    return value
