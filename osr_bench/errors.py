"""Errors that are shown to the user as a message, without a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class OsrBenchError(Exception):
    """Something went wrong, and the message says what to do about it."""

    exit_code = 1


class UsageError(OsrBenchError, ValueError):
    """An argument, a setting or an input file is wrong."""

    exit_code = 2


class Unserved(UsageError):
    """A method needs more than the backbone gives."""

    def __init__(self, method: str, reason: str) -> None:
        super().__init__(f"{reason} Leave the method out.")
        self.method, self.reason = method, reason


class Unavailable(OsrBenchError):
    """Data is neither on this machine nor downloadable. `reason` is the cause in a few words."""

    def __init__(self, message: str, reason: str = "not available") -> None:
        super().__init__(message)
        self.reason = reason


class RunFailed(OsrBenchError):
    """At least one run of a matrix failed. The others were finished and stored."""


@contextmanager
def exits_refused() -> Iterator[None]:
    """Around a plugin's code, whose `sys.exit(0)` would otherwise pass for our success."""
    try:
        yield
    except SystemExit as stop:
        raise OsrBenchError(
            f"A method or data set called sys.exit, and exited with status {stop.code or 0}."
        ) from stop


def some(names: Sequence[str], most: int = 12) -> str:
    """The first of many names, for a message."""
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest right one."""
    options = sorted(choices)
    by_case = {option.casefold(): option for option in options}
    close = get_close_matches(name.casefold(), by_case, n=1)
    hint = f" Did you mean {by_case[close[0]]!r}?" if close else ""
    return UsageError(f"Unknown {kind} {name!r}.{hint} Choices: {some(options, 30) or 'none'}.")


def choose(kind: str, name: str, choices: Iterable[str]) -> str:
    """The choice that `name` spells. Letter case counts only where it tells choices apart."""
    options = list(choices)
    if name in options:
        return name
    matches = [option for option in options if option.casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise unknown_name(kind, name, options)
    return matches[0]
