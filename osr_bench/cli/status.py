"""Define the `status` command."""

from osr_bench.cli import options, output
from osr_bench.core.settings import DEFAULT_RESULTS


def status(results: options.Results = DEFAULT_RESULTS) -> None:
    """Show the state of each run, for the commands under way and the last command."""
    from osr_bench.executors.status import status_folders
    from osr_bench.executors.view import render

    console = output.terminal()
    if not console.is_terminal:
        console.width = 1000
    folders = status_folders(results)
    if not folders:
        output.show(f"No command has run in {results}.")
    for folder in sorted(folders, key=lambda folder: folder.roster.started):
        with console.capture() as capture:
            console.print(f"Started {folder.roster.started} on {folder.roster.host}", style="bold")
            console.print(render(folder.snapshot()))
        output.show("\n".join(map(str.rstrip, capture.get().splitlines())))
