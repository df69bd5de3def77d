"""Turn the manual's files into pages of the site, so that its links need no network."""

import re
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath

from markdown_it.token import Token
from markupsafe import Markup

from osr_bench.report.site import manual_files
from osr_bench.report.site.manual_files import PARSER, TARGET_ATTRIBUTES, ManualFile

_SOURCE_PAGE = Markup('<h1>{path}</h1>\n<pre class="listing"><code>{text}</code></pre>')


@cache
def pages() -> dict[str, tuple[str, Markup]]:
    """Return the title and the HTML of each page, by the name of the page's file."""
    files = manual_files.by_path().values()
    return {file.site_name: _page(file) for file in files if not file.is_picture}


def pictures() -> dict[str, bytes]:
    """Return the content of each picture, by the name of its file."""
    files = manual_files.by_path().values()
    return {file.site_name: file.place.read_bytes() for file in files if file.is_picture}


def limits() -> Markup:
    """Return the README's section "Limits" as HTML, for the front page."""
    readme = manual_files.by_path()[PurePosixPath("README.md")]
    after_heading = readme.markdown().partition("\n## Limits\n")[2]
    return _html(after_heading.partition("\n## ")[0], readme, "manual/")


def _page(file: ManualFile) -> tuple[str, Markup]:
    if not file.is_markdown:
        source = file.place.read_text(encoding="utf-8")
        return str(file.path), _SOURCE_PAGE.format(path=file.path, text=source)
    text = file.markdown()
    return text.lstrip().partition("\n")[0].lstrip("# "), _html(text, file, "")


def _html(text: str, file: ManualFile, folder: str) -> Markup:
    """Render Markdown from `file`. `folder` leads from the page that shows it to the manual."""
    tokens = PARSER.parse(text)
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrs["id"] = _github_anchor(following.content)
    for link in manual_files.links(tokens):
        _redirect(link, file, folder)
    return Markup(PARSER.renderer.render(tokens, PARSER.options, {}))


def _github_anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _redirect(link: Token, file: ManualFile, folder: str) -> None:
    """Point a link or a picture at the site's copy. A link to an absent file becomes text."""
    attribute = TARGET_ATTRIBUTES[link.type]
    target = str(link.attrs[attribute])
    if (path := file.resolve(target)) is None:
        return
    if linked := manual_files.by_path().get(path):
        _, hash_sign, fragment = target.partition("#")
        link.attrs[attribute] = f"{folder}{linked.site_name}{hash_sign}{fragment}"
    else:
        del link.attrs[attribute]
