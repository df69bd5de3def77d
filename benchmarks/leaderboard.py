"""The leaderboard of 1,000 records, each with as many predictions as a CIFAR-10 run has."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import osr_bench
from benchmarks.measure import OSR_BENCH, Figure, command
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.results.record import predictions_path
from osr_bench.training.hardware import Hardware

METHODS, SEEDS, SETS, SAMPLES, VALIDATION = 200, 5, 4, 10_000, 2_500


def leaderboard(where: Hardware, scratch: Path) -> Iterator[Figure]:
    results, site = scratch / "ranked", scratch / "site"
    originals = _originals(scratch / "originals")
    for method in range(METHODS):
        _copy(originals, f"method-{method}", results)
    words = *OSR_BENCH, "leaderboard", "--results", results, "--out", site
    seconds, peak = command(*words)
    detail = f"{METHODS} methods with {SEEDS} seeds; {peak:.1f} GB of memory"
    yield Figure("`leaderboard` of 1,000 new records", "", [seconds], " s", None, 120, detail)
    yield Figure("The same, unchanged", "", [command(*words)[0] for _ in range(3)], " s", None, 5)
    _copy(originals, "one-more", results)
    yield Figure("The same, with five more records", "", [command(*words)[0]], " s")


def _originals(folder: Path) -> ResultsFolder:
    known = VALIDATION + SAMPLES
    sets = np.repeat(["", *(f"set-{at}" for at in range(SETS))], [known, *[SAMPLES] * SETS])
    split = np.where(np.arange(len(sets)) < VALIDATION, "validation", "test")
    labels = np.where(sets == "", np.arange(len(sets)) % 10, -1)
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        right = (labels >= 0) & (random.random(len(sets)) < 0.92)
        predictions = np.where(right, labels, random.integers(10, size=len(sets)))
        scores = random.normal(size=len(sets)) + 2 * (labels < 0)
        osr_bench.evaluate(
            labels,
            predictions,
            scores,
            split=split,
            unknown_set=sets,
            dataset="own",
            seed=seed,
            results=folder,
        )
    return ResultsFolder(folder)


def _copy(originals: ResultsFolder, method: str, root: Path) -> None:
    """Under another name, only to be timed."""
    results = ResultsFolder(root)
    for file in (run.files[0] for run in originals.load().runs.values()):
        record, name = file.content, {"method": method}
        spec, request = record.spec.model_copy(update=name), record.request.model_copy(update=name)
        copy = record.model_copy(update={"spec": spec, "request": request, "key": spec.key()})
        results.write(copy, path := results.folder_of(spec) / record_name(spec, {}))
        shutil.copy(*(predictions_path(one, record.predictions) for one in (file.path, path)))
