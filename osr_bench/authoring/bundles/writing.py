"""Write a bundle. Nothing is written until every check has passed."""

import posixpath
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import chdir
from pathlib import Path

from osr_bench.authoring.bundles import inputs, originals, readme, references, software, toml_text
from osr_bench.authoring.bundles.contents import (
    CODE,
    MATRIX,
    README,
    RESULTS,
    BundleMatrix,
    ListedRun,
)
from osr_bench.authoring.bundles.departures import planned_again
from osr_bench.authoring.bundles.inputs import UsedInputs
from osr_bench.authoring.bundles.places import Places, absolute
from osr_bench.authoring.bundles.privacy import Privacy
from osr_bench.authoring.bundles.references import NamedPath
from osr_bench.core import progress
from osr_bench.core.files import publish, publishing
from osr_bench.core.source_code import syntax
from osr_bench.core.user_code import trust
from osr_bench.data import archives
from osr_bench.data.published.store import DataStore
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.models import export_folder
from osr_bench.planning.repeating import Repeater
from osr_bench.results import labels, predictions
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.results.record import Record, predictions_path
from osr_bench.results.runs import File

Files = dict[str, Path | str]  # the file that is copied to each place, or the text written there
MOST_LEAKS_SHOWN = 20


def write(
    results: Path, out: Path, included: Sequence[Path], allowed: Collection[str], trust_code: bool
) -> None:
    """Write the bundle of all finished runs in `results`."""
    export_folder.check_empty(out)
    if out.resolve().is_relative_to(results.resolve()):
        raise UsageError(f"{out} lies within the results folder. Name another place.")
    stored = originals.read(results)
    asker = "Checking the code of records that your cache does not know"
    with trust.only(originals.trusted_files(stored), asker, trust_code=trust_code):
        originals.check(stored)

    runs = [file.content for file in stored if originals.is_repeatable(file.content)]
    used = UsedInputs.of(runs)
    places = _places_of(runs, used)
    users_files = places.code | _included_files(included, places)
    _check_the_copies(runs, places, users_files)

    privacy = Privacy([*places.of, absolute(results)], allowed)
    portable = {_place_of(file.content): _portable(file, places, privacy) for file in stored}
    descriptions = {
        places.of[file]: toml_text.dumps(inputs.moved_description(file, places))
        for file in used.descriptions
    }
    matrix = _matrix(portable, places, used)
    versions = software.versions(runs, places.code.values())
    names = [*users_files, *matrix.inputs, *software.plugin_packages(runs)]
    _refuse_leaks(_leaks(privacy, portable, users_files, descriptions, names))

    held = {place for place, path in places.inputs.items() if _is_within(path, included)}
    files: Files = {**users_files, **descriptions, **_result_files(portable)}
    # An archive drops an empty folder, and the reader is to put the inputs there.
    files |= {f"{posixpath.dirname(place)}/.keep": "" for place in matrix.inputs}
    files[README] = readme.text(matrix, versions, held, len(stored) - len(runs))
    files[MATRIX] = matrix.to_toml()  # It comes last, so an unfinished folder is no bundle.
    with export_folder.filling(out, list(files)):
        _put(files, out)
    _tell_what_is_left_out(runs, {p: places.inputs[p] for p in matrix.inputs if p not in held})


def _places_of(runs: Sequence[Record], used: UsedInputs) -> Places:
    places = Places()
    for file in dict.fromkeys(file for run in runs for file in originals.code_named_by(run)):
        places.add_code(file)
    column_names = {name for run in runs for name in (*run.offered, *run.columns)}
    places.add_inputs([*used.descriptions, *used.roles], column_names)
    return places


def _is_within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders)


def _included_files(included: Sequence[Path], places: Places) -> dict[str, Path]:
    """Return the files of --include by their places. Hidden files and bytecode are left out."""
    files: dict[str, Path] = {}
    for path in included:
        if not path.exists():
            raise UsageError(f"--include: there is no file or folder {path}.")
        members = map(absolute, archives.file_names(path) if path.is_dir() else [path])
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


def _check_the_copies(runs: Sequence[Record], places: Places, files: Mapping[str, Path]) -> None:
    """Load the copies of the code far from the originals, as the reader of the bundle will."""
    one_run_each = {tuple(originals.code_named_by(run)): run for run in runs}
    one_run_each.pop((), None)
    repeater = Repeater(DataStore(offline=True))
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        _put({place: file for place, file in files.items() if place.startswith(CODE)}, root)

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


def _place_of(record: Record) -> str:
    digests = {name: cell.digest for name, cell in record.cells.items()}
    folder = ResultsFolder(Path(RESULTS)).folder_of(record.spec)
    return (folder / record_name(record.spec, digests, record.defaults)).as_posix()


def _portable(file: File[Record], places: Places, privacy: Privacy) -> File[Record]:
    """Return a record whose paths lead into the bundle, and whose messages name no folder."""
    record = file.content
    request = record.request
    if originals.is_repeatable(record):
        request = references.with_paths(request, lambda n: f"./{places.of[absolute(n.path)]}")
    update = {
        "request": request,
        "warnings": tuple(map(privacy.without_folders, record.warnings)),
        "missing": {name: privacy.without_folders(why) for name, why in record.missing.items()},
    }
    return File(file.path, record.model_copy(update=update))


def _matrix(portable: Mapping[str, File[Record]], places: Places, used: UsedInputs) -> BundleMatrix:
    runs = []
    for place, file in sorted(portable.items()):
        spec, request = file.content.spec, file.content.request
        command = labels.command(spec, request, tuple(file.content.cells))
        runs.append(ListedRun(label=labels.run_label(spec, request), record=place, command=command))
    return BundleMatrix(
        code={
            place: syntax.meaning(places.code[place].read_bytes()) for place in sorted(places.code)
        },
        inputs={places.of[path]: used.summary(path) for path in used.roles},
        runs=tuple(runs),
    )


def _result_files(portable: Mapping[str, File[Record]]) -> Files:
    files: Files = {}
    for place, file in portable.items():
        record = file.content
        files[place] = record.to_json()
        if predictions.exist_for(record, file.path):
            copy = predictions_path(Path(place), record.predictions).as_posix()
            files[copy] = predictions_path(file.path, record.predictions)
    if n_without := 2 * len(portable) - len(files):
        progress.warn(f"{n_without:,} records have no predictions, so nobody can verify them.")
    return files


def _leaks(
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


def _refuse_leaks(leaks: Iterator[tuple[str, str]]) -> None:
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


def _put(files: Mapping[str, Path | str], folder: Path) -> None:
    for place, content in files.items():
        if isinstance(content, str):
            publish(folder / place, content, durable=False)
        else:
            with publishing(folder / place, durable=False) as partial:
                shutil.copyfile(content, partial)


def _tell_what_is_left_out(runs: Sequence[Record], lacking: Mapping[str, Path]) -> None:
    for package in software.plugin_packages(runs):
        progress.warn(f"The bundle lacks the code of the package {package}. A reader must get it.")
    if lacking:
        progress.say("A reader must supply these inputs, unless you add them with --include:")
    for place, path in lacking.items():
        progress.say(f"  {place}, which is your {path}")
