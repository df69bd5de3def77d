"""Define the `cache` commands."""

from typing import Annotated

from typer import Option

from osr_bench.cli import output
from osr_bench.cli.commands import group
from osr_bench.core import settings
from osr_bench.errors import choose

app = group("Show and free the disk space of networks, features and fitted models.")


@app.command("list")
def list_() -> None:
    """Show each entry with its size."""
    from osr_bench.core.progress import size
    from osr_bench.storage import cache

    entries = list(cache.entries(settings.cache_dir()))
    rows = [
        (entry.kind, entry.label, size(entry.size), f"{entry.idle_days:.0f}") for entry in entries
    ]
    output.show_rows(("kind", "entry", "size", "days unused"), rows)
    total = size(sum(entry.size for entry in entries))
    output.show(f"\n{total} in {settings.cache_dir()} (OSR_BENCH_CACHE).")


@app.command()
def clean(
    older_than: Annotated[
        float | None, Option(metavar="DAYS", min=0, help="Only entries unused for this long.")
    ] = None,
    kind: Annotated[
        str | None, Option(metavar="NAME", help="Only networks, models, datasets or kernels.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much would go.")] = False,
) -> None:
    """Delete entries. Results, imported data and exported models are never touched."""
    from osr_bench.core.progress import size
    from osr_bench.storage import cache

    kinds = [choose("kind", kind, cache.KINDS)] if kind else cache.KINDS
    chosen = [
        entry
        for entry in cache.entries(settings.cache_dir())
        if entry.kind in kinds and (not older_than or entry.idle_days >= older_than)
    ]
    total = size(sum(entry.size for entry in chosen))
    if dry_run:
        output.show(f"Would free {total} in {len(chosen)} entries.")
        return
    for entry in chosen:
        cache.remove(entry)
    output.show(f"Freed {total} in {len(chosen)} entries.")
