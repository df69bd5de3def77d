"""A command that is killed at random moments loses no finished work."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")

# The method in slow.py pauses while the file `slow` exists, so that kills land in the training.
METHODS, SEEDS, EPOCHS = "slow.py,softmax,openmax", "0-6", 10


@pytest.fixture(scope="module")
def slow_command(smoke_flags):
    return (
        "run",
        "--method",
        METHODS,
        "--dataset",
        "moons",
        "--seeds",
        SEEDS,
        "--set",
        f"Slow.recipe.epochs={EPOCHS}",
        "--threads",
        1,
        *smoke_flags,
    )


def running_workers():
    """Return the ids of the worker processes that run in this test's folder."""
    process_ids = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            is_worker = b"osr_bench.executors.worker" in (folder / "cmdline").read_bytes()
            if is_worker and (folder / "cwd").readlink() == Path.cwd():
                process_ids.append(folder.name)
        except OSError:
            continue
    return process_ids


@pytest.mark.slow
def test_twelve_kills_lose_nothing(
    cells,
    logged_steps,
    records,
    run,
    run_process,
    slow_command,
    slow_method_code,
    start_process,
    wait_for,
    cli,
    monkeypatch,
):
    Path("slow.py").write_text(slow_method_code)
    Path("slow").touch()
    chance, finished = random.Random(0), {}
    for attempt, number in enumerate([signal.SIGKILL, signal.SIGTERM, signal.SIGINT] * 4):
        before = len(logged_steps())
        jobs = 2 if attempt % 5 == 1 else 1
        kill_at_start = attempt % 4 == 0
        command = start_process(*slow_command, "--jobs", jobs, start_new_session=True)
        if not kill_at_start:
            wait_for(lambda before=before: len(logged_steps()) > before)
        if attempt == 1:
            assert "running" in cli("status").stdout
        time.sleep(chance.uniform(0, 0.7) + (1.0 if kill_at_start else 0.0))
        (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)
        errors = command.communicate(timeout=60)[1]
        assert command.returncode in (-number, 128 + number), errors
        assert "Traceback" not in errors or kill_at_start
        wait_for(lambda: not running_workers(), 10)
        written = {
            path: path.stat().st_mtime_ns for path in Path("results/local").glob("moons/*.json")
        }
        assert finished.items() <= written.items()
        finished = written
    assert 0 < len(finished) < 21
    assert "interrupted" in cli("status").stdout

    Path("slow").unlink()
    run_process(*slow_command, "--jobs", 2)
    taken = logged_steps()
    assert "Nothing to do" in run_process(*slow_command).stderr
    # A worker that is killed repeats one epoch at most.
    per_epoch = len(set(taken)) / 7 / EPOCHS
    assert len(taken) - len(set(taken)) <= (12 + 3) * per_epoch

    monkeypatch.setenv("OSR_BENCH_CACHE", "calm-cache")
    run(METHODS, seeds=SEEDS, set={"Slow.recipe.epochs": EPOCHS}, results="calm")
    assert [record.predictions for record in records()] == [
        record.predictions for record in records("calm")
    ]
    assert cells() == cells("calm")
