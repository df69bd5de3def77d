"""Write a bundle. Nothing is written until every check has passed."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from osr_bench.authoring.bundles import (
    copies,
    inputs,
    leaks,
    originals,
    readme,
    references,
    software,
    toml_text,
)
from osr_bench.authoring.bundles.contents import (
    MATRIX,
    README,
    RESULTS,
    BundleMatrix,
    ListedRun,
)
from osr_bench.authoring.bundles.inputs import UsedInputs
from osr_bench.authoring.bundles.places import Places, absolute
from osr_bench.authoring.bundles.privacy import Privacy
from osr_bench.core import progress
from osr_bench.core.source_code import syntax
from osr_bench.core.user_code import trust
from osr_bench.errors import UsageError
from osr_bench.models import export_folder
from osr_bench.results import labels, predictions
from osr_bench.results.folder import ResultsFolder, digests_of, record_name
from osr_bench.results.record import Record, predictions_path
from osr_bench.results.runs import File

Files = dict[str, Path | str]  # the file that is copied to each place, or the text written there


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
    users_files = places.code | copies.included_files(included, places)
    for description in used.descriptions:  # The bundle gets a new text in its place.
        users_files.pop(places.of[description], None)
    copies.try_out(runs, places, users_files)

    privacy = Privacy([*places.of, absolute(results)], allowed)
    portable = {_place_of(file.content): _portable(file, places, privacy) for file in stored}
    descriptions = {
        places.of[file]: toml_text.dumps(inputs.moved_description(file, places))
        for file in used.descriptions
    }
    matrix = _matrix(portable, places, used)
    versions = software.versions(runs, places.code.values())
    names = [*users_files, *matrix.inputs, *software.plugin_packages(runs)]
    leaks.refuse(leaks.find(privacy, portable, users_files, descriptions, names))

    lacking = {places.of[path]: path for path in used.roles if not copies.is_within(path, included)}
    files: Files = {**users_files, **descriptions, **_result_files(portable)}
    # An archive drops an empty folder, and the reader is to put the inputs there.
    files |= {f"{posixpath.dirname(place)}/.keep": "" for place in lacking}
    files[README] = readme.text(matrix, versions, lacking, len(stored) - len(runs))
    files[MATRIX] = matrix.to_toml()  # It comes last, so an unfinished folder is no bundle.
    with export_folder.filling(out, list(files)):
        copies.put(files, out)
    _tell_what_is_left_out(runs, lacking)


def _places_of(runs: Sequence[Record], used: UsedInputs) -> Places:
    places = Places()
    for file in dict.fromkeys(file for run in runs for file in originals.code_named_by(run)):
        places.add_code(file)
    column_names = {name for run in runs for name in (*run.offered, *run.columns, *run.shifted)}
    places.add_inputs([*used.descriptions, *used.roles], column_names)
    return places


def _place_of(record: Record) -> str:
    folder = ResultsFolder(Path(RESULTS)).folder_of(record.spec)
    return (folder / record_name(record.spec, digests_of(record), record.defaults)).as_posix()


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


def _tell_what_is_left_out(runs: Sequence[Record], lacking: Mapping[str, Path]) -> None:
    for package in software.plugin_packages(runs):
        progress.warn(f"The bundle lacks the code of the package {package}. A reader must get it.")
    if lacking:
        progress.say("A reader must supply these inputs, unless you add them with --include:")
    for place, path in lacking.items():
        progress.say(f"  {place}, which is your {path}")
