"""Make a record from scores that were computed elsewhere. No network and no method runs."""

import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

import osr_bench
from osr_bench.core import progress
from osr_bench.core.files import digest_of
from osr_bench.data.spec import DataRequest, DataSpec
from osr_bench.data.user.collection import natural_sorted, quoted
from osr_bench.data.user.readers.scores import Scored
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.method import Prediction
from osr_bench.recipe import SCORES, Recipe
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.results.predictions import Predictions, fingerprint
from osr_bench.results.record import Cell, Record, now
from osr_bench.results.spec import Request, Spec
from osr_bench.samples import OUTPUTS

MAX_CLASSES = 2000  # Measuring makes confusion matrices, which grow with the square of this.
UNNAMED = "own"  # the title of data that the user has not named
VERSION = 2  # the version of the way in which scores become a record


def new_record(
    scored: Scored, method: str, dataset: str | None, seed: int, *, higher_is_known: bool
) -> tuple[Record, Predictions]:
    """Measure the scores, and return their record and their predictions.

    Records are pooled only if the user made them by one rule on named data. Nothing shows that
    unnamed data is the same twice, so each of its seeds has its own row in a table.
    """
    if higher_is_known:
        scored = replace(scored, score=-scored.score)
    classes, predictions = _predictions(scored)
    data = _data_spec(dataset, classes, predictions.y)
    # Runs with different parameters are never pooled, so a seed among them gives a row of its own.
    row_params = {"seed": seed} if seed and not dataset else {}
    spec = Spec(
        method=method,
        version=VERSION,
        params=_rule_params(scored.reject is not None, higher_is_known) | row_params,
        dataset=data,
        preset="fast",
        own_network=False,
        recipe=Recipe(network=SCORES, epochs=0),
        training_version=0,
        seed=seed,
    )
    threshold, rule = predictions.calibrated()
    cells = {
        name: Cell(
            digest=digest_of([name, len(prediction.score)]),
            preprocessing="",
            **predictions.measure(name, len(classes), threshold),
        )
        for name, prediction in predictions.unknown.items()
    }
    record = Record(
        key=spec.key(),
        spec=spec,
        request=Request(
            method=method,
            data=DataRequest(reference=data.name),
            preset="fast",
            seed=seed,
            params=row_params,
        ),
        created=now(),
        fingerprint=fingerprint(predictions.validation),
        threshold=threshold,
        threshold_rule=rule,
        validation_count=len(predictions.validation.score),
        own_rule=scored.reject is not None,
        columns=tuple(cells),
        cells=cells,
        missing={},
        predictions=predictions.digest(),
        seconds={},
        hardware={},
        trained_on={},
        versions={"osr-bench": osr_bench.__version__, "python": platform.python_version()},
        warnings=tuple(_doubts(scored, classes, cells)),
    )
    _report(record, predictions, scored.layout)
    return record, predictions


def _data_spec(name: str | None, classes: tuple[str, ...], y: Array) -> DataSpec:
    """Identify the data without its samples, which are not here.

    Named data is told apart by its name and its counts of labels. Unnamed data shares a table only
    if its labels stand in the same order.
    """
    labels = y.tolist()
    identity = sorted(Counter(labels).items()) if name else [UNNAMED, labels]
    return DataSpec(
        name=name or UNNAMED,
        classes=classes,
        kind=OUTPUTS.name,
        shape=(),
        train="",
        test=digest_of(identity),
        preprocessing="",
    )


def _rule_params(reject: bool, higher_is_known: bool) -> dict[str, int]:
    return {"reject": reject, "higher_is_known": higher_is_known}


def _report(record: Record, predictions: Predictions, layout: str) -> None:
    """Tell the user what was read, and show the record's warnings."""
    sets = ", ".join(f"{cell.count:,} in {name}" for name, cell in record.cells.items())
    progress.say(
        f"Read {len(record.spec.dataset.classes)} known classes, with {len(predictions.y):,} test "
        f"and {len(predictions.validation.score):,} validation samples. Unknown samples: {sets}."
    )
    progress.say(f"  {layout}")
    if "seed" in record.request.params:
        progress.say("The data has no name, so its seeds are not pooled. Name it with --dataset.")
    for warning in record.warnings:
        progress.warn(warning)


def _doubts(scored: Scored, classes: Sequence[str], cells: Mapping[str, Cell]) -> Iterator[str]:
    if backwards := [name for name, cell in cells.items() if cell.metrics["auroc"] < 0.5]:
        yield (
            f"The AUROC on {', '.join(backwards)} is below 0.5. A higher score must mean more "
            "unknown: for a confidence, add --higher-is-known."
        )
    if never := natural_sorted(set(classes) - set(scored.prediction.tolist())):
        yield (
            f"{len(never)} of the labels' classes are never predicted, such as {never[0]!r}. They "
            "count as known classes: check their spelling, and label unknown samples unknown or -1."
        )


def store(record: Record, predictions: Predictions, root: Path, *, force: bool) -> None:
    """Write the record in place of any record with the same method, data set and seed.

    An earlier record of other scores is replaced only if `force` is true.
    """
    folder, spec = ResultsFolder(root), record.spec
    keys = []  # An earlier record may have been made by any of the four rules.
    for reject, higher_is_known in product((False, True), repeat=2):
        params = spec.params | _rule_params(reject, higher_is_known)
        keys.append(spec.model_copy(update={"params": params}).key())
    earlier = [file for run in folder.load_keys(keys).runs.values() for file in run.files]
    if not force and any(file.content.predictions != record.predictions for file in earlier):
        raise UsageError(
            f"{earlier[0].path} holds other scores under these names. Give another --method, "
            "--dataset or --seed, or replace it with --force."
        )
    digests = {name: cell.digest for name, cell in record.cells.items()}
    path = folder.folder_of(spec) / record_name(spec, digests)
    predictions.save(path)
    folder.write(record, path, replacing=earlier)


def _predictions(scored: Scored) -> tuple[tuple[str, ...], Predictions]:
    """Return the known classes, and the scores divided into validation, test and unknown sets."""
    is_known = scored.label != ""
    tested = is_known & ~scored.validation
    if is_known.all() or not tested.any():
        raise UsageError(
            "The test samples must include known ones, and others with the label unknown or -1."
        )
    classes = tuple(natural_sorted(set(scored.label[is_known].tolist())))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UsageError(f"The labels name {len(classes):,} classes, not 2 to {MAX_CLASSES:,}.")
    index_of = {name: index for index, name in enumerate(classes)}
    if unmatched := natural_sorted(set(scored.prediction.tolist()) - set(classes)):
        raise UsageError(
            f"The prediction {quoted(unmatched[0])} is the label of no known sample. Spell both "
            f"alike: {abbreviated_list(classes)}."
        )

    def indices(names: Array) -> Array:
        return np.fromiter(map(index_of.__getitem__, names.tolist()), "<i8", len(names))

    def part(rows: Array) -> Prediction:
        reject = None if scored.reject is None else scored.reject[rows]
        return Prediction(indices(scored.prediction[rows]), scored.score[rows], reject)

    names = natural_sorted(set(scored.unknown_set[~is_known].tolist()))
    unknown = {name: part(~is_known & (scored.unknown_set == name)) for name in names}
    y = indices(scored.label[tested])
    return classes, Predictions(y, part(scored.validation), part(tested), unknown)
