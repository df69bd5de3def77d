"""Remembering which records are sound never changes what is read."""

import os
import shutil
from pathlib import Path

import pytest

import osr_bench
from osr_bench.core import settings
from osr_bench.results import passed_checks, record
from osr_bench.results.folder import ResultsFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDER = Path("results/local")


@pytest.fixture(autouse=True)
def remembers_any_number(monkeypatch):
    monkeypatch.setattr(passed_checks, "FEWEST_FILES", 1)


@pytest.fixture
def record_path():
    osr_bench.evaluate([0, 1, -1], [0, 1, 0], [0.1, 0.2, 0.9])
    (path,) = FOLDER.rglob("*.json")
    return path


def load():
    results = ResultsFolder(FOLDER).load()
    failures = [file.content for file in results.failures.values()]
    return results.records, failures, results.refused


def test_a_second_reading_checks_nothing_and_gives_the_same_records(record_path, monkeypatch):
    for release in ("release-0.1.0", "release-0.2.0"):
        shutil.copytree(FIXTURES / release / "results", FOLDER / release)
    first = load()
    assert len(first[0]) > 2
    monkeypatch.delattr(record, "_edits")
    assert load() == first


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed_every_time(record_path):
    assert load()[0]
    before = record_path.stat()
    record_path.write_text(record_path.read_text().replace('"auroc": 1.0', '"auroc": 0.9'))
    os.utime(record_path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load() == load() == ([], [], [record_path])


def test_a_damaged_or_unwritable_cache_changes_nothing(record_path, monkeypatch):
    files = sorted(FOLDER.rglob("*"))
    first = load()
    (list_path,) = (settings.cache_dir() / "passed-checks").iterdir()
    list_path.write_bytes(b"\xff\x00")
    assert load() == first
    monkeypatch.setenv("OSR_BENCH_CACHE", str(list_path))  # No folder can be made in a file.
    assert load() == first
    assert sorted(FOLDER.rglob("*")) == files


def test_a_record_that_an_editor_saved_with_a_byte_order_mark_is_read(record_path):
    first = load()
    record_path.write_text(record_path.read_text(), encoding="utf-8-sig")
    assert load() == load() == first
