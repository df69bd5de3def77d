"""Options and configuration files become a matrix of runs, and mistakes fail early."""

import time
from pathlib import Path

import pytest

from osr_bench.planning import matrix
from osr_bench.planning.paper import AOSR_BETA, paper_experiments


@pytest.fixture(scope="module")
def moons_command(inline_flags):
    return ("run", "--method", "softmax", "--dataset", "moons", *inline_flags)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--method", "aors"), "Did you mean 'aosr'"),
        (("--dataset", "cifar-10"), "Did you mean 'cifar10'"),
        (("--set", "softmax.treshold=0.1"), "Did you mean 'threshold'"),
        (("--set", "softmx.threshold=0.1"), "Did you mean 'softmax'"),
        (("--set", "backbone.epoch=1"), "Did you mean 'epochs'"),
        (("--set", "softmax.threshold=0.1,2"), "less than or equal to 1"),
        (("--set", "softmax.threshold=nan"), "finite"),
        (("--set", "threshold=1"), "softmax.threshold"),
        (("--unknown", "backgrond"), "Did you mean 'background'"),
        (("--seeds", "4-2"), "0-4"),
        (("--format", "latx"), "Did you mean 'latex'"),
        (("--detach",), "needs --executor slurm"),
    ],
)
def test_a_mistake_fails_before_any_training(cached_networks, moons_command, cli, words, message):
    assert message in cli(*moons_command, *words, code=2).stderr
    assert not cached_networks()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('metods = ["aosr"]', "Did you mean 'methods'"),
        ("[slurm]\npartion = 'a'", "'partition'"),
        ("seeds = [", "TOML"),
    ],
)
def test_a_mistake_in_a_config_file(cli, text, message):
    Path("m.toml").write_text(text)
    assert message in cli("run", "--config", "m.toml", code=2).stderr


def test_a_huge_matrix_is_refused_at_once(moons_command, cli):
    started, values = time.monotonic(), ",".join(map(str, range(1, 1000)))
    grid = ("--set", f"backbone.epochs={values}", "--set", f"backbone.shift={values}")
    assert "the limit is 100,000" in cli(*moons_command, *grid, code=2).stderr
    assert "at most 100,000" in cli(*moons_command, "--seeds", "0-999999999", code=2).stderr
    assert time.monotonic() - started < 2


def test_a_file_as_people_type_it_equals_the_options():
    text = '\ufeffMethod = "aosr, softmax"\r\nDATASETS = ["moons"]\r\n'
    text += 'seeds = "0-2"\r\npreset = "Smoke"\r\n'
    Path("m.toml").write_text(
        text + "[set.aosr]\r\nbeta = [0.1, 0.2]\r\n", encoding="utf-8", newline=""
    )
    options = {
        "set": matrix.assignments(["aosr.beta=0.1,0.2"]),
        "seeds": range(3),
        "preset": "smoke",
    }
    assert matrix.build("m.toml") == matrix.build(
        method=["aosr", "softmax"], dataset="moons", **options
    )
    assert matrix.build("m.toml", seeds=7).experiment.seeds == (7,)


def test_dry_run_shows_what_is_done_cached_and_to_do(cached_networks, moons_command, records, cli):
    cli(*moons_command)
    lines = cli(
        *moons_command, "--method", "openmax", "--seeds", "0,1", "--dry-run"
    ).stdout.splitlines()
    states = [" ".join(line.split()[5:]) for line in lines[2:6]]
    assert states == ["done", "to do cached", "to do to train", "to do shared"]
    assert len(records()) == len(cached_networks()) == 1


def test_reproduce_plans_the_papers_matrix():
    parts = paper_experiments(matrix.build().experiment)
    assert [(p.datasets, len(p.seeds), len(p.methods)) for p in parts] == [
        (("mnist",), 5, 5),
        (("cifar10",), 3, 5),
    ]


def test_reproduce_gives_aosr_each_data_sets_beta_and_says_so(capsys):
    mnist, cifar10 = paper_experiments(matrix.build(set={"aosr.trees": 10}).experiment)
    assert mnist.set == {"aosr.trees": 10, "aosr.beta": AOSR_BETA["mnist"]}
    assert cifar10.set["aosr.beta"] == AOSR_BETA["cifar10"]
    assert f"On cifar10, aosr runs with beta={AOSR_BETA['cifar10']}" in capsys.readouterr().err


@pytest.mark.parametrize("settings", [{"set": {"AOSR.Beta": 0.3}}, {"method": "softmax"}])
def test_reproduce_adds_no_beta_that_the_user_set_or_does_not_need(settings, capsys):
    requested = matrix.build(**settings).experiment
    assert [part.set for part in paper_experiments(requested)] == [requested.set] * 2
    assert "beta" not in capsys.readouterr().err


def test_missing_data_says_how_to_get_it(cli):
    assert "data import" in cli("reproduce", code=1).stderr
    assert "data fetch" in cli("reproduce", "--dry-run", code=1).stderr


def test_each_point_of_a_grid_equals_a_fresh_run(cached_networks, records, run, monkeypatch):
    run("openmax", set={"openmax.tail": [5, 50], "backbone.epochs": [2, 4]})
    assert len(cached_networks()) == 2
    for index, record in enumerate(records()):
        monkeypatch.setenv("OSR_BENCH_CACHE", f"cache-{index}")
        point = {
            "openmax.tail": record.spec.params["tail"],
            "backbone.epochs": record.spec.recipe.epochs,
        }
        run("openmax", set=point, results=f"fresh-{index}")
        assert records(f"fresh-{index}")[0].predictions == record.predictions
    assert len({record.predictions for record in records()}) == 4


def test_the_best_point_is_an_oracle_in_every_format_unless_classes_are_held_out(
    cells, inline_flags, records, cli
):
    grid = ("run", "--method", "softmax", "--dataset", "digits", *inline_flags)
    grid += ("--set", "softmax.threshold=0,0.7,1")
    for format in ("rich", "markdown", "latex", "csv", "json"):
        assert (
            "oracle: softmax (threshold=0.7)"
            in cli(*grid, "--select", "oracle", "--format", format).stdout
        )
    assert "--select holdout" in cli("table", "--select", "holdout", code=2).stderr
    cli(*grid, "--select", "holdout")
    best = max(cells(dataset="digits~holdout"), key=lambda cell: cell["mean"])
    assert {cell["method"] for cell in cells(select="holdout") if cell["selection"]} == {
        f"holdout: {best['method']}"
    }
    held_out = next(record for record in records() if record.spec.dataset.holdout_of)
    assert set(held_out.spec.dataset.classes) < set("012345")


def test_a_list_may_be_longer_than_a_file_name():
    names = [f"pytorch-ood:Detector{index}" for index in range(30)]
    assert matrix.build(method=",".join(names)).experiment.methods == tuple(names)


def test_a_methods_network_shifted_sets_and_class_names_count_from_the_files_folder(tmp_path):
    folder = tmp_path / "lab"
    folder.mkdir()
    (folder / "names.txt").write_text("cat\ndog\n")
    settings = (
        'backbone = "method:loss.py:Loss"\nshift = ["blur", "./foggy"]\nclass_names = "names.txt"\n'
    )
    (folder / "matrix.toml").write_text(settings)
    experiment = matrix.build(folder / "matrix.toml").experiment
    assert experiment.backbone == f"method:{folder}/loss.py:Loss"
    assert experiment.shift == ("blur", str(folder / "foggy"))
    assert experiment.class_names == ("cat", "dog")
