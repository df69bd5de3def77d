"""Read the records that are to be bundled, and check that the user's files still made them."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import osr_bench
from osr_bench.authoring.bundles import places, references
from osr_bench.authoring.bundles.departures import Departure, planned_again
from osr_bench.core import progress, settings
from osr_bench.core.user_code import held_objects, trust
from osr_bench.data.corruptions import CORRUPTIONS
from osr_bench.data.published.store import DataStore
from osr_bench.errors import OsrBenchError, UsageError, abbreviated_list
from osr_bench.models import cached
from osr_bench.planning.repeating import Repeater
from osr_bench.recipe import SCORES
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.labels import run_label
from osr_bench.results.record import Record
from osr_bench.results.runs import File
from osr_bench.results.verification import faults_where_checkable

_RUN_AGAIN = (
    "Put back what made the records. Or run your commands again with a new --results folder, and "
    "bundle that folder: unchanged networks then come from the cache."
)


def read(results: Path) -> list[File[Record]]:
    """Return the verified records of a folder's finished runs."""
    stored = ResultsFolder(results).require(faults_where_checkable)
    if stored.refused:
        names = abbreviated_list(list(map(str, stored.refused)))
        raise UsageError(f"Move these records away or make them again, since they fail: {names}.")
    for failure in stored.failures.values():
        label = run_label(failure.content.spec, failure.content.request)
        progress.warn(f"The run of {label} failed, and is left out.")
    if not stored.runs:
        raise UsageError(f"No run in {results} has finished.")
    return [file for run in stored.runs.values() for file in run.files]


def is_repeatable(record: Record) -> bool:
    """Return whether a run made the record. `evaluate` makes records from given scores."""
    return record.spec.recipe.network != SCORES


def code_named_by(record: Record) -> list[Path]:
    named = references.paths_in(record.request)
    return [places.absolute(path.path) for path in named if path.is_code]


def trusted_files(files: Sequence[File[Record]]) -> set[Path]:
    """Return the Python files that the user's own runs have run, as the cache shows."""
    trusted: set[Path] = set()
    for file in files:
        if {path.resolve() for path in code_named_by(file.content)} <= trusted:
            continue
        if model := cached.find(settings.cache_dir(), file.content):
            design, data = model.card.design, model.data
            origins = model.method, design.origin if design else "", data.reference if data else ""
            trusted |= {Path(path) for origin in origins for path in references.code_in(origin)}
    return trusted


def check(files: Sequence[File[Record]]) -> None:
    """Refuse the records that the user's code, data and weights would not make again."""
    repeater = Repeater(DataStore(offline=True))
    for file in files:
        record = file.content
        _refuse_objects(file)
        named = references.paths_in(record.request)
        if not (is_repeatable(record) and (named or _may_use_unnamed_files(record))):
            continue
        for path in named:
            if not places.absolute(path.path).exists():
                raise UsageError(f"{file.path} was made with {path.path}, which is gone.")
        try:
            _, departures = planned_again(repeater, record, record.request)
        except trust.UntrustedCode:
            raise
        except OsrBenchError as error:
            edits = _edits_since(record, code_named_by(record))
            raise UsageError(f"The run of {file.path} cannot be repeated. {error}{edits}") from None
        for departure in departures:
            _refuse_if_the_users(departure, file)


def _may_use_unnamed_files(record: Record) -> bool:
    """Return whether a record has a set from an earlier command, which its request lacks."""
    unknown = record.cells.keys() - set(record.offered or record.cells)
    return bool(unknown or record.shifted.keys() - {*record.request.data.shift, *CORRUPTIONS})


def _refuse_objects(file: File[Record]) -> None:
    request = file.content.request
    for reference in (request.method, request.data.reference, request.backbone or ""):
        if name := held_objects.name_in(reference):
            raise UsageError(
                f"{file.path} was made with {name}, an object of a Python session, whose code "
                "cannot be bundled. Put it in a .py file, and run it as FILE.py:NAME."
            )


def _refuse_if_the_users(departure: Departure, file: File[Record]) -> None:
    """Refuse a change of the user's files. A change of the harness or a plugin is no fault."""
    record = file.content
    code = list(map(places.absolute, references.code_in(departure.subject)))
    if departure.kind == "unnamed set":
        raise UsageError(
            f"{departure.text} {file.path} does not say where that set is. Run your command again "
            "with --force, and name all of these sets in --unknown and --shift: "
            f"{', '.join([*record.cells, *record.shifted])}."
        )
    if departure.kind == "input":
        edits = _edits_since(record, code)
        raise UsageError(f"{departure.text} See {file.path}.{edits} {_RUN_AGAIN}")
    if departure.kind == "code" and code:
        message = f"The code of {code[0]} is not the code that made {file.path}."
        message += _edits_since(record, code)
        if (release := record.versions.get("osr-bench")) != osr_bench.__version__:
            message += f" That record is from osr-bench {release}, which may hash code otherwise."
        raise UsageError(f"{message} {_RUN_AGAIN}")


def _edits_since(record: Record, code: Sequence[Path]) -> str:
    """Name the modules that are newer than a record, whose one hash cannot tell which changed."""
    made = datetime.fromisoformat(record.created).timestamp()
    modules = {path for file in code for path in places.modules_of(file).values()}
    if edited := sorted(str(path) for path in modules if path.stat().st_mtime > made):
        return f" These files were written after that run: {', '.join(edited)}."
    if len(modules) > len(code):
        return f" The run's code is in {', '.join(sorted(map(str, modules)))}."
    return ""
