"""Run osr-bench in this process or in another, and read what the runs leave behind."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

import osr_bench
from osr_bench.results.folder import ResultsFolder


@pytest.fixture(scope="session")
def paper_methods():
    return ("softmax", "openmax", "aosr", "crosr", "cgdl")


COMMAND = (sys.executable, "-m", "osr_bench")


@pytest.fixture(scope="session")
def smoke_flags():
    return ("--preset", "smoke", "--device", "cpu")


@pytest.fixture(scope="session")
def inline_flags(smoke_flags):
    return (*smoke_flags, "--executor", "inline")


@pytest.fixture(scope="session")
def run():
    def run(method="softmax", dataset="moons", **settings):
        quick = {"preset": "smoke", "executor": "inline", "device": "cpu"}
        return osr_bench.run(method, dataset, **quick | settings)

    return run


@pytest.fixture(scope="session")
def run_process():
    def run_process(*words, code=0, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, words)], capture_output=True, text=True, **options
        )
        assert done.returncode == code, done.stderr
        return done

    return run_process


@pytest.fixture(scope="session")
def start_process():
    def start_process(*words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, words)], **pipes | options)

    return start_process


@pytest.fixture(scope="session")
def wait_for():
    def wait_for(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.02)
        return found

    return wait_for


@pytest.fixture(scope="session")
def records():
    def records(results="results/local"):
        return sorted(ResultsFolder(Path(results)).load().records, key=lambda record: record.key)

    return records


@pytest.fixture(scope="session")
def cells():
    def cells(results="results/local", **options):
        return json.loads(osr_bench.table(results, format="json", **options))

    return cells


@pytest.fixture(scope="session")
def cached_networks():
    def cached_networks():
        """When each cached network was written."""
        return {
            p.parent.name: p.stat().st_mtime_ns
            for p in Path("cache").glob("networks/*/weights.json")
        }

    return cached_networks
