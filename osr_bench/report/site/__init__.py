"""Write the leaderboard, as a static site that needs no server or network, and in Markdown."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from osr_bench.core import progress
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import NATIVE, USUAL_RATE, percent
from osr_bench.report.site import (
    addresses,
    downloads,
    guide,
    manual,
    markdown_page,
    run_page,
    table_page,
    verdict_words,
    visitor_notes,
)
from osr_bench.report.site.folder import SiteFolder
from osr_bench.report.site.gallery import Gallery
from osr_bench.report.site.ranking import Rankings
from osr_bench.report.site.run_page import RunPage
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.grouping import RunGroup, group_runs


def write(
    results: ResultsFolder,
    out: Path,
    datasets: Sequence[str] = (),
    unknown: Sequence[str] = (),
    *,
    images: bool = False,
) -> Path:
    """Write the site into `out`, and return the path of its front page.

    Only the records that have changed since the site was last written are checked and drawn.
    """
    site = SiteFolder(out, results.root, [datasets, unknown, images])
    if site.is_current():
        return out / "index.html"
    with progress.track("checking the records", len(results.record_files())) as advance:
        checked = results.require(lambda record, path: site.faults(record, path, advance))
    run_groups = group_runs(checked, datasets, unknown)
    refused = len(checked.refused)
    site.begin()

    all_rankings = list(map(Rankings, run_groups))
    table_pages = table_page.pages(all_rankings)
    run_pages = [page for table in table_pages for page in table.run_pages]
    runs_are_complete = _write_run_pages(site, run_pages, images=images)
    with progress.track("ranking the methods", len(table_pages)) as advance:
        for page in table_pages:
            _write_page(site, f"tables/{page.name}.html", "table.html", page=page)
            advance(1)
    descriptions = guide.context(run_groups)
    overview = {"pages": table_pages, "refused": refused, "limits": manual.limits()}
    _write_page(site, "index.html", "index.html", **overview, **descriptions)
    offered = {metric for page in table_pages for metric in page.metrics}
    _write_page(site, "guide.html", "guide.html", offered_metrics=offered, **descriptions)
    _write_manual(site)
    for name in ("site.css", "site.js"):
        site.put(name, files(__name__).joinpath("templates", name).read_bytes())
    for name, text in downloads.files(all_rankings).items():
        site.put(name, text)
    site.put("leaderboard.md", markdown_page.text(all_rankings, refused))
    site.put(".nojekyll", "")
    site.finish(complete=runs_are_complete and not refused)
    return out / "index.html"


def markdown(run_groups: Sequence[RunGroup]) -> str:
    """Return the leaderboard in Markdown, without the site."""
    return markdown_page.text(list(map(Rankings, run_groups)))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"duration": progress.duration, "percent": percent}
    templates.globals |= {
        "metrics": METRICS,
        "anchor": guide.anchor,
        "addresses": addresses,
        "first_run_page": run_page.first_name,
        "verdict_words": verdict_words,
        "visitor_notes": visitor_notes,
        "NATIVE": NATIVE,
        "USUAL_RATE": USUAL_RATE,
    }
    return templates


def _write_page(site: SiteFolder, name: str, template: str, **context: object) -> None:
    depth = name.count("/")
    site.put(name, _templates().get_template(template).render(context, root="../" * depth))


def _write_run_pages(site: SiteFolder, pages: Sequence[RunPage], *, images: bool) -> bool:
    """Write the pages that have changed, and return whether all have the images asked for."""
    gallery = Gallery() if images else None
    complete = True
    with progress.track("drawing the runs", len(pages)) as advance:
        for page in pages:
            stamp = site.stamp(page.file, page.surroundings(), images)
            if not site.keep_page(stamp):
                complete &= _write_run_page(site, page, stamp, gallery)
            advance(1)
    return complete


def _write_run_page(site: SiteFolder, page: RunPage, stamp: str, gallery: Gallery | None) -> bool:
    """Write a run's page with its images, and return False if the images could not be read."""
    context, image_files = run_page.build(page, gallery)
    html = _templates().get_template("run.html").render(context, root="../")
    contents = {f"runs/{name}": png for name, png in (image_files or {}).items()}
    contents[f"runs/{page.name}.html"] = html.encode()
    complete = image_files is not None
    site.put_page(contents, stamp if complete else None)
    return complete


def _write_manual(site: SiteFolder) -> None:
    for name, (title, html) in manual.pages().items():
        _write_page(site, f"manual/{name}", "manual.html", title=title, html=html)
    for name, content in manual.pictures().items():
        site.put(f"manual/{name}", content)
