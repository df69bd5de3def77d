"""The leaderboard: a static site that needs no server and no network, and a Markdown version."""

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
from osr_bench.report.site.table_page import TablePage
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
    """Returns the front page. Only what has changed since the last time is checked and drawn."""
    site = SiteFolder(out, results.root, [datasets, unknown, images])
    if site.is_current():
        return out / "index.html"
    with progress.track("checking the records", len(results.record_files())) as advance:
        sound = results.require(lambda record, path: site.faults(record, path, advance))
    found, refused = group_runs(sound, datasets, unknown), len(sound.refused)
    site.begin()

    def put(name: str, template: str, **context: object) -> None:
        root = "../" * name.count("/")
        site.put(name, _templates().get_template(template).render(context, root=root))

    pages = table_page.pages(found)
    whole = _write_runs(site, pages, images=images)
    for page in pages:
        put(f"tables/{page.name}.html", "table.html", page=page)
    described, limits = guide.context(found), manual.limits()
    put("index.html", "index.html", pages=pages, refused=refused, limits=limits, **described)
    put("guide.html", "guide.html", **described)
    for name, (title, html) in manual.pages().items():
        put(f"manual/{name}.html", "manual.html", title=title, html=html)
    for name in ("site.css", "site.js"):
        site.put(name, files(__name__).joinpath("templates", name).read_bytes())
    _write_downloads(site, found)
    site.put("leaderboard.md", markdown(found, refused))
    site.put(".nojekyll", "")
    site.finish(whole=whole and not refused)
    return out / "index.html"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"duration": progress.duration, "percent": percent}
    templates.globals |= {"metrics": METRICS, "unchecked_note": ranking.UNCHECKED}
    templates.globals |= {"anchor": guide.anchor, "ties_note": ranking.TIES}
    return templates


def _write_runs(site: SiteFolder, run_group_pages: Sequence[TablePage], *, images: bool) -> bool:
    """Whether every page has all that was asked for."""
    pages, whole = [page for one in run_group_pages for page in one.run_pages], True
    gallery = Gallery() if images else None
    with progress.track("drawing the runs", len(pages)) as advance:
        for page in pages:
            stamp = site.stamp(page.file, page.surroundings(), images)
            if not site.keep(stamp):
                context, assets = run_page.build(page, gallery)
                html = _templates().get_template("run.html").render(context, root="../")
                made = {f"runs/{name}": content for name, content in (assets or {}).items()}
                made[f"runs/{page.name}.html"] = html.encode()
                site.put_all(made, None if assets is None else stamp)
                whole &= assets is not None
            advance(1)
    return whole


def _write_downloads(site: SiteFolder, found: Sequence[RunGroup]) -> None:
    every = Options(tuple(METRICS), published=True, mean=True)
    decided = tuple(name for name, metric in METRICS.items() if metric.needs_decision)
    calibrated = replace(every, metrics=decided, point=CALIBRATED, published=False)
    rows = [*entries(found, every), *entries(found, calibrated)]
    site.put("leaderboard.csv", formats.flat(rows, "csv"))
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    site.put("leaderboard.json", f"[\n{lines}\n]\n")


def markdown(found: Sequence[RunGroup], refused: int = 0) -> str:
    parts = ["# Open-set leaderboard\n"]
    if refused:
        parts.append(f"Records that were left out as edited or damaged: {refused}.\n")
    for run_group in found:
        for point in (NATIVE, CALIBRATED):
            quoted = point == NATIVE and bool(published.quotes(run_group, "macro_f1", point))
            options = Options(("macro_f1",), point, published=quoted)
            parts.append(formats.markdown(ranking.as_table(run_group, options)))
    return "\n".join(parts)
