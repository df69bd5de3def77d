"""Run osr-bench in this process or in another, and read what the runs leave behind."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

import osr_bench
from osr_bench.results.folder import ResultsFolder

COMMAND = (sys.executable, "-m", "osr_bench")


@pytest.fixture(scope="session")
def paper_methods():
    """Return the names of the methods that the AOSR paper compares."""
    return ("softmax", "openmax", "aosr", "crosr", "cgdl")


@pytest.fixture(scope="session")
def smoke_flags():
    """Return the command-line flags for the smoke preset on the CPU."""
    return ("--preset", "smoke", "--device", "cpu")


@pytest.fixture(scope="session")
def inline_flags(smoke_flags):
    """Return the command-line flags for the smoke preset on the CPU, in the calling process."""
    return (*smoke_flags, "--executor", "inline")


@pytest.fixture(scope="session")
def run():
    """`run(method, dataset)` calls `osr_bench.run`, by default inline with the smoke preset."""

    def run(method="softmax", dataset="moons", **settings):
        quick = {"preset": "smoke", "executor": "inline", "device": "cpu"}
        return osr_bench.run(method, dataset, **quick | settings)

    return run


@pytest.fixture(scope="session")
def run_process():
    """`run_process(*words, code=0)` runs a command in a new process and checks its exit code."""

    def run_process(*words, code=0, **options):
        process = subprocess.run(
            [*COMMAND, *map(str, words)], capture_output=True, text=True, **options
        )
        assert process.returncode == code, process.stderr
        return process

    return run_process


@pytest.fixture(scope="session")
def start_process():
    """`start_process(*words)` starts a command in a new process, and returns its `Popen`."""

    def start_process(*words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, words)], **pipes | options)

    return start_process


@pytest.fixture(scope="session")
def wait_for():
    """`wait_for(condition)` returns the first true result of `condition()`, or times out."""

    def wait_for(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.02)
        return result

    return wait_for


@pytest.fixture(scope="session")
def records():
    """`records(results)` returns the records in a results folder, sorted by key."""

    def records(results="results/local"):
        return sorted(ResultsFolder(Path(results)).load().records, key=lambda record: record.key)

    return records


@pytest.fixture(scope="session")
def cells():
    """`cells(results, **options)` returns the cells of `osr_bench.table`, as a list of dicts."""

    def cells(results="results/local", **options):
        return json.loads(osr_bench.table(results, format="json", **options))

    return cells


@pytest.fixture(scope="session")
def cached_networks():
    """`cached_networks()` maps the name of each cached network to the time it was written."""

    def cached_networks():
        return {
            path.parent.name: path.stat().st_mtime_ns
            for path in Path("cache").glob("networks/*/weights.json")
        }

    return cached_networks
