"""A record from scores that were made elsewhere. No network and no method runs."""

import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

import osr_bench
from osr_bench import progress
from osr_bench.backbones.design import SCORES
from osr_bench.data.own.collection import natural
from osr_bench.data.own.scores import Scored
from osr_bench.data.spec import DataRequest, DataSpec
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, some
from osr_bench.files import digest_of
from osr_bench.method import Prediction
from osr_bench.recipe import Recipe
from osr_bench.results import predictions as stored
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Cell, Record, now, predictions_path
from osr_bench.results.spec import Request, Spec

MAX_CLASSES = 2000  # measuring makes confusion matrices


def new_record(scored: Scored, method: str, dataset: str, seed: int) -> tuple[Record, Predictions]:
    """The samples are not here, so data is told apart by its name and its counts of labels."""
    classes, predictions = _predictions(scored)
    counts = sorted(Counter(predictions.y.tolist()).items())
    data = DataSpec(
        name=dataset, classes=classes, shape=(), train="", test=digest_of(counts), preprocessing=""
    )
    spec = Spec(
        method=method,
        version=1,
        params={},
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
            digest=digest_of([name, len(one.score)]),
            preprocessing="",
            **predictions.measure(name, len(classes), threshold),
        )
        for name, one in predictions.unknown.items()
    }
    record = Record(
        key=spec.key(),
        spec=spec,
        request=Request(
            method=method, data=DataRequest(reference=dataset), preset="fast", seed=seed
        ),
        created=now(),
        source_hash="",
        fingerprint=stored.fingerprint(predictions.validation),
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
    sets = ", ".join(f"{cell.count:,} in {name}" for name, cell in cells.items())
    progress.say(
        f"Read {len(classes)} known classes, with {len(predictions.y):,} test and "
        f"{len(predictions.validation.score):,} validation samples. Unknown samples: {sets}."
    )
    for warning in record.warnings:
        progress.warn(warning)
    return record, predictions


def _doubts(scored: Scored, classes: Sequence[str], cells: Mapping[str, Cell]) -> Iterator[str]:
    if backwards := [name for name, cell in cells.items() if cell.metrics["auroc"] < 0.5]:
        yield (
            f"The AUROC on {', '.join(backwards)} is below 0.5. A higher score must mean more "
            "unknown: for a confidence, add --higher-is-known."
        )
    if never := natural(set(classes) - set(scored.prediction.tolist())):
        yield (
            f"{len(never)} of the labels' classes are never predicted, such as {never[0]!r}. They "
            "count as known classes: check their spelling, and label unknown samples unknown or -1."
        )


def store(record: Record, predictions: Predictions, root: Path, *, force: bool) -> None:
    folder = ResultsFolder(root)
    run = folder.load_keys([record.key]).runs.get(record.key)
    earlier = run.files if run else []
    if not force and any(file.content.predictions != record.predictions for file in earlier):
        raise UsageError(
            f"{earlier[0].path} holds other scores under these names. Give another --method or "
            "--seed, or replace it with --force."
        )
    digests = {name: cell.digest for name, cell in record.cells.items()}
    path = folder.folder_of(record.spec) / record_name(record.spec, digests)
    predictions.save(path)
    folder.write(record, path)
    for file in earlier:
        olds = {file.path, predictions_path(file.path, file.content.predictions)}
        for old in olds - {path, predictions_path(path, record.predictions)}:
            old.unlink(missing_ok=True)


def _predictions(scored: Scored) -> tuple[tuple[str, ...], Predictions]:
    is_known = scored.label != ""
    tested = is_known & ~scored.validation
    if is_known.all() or not tested.any():
        raise UsageError(
            "The test samples must include known ones, and others with the label unknown or -1."
        )
    classes = tuple(natural(set(scored.label[is_known].tolist())))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UsageError(f"The labels name {len(classes):,} classes, not 2 to {MAX_CLASSES:,}.")
    index = {name: at for at, name in enumerate(classes)}
    if strange := natural(set(scored.prediction.tolist()) - set(classes)):
        raise UsageError(
            f"The prediction {strange[0]!r} is the label of no known sample. Spell both alike: "
            f"{some(classes)}."
        )

    def indices(names: Array) -> Array:
        return np.array([index[name] for name in names.tolist()], "<i8")

    def part(rows: Array) -> Prediction:
        reject = None if scored.reject is None else scored.reject[rows]
        return Prediction(indices(scored.prediction[rows]), scored.score[rows], reject)

    names = natural(set(scored.unknown_set[~is_known].tolist()))
    unknown = {name: part(~is_known & (scored.unknown_set == name)) for name in names}
    y = indices(scored.label[tested])
    return classes, Predictions(y, part(scored.validation), part(tested), unknown)
