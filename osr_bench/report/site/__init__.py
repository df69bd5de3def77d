"""The leaderboard: a static site that needs no server and no network, and a Markdown version."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from osr_bench import progress
from osr_bench.errors import UsageError
from osr_bench.evaluation.definitions import DECISIONS, METRICS
from osr_bench.files import publish, writing
from osr_bench.report import formats, published, selection
from osr_bench.report.sheets import Sheet, start_of
from osr_bench.report.site import ranking, run_page
from osr_bench.report.tables import Options

MARKER = ".osr-bench-site"  # lists the files that we wrote, so that no others are ever removed


def write(sheets: Sequence[Sheet], out: Path, *, refused: int = 0, images: bool = False) -> Path:
    """Returns the front page. `refused` counts the records that were left out as unsound."""
    if out.is_file() or (not (out / MARKER).exists() and any(out.glob("[!.]*"))):
        raise UsageError(f"{out} is neither empty nor an earlier leaderboard. Name another.")
    before = set((out / MARKER).read_text().splitlines()) if (out / MARKER).exists() else set()
    publish(out / MARKER, "\n".join(sorted(before)))
    templates = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["duration"] = progress.duration
    templates.globals |= {"metrics": METRICS, "decisions": DECISIONS, "pages": run_page.pages}
    templates.globals |= {"unchecked_note": ranking.UNCHECKED}
    written = set()

    def put(name: str, content: str | bytes) -> None:
        publish(out / name, content, durable=False)
        written.add(name)

    runs = (run for sheet in sheets for row in sheet.rows for run in row.runs)
    pages = [page for run in runs for page in run_page.pages(run)]
    with progress.track("drawing the runs", len(pages)) as advance:
        for page in pages:
            context, assets = run_page.build(page, images=images)
            put(f"runs/{page.name}.html", templates.get_template("run.html").render(context))
            for name, content in assets.items():
                put(f"runs/{name}", content)
            advance(1)
    sections = [
        {
            "sheet": sheet,
            "rankings": ranking.rankings(sheet),
            "quotes": {metric: published.quotes(sheet, metric) for metric in METRICS},
            "has_grid": bool(selection.grids(sheet)),
            "chosen": selection.choices(sheet, "holdout", "native")
            if "holdout" in sheet.judges
            else [],
            "marks": {row.label: ranking.unchecked(row) for row in sheet.rows},
            "from_scratch": start_of(sheet.spec) == "scratch",
        }
        for sheet in sheets
    ]
    put(
        "index.html",
        templates.get_template("index.html").render(sections=sections, refused=refused),
    )
    for name in ("site.css", "site.js"):
        put(name, files(__name__).joinpath("templates", name).read_bytes())
    put("leaderboard.md", markdown(sheets, refused))
    put(".nojekyll", "")
    with writing(out):
        for path in out.glob("runs/*"):
            if f"runs/{path.name}" in before - written:
                path.unlink()
    publish(out / MARKER, "\n".join(sorted(written)))
    return out / "index.html"


def markdown(sheets: Sequence[Sheet], refused: int = 0) -> str:
    parts = ["# Open-set leaderboard\n"]
    if refused:
        parts.append(f"Records that were left out as edited or damaged: {refused}.\n")
    for sheet in sheets:
        for decision in DECISIONS:
            quoted = decision == "native" and bool(published.quotes(sheet, "macro_f1"))
            options = Options(decision=decision, published=quoted)
            parts.append(formats.markdown(ranking.as_table(sheet, options)))
    return "\n".join(parts)
