"""`status`."""

from osr_bench.cli import options, output
from osr_bench.core.settings import DEFAULT_RESULTS


def status(results: options.Results = DEFAULT_RESULTS) -> None:
    """Show how each run stands, of the commands under way and the last one."""
    from osr_bench.executors.status import status_folders
    from osr_bench.executors.view import render

    console, found = output.terminal(), status_folders(results)
    if not console.is_terminal:
        console.width = 1000
    if not found:
        output.show(f"No command has run in {results}.")
    for folder in sorted(found, key=lambda folder: folder.roster.started):
        with console.capture() as shown:
            console.print(f"Started {folder.roster.started} on {folder.roster.host}", style="bold")
            console.print(render(folder.snapshot()))
        output.show("\n".join(map(str.rstrip, shown.get().splitlines())))
