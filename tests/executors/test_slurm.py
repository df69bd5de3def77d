"""The Slurm executor is tested on a fake cluster, and on OSR_BENCH_TEST_PARTITION if it is set."""

import os
import pickle
import subprocess
from pathlib import Path

import pytest

from osr_bench.executors import slurm
from osr_bench.executors.slurm_queue import slurm_queue
from osr_bench.executors.status import status_folders

PARTITION = os.environ.get("OSR_BENCH_TEST_PARTITION")


def real_slurm(test):
    needed = pytest.mark.skipif(not PARTITION, reason="OSR_BENCH_TEST_PARTITION is not set")
    return pytest.mark.slow(pytest.mark.slurm(needed(test)))


def slurm_command(text="", partition=PARTITION, cpus=1):
    Path("m.toml").write_text(
        'datasets = "moons"\npreset = "smoke"\nexecutor = "slurm"\nresults = "my results; $HOME"\n'
        f'[slurm]\npartition = "{partition}"\ncpus = {cpus}\n{text}'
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
    """Fake a cluster whose one job is in a hidden partition, which squeue lists only with --all.

    `fake_slurm(*rows)` replaces the queue. The nodes have up to 16 CPUs, and a limit of 36 hours.
    """
    Path("bin").mkdir()
    for name, script in {
        "sbatch": "echo Submitted batch job 7",
        "srun": "",
        "squeue": 'case " $* " in *" --all "*) cat queue;; esac',
        "sinfo": "echo '4|8000|1-12:00:00'; echo '16|64000|1-12:00:00'",
        "scancel": 'echo "$@" > cancelled; : > queue',
    }.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "SCHEDULING_DELAY", 0)

    def set_queue(*rows):
        Path("queue").write_text("".join(f"{row}\n" for row in rows))

    set_queue("7|PENDING|a|1|2:00:00|Priority")
    return set_queue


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


def detach(cli, code=0):
    return cli(*slurm_command(partition="a"), "--method", "softmax", "--detach", code=code)


# The reasons are spelt as in Slurm's job_state_reason.c.
@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("a|17|2:00:00|PartitionConfig", "slurm.cpus from 17 to at most 16"),
        ("a,b|1|2-00:00:00|PartitionTimeLimit", "slurm.time from 2880 to at most 2160 minutes"),
        ("a|1|30:00|PartitionConfig", "up to 16 CPUs and 64000 MB"),
        ("a|1|30:00|MaxMemPerLimit", "Lower slurm.memory"),
        ("a|1|30:00|QOSMaxWallDurationPerJobLimit", "lower slurm.time"),
        ("a|1|30:00|AssocMaxCpuPerJobLimit", "lower slurm.cpus"),
        ("a|1|30:00|QOSMaxMemoryPerNode", "lower slurm.memory"),
        ("a|1|30:00|QOSMinGRES", "raise slurm.gpus"),
        ("a|1|30:00|AccountNotAllowed", "slurm.account"),
    ],
)
def test_a_job_that_can_never_start_is_cancelled_with_advice(cli, fake_slurm, job, words):
    fake_slurm(f"7|PENDING|{job}")
    assert words in detach(cli, code=2).stderr
    assert Path("cancelled").read_text() == "7\n"


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("a|1|30:00|Priority", "Priority"),
        ("a|1|30:00|None", "no reason given yet"),
        ("a|1|30:00|ReqNodeNotAvail, Reserved for maintenance", "shorter slurm.time"),
        ("a|1|30:00|QOSMaxGRESPerUser", "lower slurm.gpus"),
        ("a|1|30:00|AssocGrpCPUMinutesLimit", "lower slurm.time"),
        ("a,b|1|30:00|PartitionTimeLimit", "PartitionTimeLimit"),
    ],
)
def test_a_job_that_may_yet_start_stays_and_shows_its_reason(cli, fake_slurm, job, words):
    fake_slurm(f"7|PENDING|{job}")
    assert words in detach(cli).stderr
    assert words in cli("status", "--results", RESULTS).stdout
    assert not Path("cancelled").exists()


def test_status_gives_a_run_the_advice_for_the_network_that_it_waits_for(cli, fake_slurm):
    detach(cli)
    (folder,) = status_folders(RESULTS)
    folder.note_slurm_jobs(folder.roster.slurm_jobs | {"network 6": "6"})
    fake_slurm("6|PENDING|a|99|30:00|PartitionConfig", "7|PENDING|a|99|30:00|Dependency")
    shown = cli("status", "--results", RESULTS).stdout
    assert "Dependency, behind PartitionConfig" in shown
    assert "can never start. For the partition a, lower slurm.cpus" in shown


@pytest.mark.slow
def test_a_log_names_a_wait_once_and_a_provisional_reason_cancels_nothing(
    cli, fake_slurm, monkeypatch
):
    reasons = ["PartitionConfig", "Priority", "Priority", "Resources"]
    fake_slurm(*(f"7|PENDING|a|1|30:00|{reason}" for reason in reasons))
    Path("bin/squeue").write_text(
        "#!/bin/sh\nhead -n 1 queue; tail -n +2 queue >rest; mv rest queue"
    )
    monkeypatch.setattr(slurm, "FIRST_POLL", 0)
    monkeypatch.setattr(slurm, "REPORT_INTERVAL", 0)
    log = cli(*slurm_command(partition="a"), "--method", "softmax", code=1).stderr
    waits = [line for line in log.splitlines() if "queued" in line]
    assert waits == ["1 queued. Slurm: Priority", "1 queued. Slurm: Resources"]
    assert not Path("cancelled").exists()


@real_slurm
@pytest.mark.parametrize("flags", [(), ("--detach",)])
def test_too_many_cpus_cancel_a_network_and_the_runs_that_wait_for_it(cli, flags):
    before = slurm_queue().keys()
    done = cli(*slurm_command(cpus=9999), "--method", "softmax,mls", *flags, code=2)
    assert "slurm.cpus" in done.stderr
    assert "Check" not in done.stderr  # The advice names the one setting that is at fault.
    assert slurm_queue().keys() <= before


@real_slurm
@pytest.mark.parametrize(
    ("text", "words"), [('memory = "999T"', "slurm.memory"), ('gres = "gpu:none:9"', "slurm.gres")]
)
def test_a_request_that_sbatch_refuses_names_its_setting(cli, text, words):
    assert words in cli(*slurm_command(text), "--method", "softmax", code=2).stderr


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
    wait_for(lambda: slurm_queue()[job].state == "PENDING")
    Path("slow").unlink()
    assert not records(RESULTS)
    # Slurm delays a requeued job by two minutes, until the node forgets its revoked credential.
    # The test shortens the delay, but leaves the second in which the credential was revoked.
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now+3"], check=True)
    wait_for(lambda: records(RESULTS) or "held" in str(slurm_queue().get(job)), 240)
    assert records(RESULTS), slurm_queue().get(job)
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
