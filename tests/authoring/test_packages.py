"""Plugin packages work when they are built and installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from osr_bench_methods.softmax import Softmax


def write_package(name, group, entry, code):
    Path(name).mkdir()
    Path(name, f"{name}.py").write_text(code)
    Path(name, "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        f'[project]\nname = "{name}"\nversion = "1"\n'
        f'[project.entry-points."osr_bench.{group}"]\n{entry}\n'
        f'[tool.hatch.build]\ninclude = ["{name}.py"]\n'
    )
    return f"./{name}"


def install(*folders):
    """Install the packages, and return an environment in which Python finds them."""
    options = [
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--quiet",
        "--target",
        "installed",
    ]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *folders], check=True)
    return os.environ | {"PYTHONPATH": str(Path("installed").absolute())}


@pytest.mark.slow
def test_new_packages_pass_their_tests_and_reach_the_table(
    late_dataset_code, run_process, smoke_flags, cli
):
    cli("methods", "new", "near-mean")
    cli("methods", "new", "smooth", "--network")
    env = install(
        "./near-mean",
        "./smooth",
        write_package("blobs", "datasets", 'blobs = "blobs:Late"', late_dataset_code),
    )
    package_tests = [
        sys.executable,
        "-m",
        "pytest",
        "--import-mode=importlib",
        "near-mean",
        "smooth",
    ]
    subprocess.run(package_tests, env=env, check=True)
    done = run_process(
        "run",
        "--method",
        "near-mean,smooth",
        "--dataset",
        "blobs,digits",
        *smoke_flags,
        "--format",
        "json",
        env=env,
    )
    measured = {(cell["dataset"], cell["method"]) for cell in json.loads(done.stdout) if cell["n"]}
    assert measured == {
        (data, method) for data in ("blobs", "digits") for method in ("near-mean", "smooth")
    }


@pytest.mark.slow
def test_a_broken_plugin_and_a_clash_are_reported_and_the_rest_work(run_process):
    env = install(
        write_package("needy", "methods", 'needy = "needy:Needy"', "import faiss_that_is_absent"),
        write_package("twin", "methods", 'openmax = "twin:Twin"', ""),
    )
    lines = {
        line.split()[0]: line
        for line in run_process("methods", "list", env=env).stdout.splitlines()
    }
    assert "unavailable" in lines["needy"]
    assert "faiss_that_is_absent" in lines["needy"]
    assert "claimed by osr-bench" in lines["openmax"]
    assert (
        "twin"
        in run_process("run", "--method", "openmax", "--dataset", "moons", env=env, code=2).stderr
    )
    assert (
        "to do"
        in run_process(
            "run", "--method", "softmax", "--dataset", "moons", "--dry-run", env=env
        ).stdout
    )


@pytest.mark.parametrize("name", ["aosr", "../up", "My Method"])
def test_new_refuses_a_name_that_is_taken_or_unusable(cli, name):
    cli("methods", "new", name, code=2)
    assert not list(Path().iterdir())


def test_mistakes_in_a_method_file(method_file, cli):
    method_file()
    Path("bad.py").write_text("def")
    for reference, words in (
        ("mine.py:Mien", "Did you mean 'Mine'"),
        ("no.py:A", "no file"),
        ("bad.py", "SyntaxError"),
    ):
        assert words in cli("methods", "show", reference, code=2).stderr


def test_python_takes_a_class(run):
    class Local(Softmax):
        pass

    assert set(run(Softmax).method) == {"softmax"}
    assert run(Local).auroc.tolist() == run(Softmax).auroc.tolist()


def test_a_rule_that_rejects_everything_warns(run, capsys):
    run(set={"softmax.threshold": 1.0})
    assert "rejects 100% of the known samples" in capsys.readouterr().err
