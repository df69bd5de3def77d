"""`status`."""

from osr_bench.cli import options
from osr_bench.settings import DEFAULT_RESULTS


def status(results: options.Results = DEFAULT_RESULTS) -> None:
    """Show how each run stands, of the commands under way and the last one."""
    from osr_bench.runs.status import boards
    from osr_bench.runs.view import render

    console, found = options.terminal(), boards(results)
    if not console.is_terminal:
        console.width = 1000
    if not found:
        print(f"No command has run in {results}.")
    for board in sorted(found, key=lambda board: board.roster.started):
        with console.capture() as shown:
            console.print(f"Started {board.roster.started} on {board.roster.host}", style="bold")
            console.print(render(board.snapshot()))
        print("\n".join(map(str.rstrip, shown.get().splitlines())))
