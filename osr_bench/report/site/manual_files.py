"""Find the manual's files: the README, the docs, and every file that their links lead to.

A file is known by its path in the repository, wherever a wheel has put it.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token

import osr_bench
from osr_bench.core.files import slug

PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")
# These are the tokens that lead to another file, each with the attribute that names the file.
TARGET_ATTRIBUTES = {"link_open": "href", "image": "src"}
_PICTURE_SUFFIXES = (".png", ".jpg", ".svg")


@dataclass(frozen=True)
class ManualFile:
    """A page of Markdown, a picture or a source file.

    Attributes:
        path: The file's path in the repository.
        place: Where the file is on this machine.
    """

    path: PurePosixPath
    place: Path

    @property
    def is_markdown(self) -> bool:
        return self.path.suffix == ".md"

    @property
    def is_picture(self) -> bool:
        return self.path.suffix in _PICTURE_SUFFIXES

    @property
    def site_name(self) -> str:
        """The file's name in the site's folder `manual`, which has no folders of its own."""
        stem = slug(str(self.path.with_suffix("")).removeprefix("docs/"))
        if self.is_picture:
            return f"{stem}{self.path.suffix}"
        return f"{stem}.html" if self.is_markdown else f"{stem}-{self.path.suffix[1:]}.html"

    def markdown(self) -> str:
        """Return the text without its comments."""
        return re.sub(r"<!--.*?-->", "", self.place.read_text(encoding="utf-8"))

    def resolve(self, target: str) -> PurePosixPath | None:
        """Return the repository's path that a link in this file names, if the link names one."""
        url = urlsplit(target)
        if url.scheme or not url.path:
            return None
        return PurePosixPath(posixpath.normpath(self.path.parent / unquote(url.path)))


@cache
def by_path() -> dict[PurePosixPath, ManualFile]:
    """Return every file of the manual, by its path in the repository."""
    top = Path(osr_bench.__file__).parent.parent
    # A wheel has the documents in a folder apart, and a checkout has them at its top.
    root = top / "osr_bench_manual" if (top / "osr_bench_manual").is_dir() else top
    docs = (PurePosixPath("docs", page.name) for page in sorted(root.glob("docs/*.md")))
    waiting = [PurePosixPath("README.md"), *docs]
    files: dict[PurePosixPath, ManualFile] = {}
    while waiting:
        path = waiting.pop()
        if path in files or not (place := _place_of(path, root, top)):
            continue
        file = files[path] = ManualFile(path, place)
        if file.is_markdown:
            for link in links(PARSER.parse(file.markdown())):
                if target := file.resolve(str(link.attrs[TARGET_ATTRIBUTES[link.type]])):
                    waiting.append(target)
    return files


def links(tokens: list[Token]) -> Iterator[Token]:
    """Yield the links and the pictures of a parsed page."""
    for token in tokens:
        yield from (child for child in token.children or () if child.type in TARGET_ATTRIBUTES)


def _place_of(path: PurePosixPath, root: Path, top: Path) -> Path | None:
    """Return where a file is. A wheel has its packages at `top`, with no folder above them."""
    places = [root / path]
    places += [
        top.joinpath(*path.parts[index:])
        for index, folder in enumerate(path.parts[:2])
        if folder.startswith("osr_bench")
    ]
    return next((place for place in places if place.is_file()), None)
