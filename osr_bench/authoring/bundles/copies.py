"""Copy the user's files, and test that the copies of the code work without the originals."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path

from osr_bench.authoring.bundles import originals, references
from osr_bench.authoring.bundles.contents import (
    CODE,
)
from osr_bench.authoring.bundles.departures import planned_again
from osr_bench.authoring.bundles.places import Places, absolute
from osr_bench.authoring.bundles.references import NamedPath
from osr_bench.core import progress
from osr_bench.core.files import publish, publishing
from osr_bench.data import archives
from osr_bench.data.published.store import DataStore
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.planning.repeating import Repeater
from osr_bench.results.record import Record


def is_within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders)


def included_files(included: Sequence[Path], places: Places) -> dict[str, Path]:
    """Return the files of --include by their places. Hidden files and bytecode are left out."""
    files: dict[str, Path] = {}
    for path in included:
        if not path.exists():
            raise UsageError(f"--include: there is no file or folder {path}.")
        real = path.resolve()
        members = map(Path, archives.file_names(real)) if real.is_dir() else [real]
        placed = {
            place: member
            for member in members
            if member.suffix != ".pyc"
            for place in places.of_included(member)
        }
        if not placed:
            raise UsageError(
                f"--include: {path} is no input of these runs, and lies in no folder of their code."
            )
        files |= placed
    return files


def try_out(runs: Sequence[Record], places: Places, files: Mapping[str, Path]) -> None:
    """Load the copies of the code far from the originals, as the reader of the bundle will."""
    one_run_each = {tuple(originals.code_named_by(run)): run for run in runs}
    one_run_each.pop((), None)
    repeater = Repeater(DataStore(offline=True))
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        put({place: file for place, file in files.items() if place.startswith(CODE)}, root)

        def trial_path(named: NamedPath) -> str:
            path = absolute(named.path)
            return str(root / places.of[path] if named.is_code else path)

        for code, run in one_run_each.items():
            request = references.with_paths(run.request, trial_path)
            try:
                with progress.console.capture(), chdir(root / CODE):
                    _, departures = planned_again(repeater, run, request)
                faults = [d.text for d in departures if references.code_in(d.subject)]
            except OsrBenchError as error:
                faults = [str(error)]
            if faults:
                raise UsageError(
                    f"A copy of {' with '.join(map(str, code))} does not work in another folder. "
                    f"{faults[0].replace(str(root), 'BUNDLE')}\nIf the code reads a file that lies "
                    "beside it, add that file with --include."
                )


def put(files: Mapping[str, Path | str], folder: Path) -> None:
    """Copy each file, or write each text, to its place below a folder."""
    for place, content in files.items():
        if isinstance(content, str):
            publish(folder / place, content, durable=False)
        else:
            with publishing(folder / place, durable=False) as partial:
                shutil.copyfile(content, partial)
