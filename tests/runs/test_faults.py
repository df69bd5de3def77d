"""Failing methods, damaged files, full disks and concurrent commands."""

import json
import os
import resource
import shutil
from pathlib import Path

import pytest

import osr_bench
from osr_bench import progress
from tests.helpers import (
    SMOKE,
    cells,
    class_folders,
    method_file,
    networks,
    process,
    records,
    run,
    start,
)

FAULTS = {
    "Raises": ("raise KeyError('no luck')", "KeyError: 'no luck'"),
    "Swells": ("np.ones(10**15)", "MemoryError"),
    "Dies": ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL"),
    "Exits": ("raise SystemExit(3)", "exited with status 3"),
}


def test_a_failing_cell_fails_alone_keeps_its_traceback_and_is_retried():
    methods = [
        method_file(
            f"def fit(self, *_):\n    if Path('broken').exists(): {fault}", name, f"{name}.py"
        )
        for name, (fault, _) in FAULTS.items()
    ]
    command = ("run", "--method", ",".join([*methods, "softmax"]), "--dataset", "moons", *SMOKE)
    Path("broken").touch()
    done = process(*command, code=1)
    shown = {cell["method"]: cell for cell in cells()}
    for name, (_, words) in FAULTS.items():
        assert words in shown[name]["reason"]
        assert f"{name} failed on seed 0" in done.stdout
    assert shown["softmax"]["n"] == 1
    assert (
        "Raises.py"
        in json.loads(next(Path().rglob("Raises*.failed.json")).read_text())["traceback"]
    )
    assert "4 failed, 1 done" in process("status").stdout
    Path("broken").unlink()
    process(*command)
    assert len(records()) == 5
    assert not list(Path().rglob("*.failed.json"))


def test_divergence_fails_only_its_own_point():
    with pytest.raises(osr_bench.RunFailed):
        run(set={"backbone.lr": [0.01, 1e30]})
    good, bad = cells()
    assert (good["n"], bad["mean"]) == (1, None)
    assert "diverged" in bad["reason"]


def test_two_commands_at_once_corrupt_nothing(monkeypatch):
    command = (
        "run",
        "--dataset",
        class_folders("pets"),
        "--unknown",
        "fox",
        "--seeds",
        "0-2",
        *SMOKE,
    )
    for one in [
        start(*command, "--method", order) for order in ("softmax,openmax", "openmax,softmax")
    ]:
        errors = one.communicate()[1]
        assert one.returncode == 0, errors
    assert not any(osr_bench.verify().values())
    monkeypatch.setenv("OSR_BENCH_CACHE", "alone-cache")
    run("softmax,openmax", "pets", unknown="fox", seeds="0-2", results="alone")
    assert cells() == cells("alone")


def test_a_full_disk_gives_a_message_and_no_wrong_number(monkeypatch):
    command = ("run", "--method", "softmax", "--dataset", "moons", *SMOKE)

    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = process(
        *command, code=1, preexec_fn=full, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert "Cannot write" in done.stderr
    assert "Traceback" not in done.stderr
    assert not records()
    assert not list(Path().rglob("*.partial"))
    run()
    monkeypatch.setenv("OSR_BENCH_CACHE", "roomy")
    run(results="clean")
    assert cells() == cells("clean")


@pytest.mark.skipif(
    not Path("/sys/kernel").is_dir(), reason="needs a folder that not even root can write"
)
@pytest.mark.parametrize("folder", ["cache", "results"])
def test_a_read_only_folder_is_named_before_any_training(folder, monkeypatch):
    if folder == "cache":
        monkeypatch.setenv("OSR_BENCH_CACHE", "/sys/osr-bench")
    results = "/sys/osr-bench" if folder == "results" else "out"
    done = process("run", "--method", "softmax", "--dataset", "moons", "--results", results, code=1)
    assert done.stderr.startswith("error: Cannot write /sys/osr-bench")


@pytest.mark.parametrize(
    "pattern",
    [
        "cache/networks/*/weights.*",
        "cache/networks/*/outputs*",
        "cache/networks/*/about.json",
        "cache/datasets/*/*.npy",
        "cache/models/*/*",
    ],
)
def test_a_truncated_cache_file_is_rebuilt(pattern):
    class_folders("pets")
    first = run("openmax", "pets", unknown="fox")
    paths = list(Path().glob(pattern))
    for path in paths:
        os.truncate(path, path.stat().st_size // 2)
    shutil.rmtree("results")
    assert paths
    assert run("openmax", "pets", unknown="fox").equals(first)


def test_a_truncated_checkpoint_restarts_the_training():
    first = run()
    (folder,) = (Path("cache/networks") / key for key in networks())
    (folder / "weights.safetensors").rename(folder / "checkpoint.safetensors")
    os.truncate(folder / "checkpoint.safetensors", 500)
    shutil.rmtree("results")
    with progress.console.capture() as said:
        assert run().equals(first)
    assert "checkpoint.safetensors is damaged" in said.get()


def test_a_damaged_record_hides_no_other_and_is_made_again(cli):
    first = run(seeds="0-2")
    os.truncate(first.path[0], 300)
    done = cli("table", "--format", "json")
    assert Path(first.path[0]).name in done.stderr
    assert json.loads(done.stdout)[0]["n"] == 2
    assert run(seeds="0-2").equals(first)
