"""Give each category of a table a number that depends on its name alone."""

import hashlib
import unicodedata

from osr_bench.data.user.collection import class_name

# pandas reads these cells as missing, so a file and its data frame must both give one category.
MISSING = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "None", "NULL")
_MISSING_IN_ANY_CASE = {word.casefold() for word in MISSING}


def code_of(word: str) -> float:
    """Return a category's number, which is the same for `tcp` and `TCP`, and for `7` and `07.0`.

    A single letter keeps its case, as `m` and `M` may differ. Float64 holds the number exactly.
    """
    name = class_name(unicodedata.normalize("NFKC", word))
    if name.isdecimal():
        name = name.lstrip("0") or "0"
    elif len(name) > 1:
        name = name.casefold()
    if name in _MISSING_IN_ANY_CASE:
        name = ""
    return float(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest()))


def spellings(word: str) -> set[str]:
    """Return the usual ways to write a category, which all have its number."""
    code = code_of(word)
    words = MISSING if code == code_of("") else (word,)
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    return {case(name) for name in words for case in cases if code_of(case(name)) == code}
