"""Commands that only read results do not import torch or other heavy libraries."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


REFERENCE_FLAGS = ("--results", ROOT / "results/reference")


@pytest.mark.parametrize(
    ("words", "absent"),
    [
        (("--help",), {"numpy", "pydantic", "rich"}),
        (("table", *REFERENCE_FLAGS), {"numpy", "pandas"}),
        (("leaderboard", *REFERENCE_FLAGS, "--out", "site"), set()),
        (
            ("run", "--method", "softmax", "--dataset", "moons", "--preset", "smoke"),
            {"pandas", "sklearn"},
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
@pytest.mark.slow
def test_heavy_libraries_stay_unloaded(run, run_process, words, absent):
    run()
    lines = run_process(
        *words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in loaded
    assert not loaded & {"torch", *absent}


@pytest.mark.slow
def test_a_users_images_are_read_without_pandas(run_process, class_folders):
    class_folders("pets", ("cat", "dog", "owl"))
    words = "run", "--method", "softmax", "--dataset", "./pets", "--unknown", "owl", "--dry-run"
    done = run_process(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Read pets" in done.stderr
    assert "pandas" not in loaded


@pytest.mark.slow
def test_the_first_command_loads_neither_scikit_learn_nor_torchs_compiler(run_process):
    words = "run", "--method", "softmax", "--dataset", "digits", "--executor", "inline"
    done = run_process(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch" in loaded
    assert not loaded & {"sklearn", "torch._dynamo"}
