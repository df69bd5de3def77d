"""Write the texts that stand for the classes under `--zero-shot`. This module needs no torch."""

import re
from collections.abc import Sequence

from osr_bench.errors import UsageError
from osr_bench.recipe import Recipe

DEFAULT = "a photo of a {}."
_NUMBERING = re.compile(r"^\d+\.(?=[^\W\d])")  # the "001." of "001.Black_footed_Albatross"
_NUMBER_OR_WORDNET_ID = re.compile(r"-?\d+|n\d{8}")
_PAIR = re.compile(r"([^=]+)=(.*)")
# A line of a table, or of ImageNet's list of synsets, starts with the class's number or id.
_PAIR_WITH_ID = re.compile(r'"?(\d+|n\d{8})(?:\.0)?"?[,;:\s]+(.*)')
_LOOKS_LIKE_PAIR = re.compile(r'.*=|"?\d[\w.+]*"?[,;\t]')


def texts_by_class(recipe: Recipe, classes: Sequence[str]) -> list[list[str]]:
    """Return, for each class, the recipe's prompts with the name of that class in them."""
    for prompt in recipe.prompts:
        if "{}" not in prompt:
            raise UsageError(f"The prompt {prompt!r} needs {{}} where the name of a class goes.")
    names = _names(recipe.class_names, classes)
    return [[prompt.replace("{}", name) for prompt in recipe.prompts] for name in names]


def _names(listed: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Return what each class is called: as the user has `listed`, or else by its own name."""
    given = _given_names(listed, classes)
    for name in classes:
        if name not in given and _NUMBER_OR_WORDNET_ID.fullmatch(name):
            raise UsageError(
                f"The class {name!r} has no name that a prompt could use. Give the names with "
                f"--class-names, as in `--class-names {name}=heron,…`, or in a file."
            )
    names = (given.get(name) or _NUMBERING.sub("", name) for name in classes)
    return [" ".join(name.replace("_", " ").split()) for name in names]


def _given_names(listed: Sequence[str], classes: Sequence[str]) -> dict[str, str]:
    """Return the names in --class-names by their class. Some classes may be held out of a run."""
    if not listed:
        return {}
    if pairs := as_pairs(listed):
        given = {class_name: name for class_name, name in pairs if name}
        if len(given) < len(pairs):
            raise UsageError("--class-names names a class twice, or leaves a name empty.")
    else:
        given = {str(number): name for number, name in enumerate(listed)}
    if missing := [name for name in classes if name not in given]:
        raise UsageError(
            f"--class-names has no name for the class {missing[0]!r}. Write CLASS=NAME for every "
            "class. If the classes are the numbers from 0, their names in order will do."
        )
    return given


def as_pairs(listed: Sequence[str]) -> list[tuple[str, str]] | None:
    """Return each item as a class and its name, or None if the items are bare names."""
    matches = {item: _PAIR.fullmatch(item) or _PAIR_WITH_ID.fullmatch(item) for item in listed}
    if unpaired := [item for item, match in matches.items() if not match]:
        if any(map(_LOOKS_LIKE_PAIR.match, listed)):
            raise UsageError(f"--class-names needs a class and its name in {unpaired[0]!r}.")
        return None
    return [(match[1].strip(), match[2].strip(' ",;')) for match in matches.values() if match]
