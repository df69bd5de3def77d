"""Keep users' names as text, in each format."""

import re
import unicodedata


def _greek(letter: str) -> str:
    """pdfLaTeX has these in formulas alone."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.title() if letter.isupper() else name.lower()}$"


_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ they would be read as its arguments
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
    """Without line breaks or terminal escape codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in one_line(text)).replace("--", "-{}-")


def markdown(text: str) -> str:
    plain = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)


def spreadsheet(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return f"'{value}"
    return value
