"""The leaderboard: a static site that needs no server and no network, and a Markdown version."""

from collections.abc import Mapping, Sequence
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


def write(
    paths: Mapping[str, Path], sheets: Sequence[Sheet], out: Path, *, images: bool = False
) -> Path:
    """`paths` are the records' files, by key. Returns the front page."""
    if out.is_file() or (not (out / MARKER).exists() and any(out.glob("[!.]*"))):
        raise UsageError(f"{out} is neither empty nor an earlier leaderboard. Name another.")
    before = set((out / MARKER).read_text().splitlines()) if (out / MARKER).exists() else set()
    publish(out / MARKER, "\n".join(sorted(before)))
    templates = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["duration"] = progress.duration
    templates.globals |= {"metrics": METRICS, "decisions": DECISIONS}
    written = set()

    def put(name: str, content: str | bytes) -> None:
        publish(out / name, content, durable=False)
        written.add(name)

    records = [record for sheet in sheets for row in sheet.rows for record in row.records]
    with progress.track("drawing the runs", len(records)) as advance:
        for record in records:
            context, assets = run_page.build(record, paths[record.key], images=images)
            put(f"runs/{record.key}.html", templates.get_template("run.html").render(context))
            for name, content in assets.items():
                put(f"runs/{name}", content)
            advance(1)
    boards = [
        {
            "sheet": sheet,
            "rankings": ranking.rankings(sheet),
            "quotes": {metric: published.quotes(sheet, metric) for metric in METRICS},
            "has_grid": bool(selection.grids(sheet)),
            "chosen": selection.choices(sheet, "holdout", "native") if sheet.stand_in else [],
            "from_scratch": start_of(sheet.spec) == "scratch",
        }
        for sheet in sheets
    ]
    put("index.html", templates.get_template("index.html").render(boards=boards))
    for name in ("site.css", "site.js"):
        put(name, files(__name__).joinpath("templates", name).read_bytes())
    put("leaderboard.md", markdown(sheets))
    put(".nojekyll", "")
    with writing(out):
        for path in out.glob("runs/*"):
            if f"runs/{path.name}" in before - written:
                path.unlink()
    publish(out / MARKER, "\n".join(sorted(written)))
    return out / "index.html"


def markdown(sheets: Sequence[Sheet]) -> str:
    parts = ["# Open-set leaderboard\n"]
    for sheet in sheets:
        for decision in DECISIONS:
            quoted = decision == "native" and bool(published.quotes(sheet, "macro_f1"))
            options = Options(decision=decision, published=quoted)
            parts.append(formats.markdown(ranking.as_table(sheet, options)))
    return "\n".join(parts)
