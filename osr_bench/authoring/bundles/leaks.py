"""Search everything that goes into a bundle for private texts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from osr_bench.authoring.bundles.privacy import Privacy
from osr_bench.errors import UsageError
from osr_bench.results import predictions
from osr_bench.results.record import Record
from osr_bench.results.runs import File

MOST_LEAKS_SHOWN = 20


def find(
    privacy: Privacy,
    portable: Mapping[str, File[Record]],
    users_files: Mapping[str, Path],
    texts: Mapping[str, str],
    names: Sequence[str],
) -> Iterator[tuple[str, str]]:
    """Yield each private text that the bundle would hold, after the position of that text."""
    for path in dict.fromkeys(users_files.values()):
        yield from privacy.leaks_in_file(path)
    for place, text in texts.items():
        yield from ((place, leak) for leak in privacy.leaks_in_text(text))
    for name in names:
        yield from ((f"the name {name}", leak) for leak in privacy.leaks_in_text(name))
    for file in portable.values():
        content = file.content.model_dump(mode="json")
        if predictions.exist_for(file.content, file.path):
            classes = predictions.load(file.content, file.path).classes
            content["classes of the unknown sets"] = [own.tolist() for own, _ in classes.values()]
        for field, leak in privacy.leaks_in_values(content):
            yield f"{file.path}, in {field},", leak


def refuse(leaks: Iterator[tuple[str, str]]) -> None:
    """Raise an error that lists the leaks, if there are any."""
    lines = list(dict.fromkeys(f"  {position} holds {leak}" for position, leak in leaks))
    if not lines:
        return
    if len(lines) > MOST_LEAKS_SHOWN:
        lines[MOST_LEAKS_SHOWN:] = [f"  and {len(lines) - MOST_LEAKS_SHOWN:,} more"]
    remedy = (
        "You may edit comments and docstrings freely. Any other change needs new runs. To let a "
        "path or a name through, add --allow TEXT."
    )
    raise UsageError("\n".join(["The bundle could tell who made it:", *lines, remedy]))
