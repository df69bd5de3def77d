"""Failing methods, damaged files, full disks and concurrent commands spoil no result."""

import json
import os
import resource
from pathlib import Path

import pytest

import osr_bench

FAULTS = {
    "Raises": ("raise KeyError('no luck')", "KeyError: 'no luck'"),
    "Swells": ("np.ones(10**15)", "MemoryError"),
    "Dies": ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL"),
    "Exits": ("raise SystemExit(3)", "exited with status 3"),
    "Forks": ("os.fork() or time.sleep(600); os.kill(os.getpid(), 9)", "killed by SIGKILL"),
}


@pytest.mark.slow
def test_a_failing_cell_fails_alone_keeps_its_traceback_and_is_retried(
    cells, method_file, records, run_process, smoke_flags
):
    methods = [
        method_file(
            f"def fit(self, *_):\n    if Path('broken').exists(): {fault}", name, f"{name}.py"
        )
        for name, (fault, _) in FAULTS.items()
    ]
    command = (
        "run",
        "--method",
        ",".join([*methods, "softmax"]),
        "--dataset",
        "moons",
        *smoke_flags,
    )
    Path("broken").touch()
    done = run_process(*command, code=1, timeout=300)
    shown = {cell["method"]: cell for cell in cells()}
    for name, (_, words) in FAULTS.items():
        assert words in shown[name]["reason"]
        assert f"{name} failed on seed 0" in done.stdout
    assert shown["softmax"]["n"] == 1
    assert (
        "Raises.py"
        in json.loads(next(Path().rglob("Raises*.failed.json")).read_text())["traceback"]
    )
    assert "5 failed, 1 done" in run_process("status").stdout
    Path("broken").unlink()
    run_process(*command)
    assert len(records()) == 6
    assert not list(Path().rglob("*.failed.json"))


def test_a_method_that_exits_in_this_process_fails_alone(cells, inline_flags, method_file, cli):
    exits = method_file("def fit(self, *_): raise SystemExit(0)")
    cli("run", "--method", f"{exits},softmax", "--dataset", "moons", *inline_flags, code=1)
    mine, softmax = cells()
    assert "called sys.exit" in mine["reason"]
    assert softmax["n"] == 1
    assert "SystemExit" in cli("methods", "check", exits, code=1).stdout


def test_a_data_set_that_exits_is_an_error(late_dataset_code, run, cli):
    Path("late.py").write_text(late_dataset_code.replace("return Known", "raise SystemExit  # "))
    with pytest.raises(osr_bench.OsrBenchError, match=r"called sys\.exit"):
        run(dataset="late.py")
    assert "called sys.exit" in cli("audit", "--dataset", "late.py", code=1).stderr


def test_divergence_fails_only_its_own_point(cells, run):
    with pytest.raises(osr_bench.RunFailed):
        run(set={"backbone.lr": [0.01, 1e30]})
    good, bad = cells()
    assert (good["n"], bad["mean"]) == (1, None)
    assert "diverged" in bad["reason"]


@pytest.mark.slow
def test_two_commands_at_once_corrupt_nothing(
    cells, class_folders, run, smoke_flags, start_process, monkeypatch
):
    command = (
        "run",
        "--dataset",
        class_folders("pets"),
        "--unknown",
        "fox",
        "--seeds",
        "0-2",
        *smoke_flags,
    )
    for process in [
        start_process(*command, "--method", order)
        for order in ("softmax,openmax", "openmax,softmax")
    ]:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert not any(osr_bench.verify().values())
    monkeypatch.setenv("OSR_BENCH_CACHE", "alone-cache")
    run("softmax,openmax", "pets", unknown="fox", seeds="0-2", results="alone")
    assert cells() == cells("alone")


@pytest.mark.slow
def test_a_full_disk_gives_a_message_and_no_wrong_number(
    cells, records, run, run_process, smoke_flags, monkeypatch
):
    command = ("run", "--method", "softmax", "--dataset", "moons", *smoke_flags)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = run_process(
        *command,
        code=1,
        preexec_fn=limit_file_size,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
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
def test_a_read_only_folder_is_named_before_any_training(run_process, folder, monkeypatch):
    if folder == "cache":
        monkeypatch.setenv("OSR_BENCH_CACHE", "/sys/osr-bench")
    results = "/sys/osr-bench" if folder == "results" else "out"
    done = run_process(
        "run", "--method", "softmax", "--dataset", "moons", "--results", results, code=1
    )
    assert done.stderr.splitlines()[-1].startswith("error: Cannot write /sys/osr-bench")


def test_a_damaged_record_hides_no_other_and_is_made_again(run, cli):
    first = run(seeds="0-2")
    os.truncate(first.path[0], 300)
    done = cli("table", "--format", "json")
    assert Path(first.path[0]).name in done.stderr
    assert json.loads(done.stdout)[0]["n"] == 2
    assert run(seeds="0-2").equals(first)
