"""Decide what each item of --shift means: a corruption, a benchmark's own set, or a path."""

from collections.abc import Sequence

from osr_bench.core.options.declarations import Experiment
from osr_bench.data.corruptions import CORRUPTIONS
from osr_bench.data.spec import HUB
from osr_bench.errors import UsageError, choose
from osr_bench.planning.unknowns import is_path


def settled(experiment: Experiment, data_name: str, offered: Sequence[str]) -> tuple[str, ...]:
    """Return the items of --shift for a data set: names as they are spelt, and absolute paths.

    `offered` are the data set's own shifted sets, which --full-spectrum takes by default.
    """
    names = [*CORRUPTIONS, *offered]
    words = [word.strip() for item in experiment.shift for word in _split(item) if word.strip()]
    items = tuple(dict.fromkeys(_name_or_path(word, names) for word in words))
    if experiment.full_spectrum and not (items or offered):
        raise UsageError(f"{data_name} has no shifted sets of its own. Name some with --shift.")
    return items or (tuple(offered) if experiment.full_spectrum else ())


def _split(item: str) -> list[str]:
    is_local_path = is_path(item) and not item.startswith(HUB)
    return [item] if is_local_path else item.split(",")


def _name_or_path(word: str, names: Sequence[str]) -> str:
    """Return a name, which wins over a folder of that name, or else an absolute path."""
    if word.casefold() not in map(str.casefold, names) and is_path(word):
        from osr_bench.data.user.description import absolute_reference

        return absolute_reference(word)
    if "/" in word or "." in word:
        raise UsageError(f"There is no file or folder {word}.")
    return choose("shifted set", word, names)
