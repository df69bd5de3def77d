"""Find the texts that would tell a reader who made a bundle, or on which machine."""

import getpass
import re
import socket
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# Such a name of an account or a machine identifies nobody, and is a common word in code.
_COMMON_NAMES = {"root", "user", "admin", "guest", "test", "runner", "ubuntu", "localhost"}
_SHORTEST_NAME = 3
# A path counts if it starts in a folder of this machine, or in one that holds users' files.
_USERS_FOLDERS = {"home", "Users", "Volumes", "scratch", "mnt", "media", "data", "work", "content"}
_SYSTEM_FOLDERS = {"bin", "dev", "etc", "proc", "sys", "usr"}

_PART = r"[^\s\x00-\x1f/\\\"'`,;:()<>{}\[\]\ufffd]+"
_POSIX_PATH = rf"(?:(?<=file://)|(?<![\w./~)\]}}*]))/(?P<top>{_PART})(?:/{_PART})+"
_WINDOWS_PATH = rf"(?<!\w)[A-Z]:(?:(?:\\\\?|/){_PART}){{2,}}"
_PATH = re.compile(f"{_POSIX_PATH}|{_WINDOWS_PATH}")
_OWNER = re.compile(r"[/\\](?:home|Users)[/\\]([^/\\]+)")


class Privacy:
    """This class knows what must not stand in a bundle.

    Args:
        paths: The user's paths. Their folders are private, and so are the names of their owners.
        allowed: The paths and names that the user lets through.
    """

    def __init__(self, paths: Iterable[Path], allowed: Collection[str]) -> None:
        folders = {Path.home(), *(path.parent for path in paths)}
        self._folders = sorted((str(folder) for folder in folders if folder.name), reverse=True)
        self._tops = _USERS_FOLDERS | {entry.name for entry in Path("/").iterdir()}
        self._allowed = {text.casefold() for text in allowed}
        names = {socket.gethostname().partition(".")[0]: "host name"}
        with suppress(OSError, KeyError):  # A container's account may have no name.
            names[getpass.getuser()] = "user name"
        for folder in self._folders:
            names |= dict.fromkeys(_OWNER.findall(folder), "user name")
        self._names = {
            f"the {kind} {name}": _as_word(name)
            for name, kind in names.items()
            if len(name) >= _SHORTEST_NAME and name.casefold() not in _COMMON_NAMES | self._allowed
        }

    def without_folders(self, message: str) -> str:
        """Return a message in which each absolute path is cut down to its end."""
        for folder in self._folders:  # These may hold spaces. Each precedes the folders above it.
            message = re.sub(rf"(?<![\w.]){re.escape(folder)}[/\\]", "", message)
        for path in list(self._paths_in(message)):
            message = message.replace(path, re.split(r"[/\\]", path)[-1])
        return message

    def leaks_in_text(self, text: str) -> list[str]:
        names = [title for title, pattern in self._names.items() if pattern.search(text)]
        return self._leaked_paths(text) or names

    def leaks_in_values(self, value: Any, field: str = "") -> Iterator[tuple[str, str]]:
        """Yield each leak in nested lists and dicts, after the field that holds it."""
        if isinstance(value, dict):
            for name, item in value.items():
                yield from self.leaks_in_values(item, f"{field}.{name}".lstrip("."))
        elif isinstance(value, list):
            for item in value:
                yield from self.leaks_in_values(item, field)
        elif isinstance(value, str):
            yield from ((field, leak) for leak in self.leaks_in_text(value))

    def leaks_in_file(self, path: Path) -> Iterator[tuple[str, str]]:
        """Yield each leak in a file, after its position.

        A binary file is searched for paths only, because its bytes spell short names by chance.
        """
        with path.open("rb") as file:
            is_binary = b"\0" in file.read(8192)
            file.seek(0)
            for number, line in enumerate(file, 1):
                text = line.decode(errors="replace")
                if is_binary:
                    yield from ((str(path), leak) for leak in self._leaked_paths(text))
                else:
                    yield from ((f"{path}:{number}", leak) for leak in self.leaks_in_text(text))

    def _leaked_paths(self, text: str) -> list[str]:
        paths = list(self._paths_in(text))
        if not paths:
            paths = [
                folder
                for folder in self._folders
                if folder in text and re.search(rf"(?<![\w./]){re.escape(folder)}\b", text)
            ][:1]
        return [f"the path {path}" for path in paths if path.casefold() not in self._allowed]

    def _paths_in(self, text: str) -> Iterator[str]:
        for match in _PATH.finditer(text):
            top = match["top"]
            if top is None or (top in self._tops and top not in _SYSTEM_FOLDERS):
                yield match[0].rstrip(".")


def _as_word(name: str) -> re.Pattern[str]:
    """Return a pattern that finds "ann" in "ann_2" and in "MyAnnLoss", but not in "channel"."""
    start = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    return re.compile(rf"{start}(?i:{re.escape(name)})(?![a-z])")
