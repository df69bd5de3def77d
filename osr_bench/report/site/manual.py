"""The README and the docs as pages of the site, so that its links need no network."""

import re
from collections.abc import Collection
from functools import cache
from itertools import pairwise
from pathlib import Path, PurePosixPath

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

import osr_bench


def sources() -> list[Path]:
    """A wheel has them in a folder of their own, and a checkout at its top."""
    top = Path(osr_bench.__file__).parent.parent
    root = top / "osr_bench_manual" if (top / "osr_bench_manual").is_dir() else top
    return [*root.glob("README.md"), *sorted(root.glob("docs/*.md"))]


@cache
def _texts() -> dict[str, str]:
    found = {path.stem: path.read_text(encoding="utf-8") for path in sources()}
    return {
        name: re.sub(r"<!--.*?-->|^!\[.*", "", text, flags=re.M) for name, text in found.items()
    }


@cache
def pages() -> dict[str, tuple[str, Markup]]:
    """The title and the content of each, by its name. Pictures are left out."""
    texts = _texts()
    return {n: (t.partition("\n")[0].lstrip("# "), _html(t, texts, "")) for n, t in texts.items()}


def limits() -> Markup:
    """That section of the README, for the front page."""
    section = _texts().get("README", "").partition("\n## Limits\n")[2].partition("\n## ")[0]
    return _html(section, _texts(), "manual/")


def _html(text: str, names: Collection[str], folder: str) -> Markup:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(text)
    for token, following in pairwise(tokens):
        if token.type == "heading_open":  # named as GitHub names it
            token.attrs["id"] = re.sub(r"[^\w -]", "", following.content.lower()).replace(" ", "-")
        for link in (child for child in token.children or () if child.type == "link_open"):
            _redirect(link, names, folder)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _redirect(link: Token, names: Collection[str], folder: str) -> None:
    """A link to another file of the repository becomes plain text."""
    target, sign, place = str(link.attrs["href"]).partition("#")
    if not target or target.startswith("http"):
        return
    path = PurePosixPath(target)
    if path.suffix == ".md" and path.stem in names and path.parent.name in ("", "..", "docs"):
        link.attrs["href"] = f"{folder}{path.stem}.html{sign}{place}"
    else:
        del link.attrs["href"]
