"""A run's keys change with what affects its results, and with nothing else."""

import shutil
from pathlib import Path

import pytest

from osr_bench.errors import UsageError
from osr_bench.planning import matrix, plan


def run_and_network_keys(**changes):
    defaults = {"method": "softmax", "dataset": "pets", "unknown": "fox", "preset": "smoke"}
    built = matrix.build(**defaults | changes)
    (job,) = plan.make([built.experiment], built.execution).jobs
    return job.key, job.network_key


@pytest.mark.parametrize(
    ("change", "retrains"),
    [
        ({"seeds": 1}, True),
        ({"preset": "fast"}, True),
        ({"image_size": 8}, True),
        ({"unknown": "dog"}, True),
        ({"set": {"backbone.lr": 0.01}}, True),
        ({"set": {"softmax.threshold": 0.9}}, False),
        ({"method": "aosr"}, False),
    ],
)
def test_a_change_misses_the_cache(class_folders, change, retrains):
    class_folders("pets")
    before, after = run_and_network_keys(), run_and_network_keys(**change)
    assert before[0] != after[0]
    assert (before[1] != after[1]) == retrains


def test_changed_data_code_or_version_misses_and_a_spelt_out_default_does_not(
    class_folders, method_file, picture, monkeypatch
):
    class_folders("pets")
    seen = [run_and_network_keys()[0]]
    assert (
        run_and_network_keys(set={"softmax.threshold": 0.5}, jobs=4, results="elsewhere")[0]
        == seen[0]
    )
    monkeypatch.setattr("osr_bench_methods.softmax.Softmax.version", 2)
    seen += [
        run_and_network_keys()[0],
        run_and_network_keys(method=method_file())[0],
        run_and_network_keys(method=method_file("x = 1"))[0],
    ]
    picture(0, 99).save("pets/cat/0.png")
    assert len({*seen, run_and_network_keys()[0]}) == 5


def test_reordering_methods_and_moving_folders_recomputes_nothing(
    cached_networks, class_folders, run, monkeypatch, capsys
):
    class_folders("pets")
    first = run("softmax,openmax", "pets", unknown="fox")
    trained = cached_networks()
    for folder in ("pets", "cache", "results"):
        shutil.move(folder, f"moved/{folder}")
    monkeypatch.chdir("moved")
    monkeypatch.setenv("OSR_BENCH_CACHE", "cache")
    again = run("openmax,softmax", "pets", unknown="fox")
    assert "Nothing to do" in capsys.readouterr().err
    assert first.drop(columns="path").equals(again.drop(columns="path"))
    run("softmax", "pets", unknown="fox", set={"softmax.threshold": 0.9})
    assert cached_networks() == trained
    assert len(trained) == 1


@pytest.mark.slow
def test_replacing_the_test_data_changes_nothing_that_is_fitted(
    class_folders, records, run, monkeypatch
):
    for name, first in (("a", 50), ("b", 70)):
        class_folders(f"{name}/train")
        class_folders(f"{name}/test", count=4, first=first)
        monkeypatch.setenv("OSR_BENCH_CACHE", f"cache-{name}")
        run("aosr,cgdl", name, unknown="fox", results=f"results-{name}", set={"aosr.steps": 100})

    def fitted(name):
        files = [
            *Path(f"cache-{name}").glob("*/*/method.*.safetensors"),
            *Path(f"cache-{name}").glob("*/*/weights.*.safetensors"),
        ]
        return sorted(file.read_bytes() for file in files), sorted(
            r.threshold for r in records(f"results-{name}")
        )

    assert len(fitted("a")[0]) == 4
    assert fitted("a") == fitted("b")


def test_a_record_alone_repeats_its_run(records, run, cli, monkeypatch):
    run("openmax", seeds=3, set={"openmax.tail": 7, "backbone.lr": 0.01})
    (path,) = Path("results/local/moons").glob("*.json")
    shutil.copy(path, "sent.json")
    monkeypatch.setenv("OSR_BENCH_CACHE", "another")
    inline_on_cpu = ("--executor", "inline", "--device", "cpu")
    cli("run", "--from", "sent.json", "--results", "again", *inline_on_cpu)
    (first,), (second,) = records(), records("again")
    assert (first.key, first.cells) == (second.key, second.cells)
    assert (
        "seeds cannot be given" in cli("run", "--from", "sent.json", "--seeds", "1", code=2).stderr
    )


def test_the_planner_asks_the_methods_instance_what_it_needs(class_folders, method_file):
    body = """
    class Params(Params):
        outliers: bool = False
    @property
    def needs(self):
        return ("auxiliary",) if self.params.outliers else ()
    """
    class_folders("pets")
    assert run_and_network_keys(method=method_file(body))
    with pytest.raises(UsageError, match="Mine learns from outliers"):
        run_and_network_keys(method="mine.py", set={"Mine.outliers": True})
