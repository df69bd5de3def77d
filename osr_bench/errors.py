"""The errors that are shown to the user as a message, without a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class OsrBenchError(Exception):
    """The base class of the harness's errors, whose messages say what to do about the fault."""

    exit_code = 1


class UsageError(OsrBenchError, ValueError):
    """An argument, a setting or an input file is wrong."""

    exit_code = 2


class Unserved(UsageError):
    """A method needs more than the backbone gives."""

    def __init__(self, method: str, reason: str) -> None:
        super().__init__(f"{reason} Leave the method out.")
        self.method = method
        self.reason = reason


class Unavailable(OsrBenchError):
    """Data is neither on this machine nor downloadable. `reason` is the cause in a few words."""

    def __init__(self, message: str, reason: str = "not available") -> None:
        super().__init__(message)
        self.reason = reason


class RunFailed(OsrBenchError):
    """At least one run of a matrix failed. The others were finished and stored."""


@contextmanager
def exits_refused() -> Iterator[None]:
    """Turn a plugin's `sys.exit` into an error, since status 0 would pass for a success."""
    try:
        yield
    except SystemExit as stop:
        raise OsrBenchError(
            f"A method or data set called sys.exit, and exited with status {stop.code or 0}."
        ) from stop


def abbreviated_list(names: Sequence[str], most: int = 12) -> str:
    """Join at most `most` names for a message, and end in "..." if there are more."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += ", ..."
    return text


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    """Return the error for a misspelt name. Its message suggests the nearest choice."""
    options = sorted(choices)
    by_folded_name = {option.casefold(): option for option in options}
    nearest = get_close_matches(name.casefold(), by_folded_name, n=1)
    hint = f" Did you mean {by_folded_name[nearest[0]]!r}?" if nearest else ""
    return UsageError(
        f"Unknown {kind} {name!r}.{hint} Choices: {abbreviated_list(options, 40) or 'none'}."
    )


def choose(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return the choice that `name` spells, or raise `UsageError`.

    Letter case counts only where it tells two choices apart. `kind` says in the message what is
    being chosen, as in "data set".
    """
    options = list(choices)
    if name in options:
        return name
    matches = [option for option in options if option.casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise unknown_name(kind, name, options)
    return matches[0]
