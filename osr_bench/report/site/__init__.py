"""Write the leaderboard, as a static site that needs no server or network, and in Markdown."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from osr_bench.core import progress
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import CALIBRATED, NATIVE, percent
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.site import guide, manual, ranking, run_page, table_page
from osr_bench.report.site.folder import SiteFolder
from osr_bench.report.site.gallery import Gallery
from osr_bench.report.site.run_page import RunPage
from osr_bench.report.tables import formats
from osr_bench.report.tables.entries import entries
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

    table_pages = table_page.pages(run_groups)
    run_pages = [page for table in table_pages for page in table.run_pages]
    runs_are_complete = _write_run_pages(site, run_pages, images=images)
    for page in table_pages:
        _write_page(site, f"tables/{page.name}.html", "table.html", page=page)
    descriptions = guide.context(run_groups)
    overview = {"pages": table_pages, "refused": refused, "limits": manual.limits()}
    _write_page(site, "index.html", "index.html", **overview, **descriptions)
    _write_page(site, "guide.html", "guide.html", **descriptions)
    for name, (title, html) in manual.pages().items():
        _write_page(site, f"manual/{name}.html", "manual.html", title=title, html=html)
    for name in ("site.css", "site.js"):
        site.put(name, files(__name__).joinpath("templates", name).read_bytes())
    _write_downloads(site, run_groups)
    site.put("leaderboard.md", markdown(run_groups, refused))
    site.put(".nojekyll", "")
    site.finish(complete=runs_are_complete and not refused)
    return out / "index.html"


def markdown(run_groups: Sequence[RunGroup], refused: int = 0) -> str:
    """Return the leaderboard in Markdown, which ranks each run group under both decisions."""
    parts = ["# Open-set leaderboard\n"]
    if refused:
        parts.append(f"Records that were left out as edited or damaged: {refused}.\n")
    for run_group in run_groups:
        for point in (NATIVE, CALIBRATED):
            has_quotes = point == NATIVE and bool(published.quotes(run_group, "macro_f1", point))
            options = Options(("macro_f1",), point, published=has_quotes)
            parts.append(formats.markdown(ranking.as_table(run_group, options)))
    return "\n".join(parts)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"duration": progress.duration, "percent": percent}
    templates.globals |= {
        "metrics": METRICS,
        "anchor": guide.anchor,
        "unchecked_note": ranking.UNCHECKED_NOTE,
        "ties_note": ranking.TIES_NOTE,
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


def _write_downloads(site: SiteFolder, run_groups: Sequence[RunGroup]) -> None:
    """Write every metric under both decisions, as CSV and as JSON."""
    native = Options(tuple(METRICS), published=True, mean=True)
    decision_metrics = tuple(name for name, metric in METRICS.items() if metric.needs_decision)
    calibrated = replace(native, metrics=decision_metrics, point=CALIBRATED, published=False)
    rows = [*entries(run_groups, native), *entries(run_groups, calibrated)]
    site.put("leaderboard.csv", formats.flat(rows, "csv"))
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    site.put("leaderboard.json", f"[\n{lines}\n]\n")
