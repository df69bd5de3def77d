"""Turn the README and the docs into pages of the site, so that its links need no network."""

import re
from collections.abc import Collection
from functools import cache
from itertools import pairwise
from pathlib import Path, PurePosixPath

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

import osr_bench

_COMMENT_OR_PICTURE = re.compile(r"<!--.*?-->|^!\[.*", re.MULTILINE)


def sources() -> list[Path]:
    """Return the Markdown files. A wheel has them in a folder apart, and a checkout at its top."""
    top = Path(osr_bench.__file__).parent.parent
    root = top / "osr_bench_manual" if (top / "osr_bench_manual").is_dir() else top
    return [*root.glob("README.md"), *sorted(root.glob("docs/*.md"))]


@cache
def pages() -> dict[str, tuple[str, Markup]]:
    """Return the title and the HTML of each page, by the page's name."""
    texts = _texts()
    return {name: (_title(text), _html(text, texts, "")) for name, text in texts.items()}


def limits() -> Markup:
    """Return the README's section "Limits" as HTML, for the front page."""
    after_heading = _texts().get("README", "").partition("\n## Limits\n")[2]
    section = after_heading.partition("\n## ")[0]
    return _html(section, _texts(), "manual/")


@cache
def _texts() -> dict[str, str]:
    """Return each page's Markdown without its comments and pictures, by the page's name."""
    return {
        path.stem: _COMMENT_OR_PICTURE.sub("", path.read_text(encoding="utf-8"))
        for path in sources()
    }


def _title(text: str) -> str:
    return text.partition("\n")[0].lstrip("# ")


def _html(text: str, page_names: Collection[str], folder: str) -> Markup:
    """Render Markdown. `folder` leads from the page that shows the HTML to the manual's pages."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(text)
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrs["id"] = _github_anchor(following.content)
        for child in token.children or ():
            if child.type == "link_open":
                _redirect(child, page_names, folder)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _github_anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _redirect(link: Token, page_names: Collection[str], folder: str) -> None:
    """Point a link at the manual's page. A link to another file of the repository becomes text."""
    target, hash_sign, fragment = str(link.attrs["href"]).partition("#")
    if not target or target.startswith("http"):
        return
    path = PurePosixPath(target)
    if path.suffix == ".md" and path.stem in page_names and path.parent.name in ("", "..", "docs"):
        link.attrs["href"] = f"{folder}{path.stem}.html{hash_sign}{fragment}"
    else:
        del link.attrs["href"]
