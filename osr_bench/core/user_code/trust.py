"""Keep a stored file from choosing Python code to run.

`namespaces.run_file` is the only place that runs a user's file, and it calls `check` first. Code
that acts on a record or on a model card does so inside `only`, so it does not matter which field
names the file.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from osr_bench.errors import UsageError

ADD_THE_FLAG = "If you trust that code, add --trust-code (in Python, trust_code=True)."


class UntrustedCode(UsageError):
    """A stored file names a Python file that the user has not agreed to run."""


@dataclass(frozen=True)
class _Limit:
    files: frozenset[Path]
    asker: str
    remedy: str


_limit: ContextVar[_Limit | None] = ContextVar("limit", default=None)


@contextmanager
def only(
    files: Iterable[Path], asker: str, remedy: str = ADD_THE_FLAG, *, trust_code: bool = False
) -> Iterator[None]:
    """Refuse to run any Python file except `files`, unless the user has passed `trust_code`.

    Args:
        files: The resolved paths of the files that the user has named.
        asker: The subject of the refusal, such as "This model".
        remedy: The sentence that ends the refusal.
        trust_code: Whether to lift the limit.
    """
    token = _limit.set(None if trust_code else _Limit(frozenset(files), asker, remedy))
    try:
        yield
    finally:
        _limit.reset(token)


def check(path: Path) -> None:
    """Raise `UntrustedCode` if the file may not run now."""
    limit = _limit.get()
    if limit and path not in limit.files:
        raise UntrustedCode(f"{limit.asker} would run the Python file {path}. {limit.remedy}")
