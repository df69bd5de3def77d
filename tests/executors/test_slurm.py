"""The Slurm executor is tested on a fake cluster, and on OSR_BENCH_TEST_PARTITION if it is set."""

import os
import pickle
import subprocess
from pathlib import Path

import pytest

from osr_bench.executors.status import slurm_queue, status_folders

PARTITION = os.environ.get("OSR_BENCH_TEST_PARTITION")


def real_slurm(test):
    needed = pytest.mark.skipif(not PARTITION, reason="OSR_BENCH_TEST_PARTITION is not set")
    return pytest.mark.slow(pytest.mark.slurm(needed(test)))


def slurm_command(text="", partition=PARTITION):
    Path("m.toml").write_text(
        'datasets = "moons"\npreset = "smoke"\nexecutor = "slurm"\nresults = "my results; $HOME"\n'
        f'[slurm]\npartition = "{partition}"\ncpus = 1\n{text}'
    )
    return "run", "--config", "m.toml"


RESULTS = Path("my results; $HOME")


def test_missing_slurm_is_an_error_and_never_a_local_run(cached_networks, cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert (
        "sbatch is not on the PATH"
        in cli(*slurm_command(partition="a"), "--method", "softmax", code=2).stderr
    )
    assert not cached_networks()


def test_a_setting_cannot_add_a_line_to_the_job_script(cli):
    assert (
        "slurm.partition"
        in cli(*slurm_command(partition=r"a\ntouch x"), "--method", "softmax", code=2).stderr
    )


@pytest.fixture
def fake_slurm(monkeypatch):
    """Fake a cluster whose one job is in a hidden partition, which squeue lists only with --all."""
    Path("bin").mkdir()
    for name, script in {
        "sbatch": "echo Submitted batch job 7",
        "srun": "",
        "squeue": 'case " $* " in *" --all "*) echo "7 PENDING";; esac',
    }.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")


def sbatch_options(cli, text):
    cli(*slurm_command(text, "a"), "--method", "softmax", "--detach")
    (script,) = RESULTS.glob(".status/*/slurm/*submission.sh")
    return {line[8:] for line in script.read_text().splitlines() if line.startswith("#SBATCH")}


def test_a_job_has_no_wckey_and_is_found_in_a_hidden_partition(cli, fake_slurm):
    assert not any(line.startswith(("--wckey", "--gres")) for line in sbatch_options(cli, ""))
    assert "1 queued" in cli("status", "--results", RESULTS).stdout


def test_a_typed_gpu_and_further_options_reach_sbatch(cli, fake_slurm):
    lines = sbatch_options(
        cli,
        'gres = "gpu:a100:1"\n[slurm.options]\nMail_Type = "END"\nexclusive = true\n'
        'requeue = false\n"--wckey" = "lab"\ncomment = "a b; $HOME"\njob-name = "mine"',
    )
    wanted = {"--gres=gpu:a100:1", "--mail-type=END", "--exclusive", "--wckey=lab"}
    assert {*wanted, "--comment='a b; $HOME'", "--job-name=mine"} <= lines
    assert not lines & {"--job-name=osr-bench", "--requeue=False"}
    (pickled,) = RESULTS.glob(".status/*/slurm/*submitted.pkl")
    assert pickle.loads(pickled.read_bytes()).function.workspace.device == "cuda"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('gpus = "a100:1"', 'gres = "gpu:a100:1"'),
        ('options.comment = "a\\ntouch x"', "one line"),
        ('options."a\\nb" = 1', "long name"),
        ('options.output = "x"', "sets output itself"),
        ('options.mem = "4G"', "slurm.memory"),
    ],
)
def test_a_wrong_option_says_what_to_write(cli, text, words):
    assert words in cli(*slurm_command(text, "a"), "--method", "softmax", code=2).stderr


@real_slurm
def test_a_matrix_gives_the_local_numbers_and_a_failure_stays_alone(
    cached_networks, cells, method_file, run, run_process, monkeypatch
):
    good = method_file(
        "def fit(self, *_): Path('job').write_text(os.environ.get('SLURM_JOB_ID', ''))"
    )
    dies = method_file("def fit(self, *_): os._exit(1)", "Dies", "dies.py")
    done = run_process(
        *slurm_command('options.comment = "a b"'), "--method", f"{good},{dies},softmax", code=1
    )
    assert Path("job").read_text().isdigit()
    assert "ended without a result" in done.stdout
    scripts = [path.read_text() for path in RESULTS.glob(".status/*/slurm/*.sh")]
    assert any("--dependency=afterany" in text and "--array=0-2" in text for text in scripts)
    assert len(cached_networks()) == 1
    monkeypatch.setenv("OSR_BENCH_CACHE", "local-cache")
    run([good, "softmax"])
    assert cells() == [cell for cell in cells(RESULTS) if cell["n"]]


@real_slurm
def test_a_detached_job_that_is_pre_empted_goes_on_from_its_checkpoint(
    logged_steps, records, run, run_process, slow_method_code, wait_for, monkeypatch
):
    Path("slow.py").write_text(slow_method_code)
    Path("slow").touch()
    done = run_process(
        *slurm_command(), "--method", "slow.py", "--set", "Slow.recipe.epochs=60", "--detach"
    )
    assert "osr-bench status" in done.stdout
    wait_for(lambda: len(logged_steps()) > 60)
    assert "running" in run_process("status", "--results", RESULTS).stdout
    (job,) = status_folders(RESULTS)[0].roster.slurm_jobs.values()
    # Slurm sends this signal ahead of a time limit or a pre-emption.
    subprocess.run(["scancel", "--signal=USR2", job], check=True)
    wait_for(lambda: slurm_queue().get(job) == "PENDING")
    Path("slow").unlink()
    assert not records(RESULTS)
    # Slurm delays a requeued job, so the test starts the job at once.
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)
    wait_for(lambda: records(RESULTS), 240)
    assert len(logged_steps()) - len(set(logged_steps())) <= len(set(logged_steps())) / 60
    monkeypatch.setenv("OSR_BENCH_CACHE", "local-cache")
    run("slow.py", set={"Slow.recipe.epochs": 60})
    assert records()[0].predictions == records(RESULTS)[0].predictions


@real_slurm
def test_a_wrong_partition_is_a_clear_error(cli):
    assert (
        "Slurm refused"
        in cli(*slurm_command(partition="nowhere"), "--method", "softmax", code=2).stderr
    )


@real_slurm
def test_a_users_frozen_network_passes_its_images_once_for_all_jobs(
    batch_sizes_seen,
    class_folders,
    network_reference,
    records,
    run_process,
    save_checkpoint,
    trained_network,
):
    data = "--dataset", class_folders("pets"), "--unknown", "fox"
    chosen = (
        "--backbone",
        network_reference("Small"),
        "--checkpoint",
        save_checkpoint(trained_network()),
        "--frozen",
    )
    command = *slurm_command(), "--method", "react", "--seeds", "0-1", *data, *chosen
    run_process(*command, "--dry-run")
    # This call discards the batches of the backbone's trial, which the cache remembers.
    batch_sizes_seen()
    run_process(*command)
    assert [record.cells["fox"].metrics["accuracy"] for record in records(RESULTS)] == [1, 1]
    # Each part of the data passes through the network in one batch.
    assert sum(size > 2 for size in batch_sizes_seen()) == 4
