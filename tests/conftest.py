import gc
import os
import signal
import sys
from subprocess import CompletedProcess

# Each process gets one thread: tests run side by side, and equal thread counts give equal numbers.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

import osr_bench
from osr_bench.cli import main

pytest_plugins = [
    f"tests.shared.{name}"
    for name in (
        "running",
        "made_up_data",
        "made_up_results",
        "made_up_tables",
        "user_methods",
        "user_networks",
        "gpus",
    )
]

# With torch and transformers loaded, a full collection of garbage takes about a second.
gc.set_threshold(50_000, 20, 100)

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Give each test its own working, data and cache folders, and turn downloads off."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OSR_BENCH_DATA", str(tmp_path / "store"))
    monkeypatch.setenv("OSR_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OSR_BENCH_OFFLINE", "1")
    monkeypatch.setenv("COLUMNS", "")  # readline sets COLUMNS, which would make tables wrap.
    monkeypatch.delenv("OSR_BENCH_MIRRORS", raising=False)


@pytest.fixture
def cli(capsys, monkeypatch):
    """`cli(*words, code=0)` runs a command, checks its exit code and returns its output.

    The command runs in this process, so torch is not imported again.
    """

    def call(*words, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["osr-bench", *map(str, words)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with pytest.raises(SystemExit) as stopped:
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        process = CompletedProcess(words, stopped.value.code, *capsys.readouterr())
        assert process.returncode == code, process.stderr
        return process

    return call


@pytest.fixture(scope="session")
def _digits_folder(paper_methods, tmp_path_factory):
    """Run the paper's methods on digits once, and return the folder of results and cache."""
    folder = tmp_path_factory.mktemp("digits")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OSR_BENCH_CACHE", str(folder / "cache"))
        osr_bench.run(
            paper_methods,
            "digits",
            seeds="0-1",
            preset="smoke",
            executor="inline",
            device="cpu",
            results=folder / "results",
        )
    return folder


@pytest.fixture
def digits(_digits_folder, monkeypatch):
    """Return the results folder of the paper's methods on two seeds. Tests must not edit it.

    The test also gets the cache of those runs.
    """
    monkeypatch.setenv("OSR_BENCH_CACHE", str(_digits_folder / "cache"))
    return _digits_folder / "results"
