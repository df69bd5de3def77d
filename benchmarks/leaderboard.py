"""Time the leaderboard of 1,000 records, each with as many predictions as a CIFAR-10 run has."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import osr_bench
from benchmarks.measure import OSR_BENCH, Figure, command
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.results.record import predictions_path
from osr_bench.training.hardware import Hardware

METHODS = 200
SEEDS = 5
UNKNOWN_SETS = 4
SAMPLES_PER_SET = 10_000
VALIDATION = 2_500


def leaderboard(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    results, site = scratch / "ranked", scratch / "site"
    originals = _write_originals(scratch / "originals")
    for method in range(METHODS):
        _copy_records(originals, f"method-{method}", results)
    words = *OSR_BENCH, "leaderboard", "--results", results, "--out", site
    seconds, peak = command(*words)
    detail = f"{METHODS} methods with {SEEDS} seeds; {peak:.1f} GB of memory"
    work = "`leaderboard` of 1,000 new records"
    yield Figure(work, "", [seconds], " s", at_most=120, detail=detail)
    unchanged = [command(*words)[0] for _ in range(3)]
    yield Figure("The same, unchanged", "", unchanged, " s", at_most=5)
    _copy_records(originals, "one-more", results)
    yield Figure("The same, with five more records", "", [command(*words)[0]], " s")


def _write_originals(folder: Path) -> ResultsFolder:
    """Write one record of made-up predictions for each seed."""
    set_names = [f"set-{index}" for index in range(UNKNOWN_SETS)]
    known_count = VALIDATION + SAMPLES_PER_SET
    sets = np.concatenate([np.repeat("", known_count), np.repeat(set_names, SAMPLES_PER_SET)])
    split = np.where(np.arange(len(sets)) < VALIDATION, "validation", "test")
    labels = np.where(sets == "", np.arange(len(sets)) % 10, -1)
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        correct = (labels >= 0) & (random.random(len(sets)) < 0.92)
        predictions = np.where(correct, labels, random.integers(10, size=len(sets)))
        scores = random.normal(size=len(sets)) + np.where(labels < 0, 2, 0)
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


def _copy_records(originals: ResultsFolder, method: str, root: Path) -> None:
    """Copy the records under another method's name. The copies serve only to be timed."""
    results = ResultsFolder(root)
    for run in originals.load().runs.values():
        original = run.files[0]
        record = original.content
        spec = record.spec.model_copy(update={"method": method})
        request = record.request.model_copy(update={"method": method})
        copy = record.model_copy(update={"spec": spec, "request": request, "key": spec.key()})
        path = results.folder_of(spec) / record_name(spec, {})
        results.write(copy, path)
        shutil.copy(
            predictions_path(original.path, record.predictions),
            predictions_path(path, record.predictions),
        )
