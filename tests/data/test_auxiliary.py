"""`--auxiliary` gives a method outliers to learn from."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import osr_bench
from osr_bench import UsageError
from osr_bench.results.labels import command


def write_outliers(path="more.npy", centre=9, seed=5):
    np.save(path, np.random.RandomState(seed).normal(centre, size=(200, 3)))
    return path


def test_outliers_teach_the_method_and_such_runs_are_ranked_apart(
    cells, described_dataset, records, run
):
    frame = run(
        "oe,softmax",
        described_dataset(far=9),
        auxiliary=write_outliers(),
        set={"oe.recipe.epochs": 20},
    )
    auroc = frame.groupby("method").auroc.mean()
    assert auroc["oe"] > 0.95 > 0.5 > auroc["softmax"]
    assert {(cell["method"][:2], cell["auxiliary"]) for cell in cells()} == {
        ("oe", "more"),
        ("so", None),
    }
    plain, exposed = osr_bench.table().split("auxiliary outliers more")
    assert "| oe" not in plain
    assert "| softmax" not in exposed
    by_name = {record.spec.method: record for record in records()}
    assert by_name["softmax"].key == run("softmax", "own.toml").key[0]
    assert f"--auxiliary {Path('more.npy').resolve()}" in command(
        by_name["oe"].spec, by_name["oe"].request
    )


def test_the_outliers_content_is_in_the_key_and_their_place_is_not(
    cached_networks, described_dataset, run
):
    first = run("oe", described_dataset(far=9), auxiliary=write_outliers())
    Path("elsewhere").mkdir()
    moved = shutil.move("more.npy", "elsewhere")
    assert run("oe", "own.toml", auxiliary=moved).key[0] == first.key[0]
    repeated = osr_bench.run(record=first.path[0], auxiliary=moved, executor="inline", force=True)
    assert repeated.key[0] == first.key[0]
    assert len(cached_networks()) == 1
    assert run("oe", "own.toml", auxiliary=write_outliers(moved, seed=6)).key[0] != first.key[0]
    assert len(cached_networks()) == 2
    assert osr_bench.table().count("auxiliary outliers more") == 2


def test_a_post_hoc_method_gets_the_backbones_outputs_on_the_outliers(
    described_dataset, method_file, run
):
    body = """
    needs = ("auxiliary",)
    def fit(self, train, validation):
        assert len(train.auxiliary.x) == 200
        self.centre = train.auxiliary.embeddings.mean(0)
    """
    method = method_file(body, score="-np.linalg.norm(inputs.embeddings - self.centre, axis=1)")
    assert run(method, described_dataset(far=9), auxiliary=write_outliers()).auroc.min() > 0.99


def test_an_installed_set_is_resized_and_a_matrix_file_finds_its_neighbours(
    class_folders, run, capsys
):
    class_folders("pets")
    run("oe", "pets", unknown="fox", auxiliary="Digits")
    assert "in digits (RGB, bicubic centre fit to 12×12×3)" in capsys.readouterr().err
    class_folders("setup/more", ("other",), first=50)
    Path("setup/matrix.toml").write_text('auxiliary = "./more"')
    assert set(run("oe", "pets", unknown="fox", config="setup/matrix.toml").auxiliary) == {"more"}


@pytest.mark.parametrize(
    ("method", "auxiliary", "message"),
    [
        ("oe", None, "Give them with `--auxiliary"),
        ("softmax", "more.npy", "none of these methods"),
        ("oe", "./absent", "no file or folder"),
        ("oe", "tinyimagnet", "Did you mean 'tinyimagenet'"),
        ("oe", "digits", "Only images can be resized"),
        ("oe", "9.npy", "30 of the 30 samples of far are among the auxiliary outliers"),
        ("oe", "test.npy", "40 of the 40 samples of the known test set"),
    ],
)
def test_what_is_wrong_is_refused_before_any_training(
    cached_networks, described_dataset, run, method, auxiliary, message
):
    data = described_dataset(far=9)
    np.save("test.npy", np.vstack([np.load(write_outliers()), np.load("known.npz")["x_test"]]))
    with pytest.raises(UsageError, match=message):
        run(method, data, auxiliary=auxiliary)
    assert not cached_networks()


def test_resized_copies_of_an_unknown_set_are_noted_under_the_table(class_folders, records, run):
    class_folders("pets")
    for folder in ("street", "more"):
        Path(folder).mkdir()
    for index in range(8):
        coarse = np.random.RandomState(index).randint(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(coarse).resize((12, 12)).save(f"street/{index}.png")
        Image.fromarray(coarse).resize((40, 40)).save(f"more/{index}.jpg", quality=90)
    run("oe", "pets", unknown="fox,./street", auxiliary="./more")
    assert records()[0].exposed == ("street",)
    run("oe", "pets", unknown="fox", auxiliary="./more", force=True)
    assert "resemble these unknown sets: street." in osr_bench.table()


def test_an_unknown_set_from_the_outliers_source_is_warned_of(
    class_folders, run, monkeypatch, capsys
):
    monkeypatch.setattr("osr_bench_datasets.digits.Digits.drawn_from", {"noise": "scans"})
    class_folders("scans", ("other",))
    run("oe", "digits", auxiliary="./scans")
    assert "noise has the source of the outliers scans" in capsys.readouterr().err
