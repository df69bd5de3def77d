"""`--shift` measures the known classes under other conditions."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import osr_bench
from osr_bench import UsageError
from osr_bench.data.corruptions import CORRUPTIONS
from osr_bench.dataset import Part
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder

IMAGES = np.random.RandomState(0).randint(60, 196, (6, 50, 50, 3)).astype(np.uint8)


def corrupted(name, x=IMAGES):
    return CORRUPTIONS[name].applied(Part.of(x, np.zeros(len(x), int))).rows().whole()


def saved_predictions(run_name, results="results/local"):
    file, *_ = ResultsFolder(Path(results)).find(run_name)
    return predictions.load(file.content, file.path)


@pytest.fixture
def pets(class_folders):
    """Write cats, dogs and foxes, and other pictures of them in `foggy`."""
    class_folders("foggy", first=100, count=4)
    return class_folders("pets")


def test_noise_has_its_deviation_and_does_not_depend_on_an_images_place():
    noisy = corrupted("noise")
    assert (noisy - IMAGES.astype(float)).std() == pytest.approx(0.05 * 255, rel=0.02)
    assert np.array_equal(corrupted("noise", IMAGES[::-1])[::-1], noisy)


def test_the_other_corruptions_are_those_of_scipy_and_pillow():
    blurred = gaussian_filter(IMAGES.astype(float), (0, 1, 1, 0), mode="mirror")
    np.testing.assert_allclose(corrupted("blur"), blurred, atol=1)
    np.testing.assert_allclose(corrupted("dark"), IMAGES / 2, atol=1)
    grey = (IMAGES @ [0.299, 0.587, 0.114]).mean((1, 2))[:, None, None, None]
    np.testing.assert_allclose(corrupted("contrast"), (IMAGES + grey) / 2, atol=1.5)
    Image.fromarray(IMAGES[0]).save(file := io.BytesIO(), "jpeg", quality=25)
    assert np.abs(corrupted("jpeg")[0] - np.array(Image.open(file), float)).mean() < 1


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corruption_takes_small_grey_images(name):
    x = IMAGES[:, :8, :8, :1]
    assert corrupted(name, x).shape == x.shape


def test_a_sets_figures_are_those_of_the_model_on_its_files(run, pets, records):
    run("mls", pets, unknown="fox", shift="Dark, ./foggy")
    (record,) = records()
    shutil.rmtree("foggy/fox")  # The held-out class is no part of a known set.
    answers = osr_bench.load_model("pets/mls").predict("foggy")
    truth = ["cat"] * 4 + ["dog"] * 4
    foggy = record.shifted["foggy"]
    assert list(record.shifted) == ["dark", "foggy"]
    assert (foggy.count, foggy.accuracy) == (8, np.mean(answers.nearest == truth))
    assert foggy.accepted["calibrated"] == np.mean(answers.score <= record.threshold)
    assert not any(osr_bench.verify().values())


def test_shifted_sets_change_no_other_figure_and_are_added_without_fitting_again(
    run, pets, records, method_file
):
    mine = method_file("def fit(self, train, validation): open('fits', 'a').write('.')\n")
    run(mine, pets, unknown="fox")
    (plain,) = records()
    for shift in ("noise", "./foggy", "noise"):
        run(mine, pets, unknown="fox", shift=shift)
    (extended,) = records()
    assert Path("fits").read_text() == "."
    assert (extended.key, extended.cells) == (plain.key, plain.cells)
    assert list(extended.shifted) == ["noise", "foggy"]

    run(mine, pets, unknown="fox", force=True)
    assert {name for record in records() for name in record.shifted} == {"noise", "foggy"}


def test_the_full_spectrum_counts_them_as_known_for_the_same_network_and_threshold(
    run, pets, records, cached_networks
):
    options = {"unknown": "fox", "shift": "dark,./foggy"}
    run("mls", pets, **options)
    networks = cached_networks()
    frame = run("mls", pets, full_spectrum=True, results="full", **options)
    assert cached_networks() == networks
    assert records("full")[0].threshold == records()[0].threshold
    apart = saved_predictions("pets/mls")
    known = np.concatenate([apart.known.score, *(p.score for _, p in apart.shifted.values())])
    unknown = apart.unknown["fox"].score
    truth = [0] * len(known) + [1] * len(unknown)
    assert frame.auroc[0] == pytest.approx(roc_auc_score(truth, np.concatenate([known, unknown])))
    assert len(saved_predictions("pets/mls", "full").y) == len(known)


def test_a_table_of_shifted_vectors_is_scaled_like_the_known_ones(run, records):
    random = np.random.RandomState(0)

    def table(count, labels):
        y = np.arange(count) % 3
        x = 1e4 * (5 * np.eye(3)[y] + random.normal(size=(count, 3)))
        return pd.DataFrame(x, columns=[*"abc"]).assign(label=np.array(labels)[y])

    table(600, ["cat", "dog", "fox"]).to_csv("pets.csv", index=False)
    table(300, ["Cat", "DOG", "fox"]).to_csv("later.csv", index=False, sep=";")
    run("mls", "pets.csv", unknown="fox", shift="later.csv")
    later = records()[0].shifted["later"]
    assert later.count == 200 and later.accuracy > 0.97

    table(30, ["cat", "dog", "fox"])[["label", *"cba"]].to_csv("turned.csv", index=False)
    with pytest.raises(UsageError, match=r"in their order: a, b, c\. It has c, b, a"):
        run("mls", "pets.csv", unknown="fox", shift="turned.csv")


def test_files_beside_an_installed_data_set_are_matched_by_their_classes(run, records):
    from sklearn.datasets import make_moons

    x, y = make_moons(100, noise=0.05, random_state=7)
    labels = np.array(["upper", "lower"])
    for name, order in (("right", y), ("swapped", 1 - y)):
        pd.DataFrame(x, columns=["x", "y"]).assign(label=labels[order]).to_csv(
            f"{name}.csv", index=False
        )
    run("mls", "moons", shift="right.csv,swapped.csv")
    right, swapped = records()[0].shifted.values()
    assert right.accuracy == pytest.approx(1 - swapped.accuracy) and right.accuracy > 0.7


def test_what_is_no_shifted_known_set_is_refused(run, pets, class_folders):
    class_folders("other", classes=("cat", "owl"), first=200)
    shutil.copytree("foggy/cat", "flat")
    class_folders("same", count=4)
    for dataset, settings, words in [
        (pets, {"shift": "./other"}, "has samples of owl"),
        (pets, {"shift": "./flat"}, "class"),
        (pets, {"shift": "./same"}, "of the shifted set 'same' are also known samples"),
        (pets, {"shift": "./absent"}, "no file or folder"),
        (pets, {"shift": "blurr"}, "Did you mean 'blur'"),
        (pets, {"full_spectrum": True}, "Name some with --shift"),
    ]:
        with pytest.raises(UsageError, match=words):
            run("mls", dataset, unknown="fox", **settings)
    with pytest.raises(UsageError, match="corrupts images"):
        run("mls", "moons", shift="noise")


def test_tables_give_each_set_its_figures_at_any_rate(run, pets, cells):
    run("mls", pets, unknown="fox", shift="noise", seeds="0-1")
    shares = []
    for seed in (0, 1):
        saved = saved_predictions(f"pets/mls/{seed}")
        threshold = np.quantile(saved.validation.score, 0.5, method="inverted_cdf")
        shares.append(np.mean(saved.shifted["noise"][1].score <= threshold))
    (entry,) = (cell for cell in cells(accept=0.5) if cell["metric"] == "shifted_accepted")
    assert (entry["shifted"], entry["n"]) == ("noise", 2)
    assert entry["mean"] == pytest.approx(np.mean(shares))
    text = osr_bench.table(accept=0.5).partition("Shifted known sets")[2]
    assert "*Accepted*" in text and f"{np.mean(shares):.3f} ±" in text

    run("mls", pets, unknown="fox", shift="noise", full_spectrum=True)
    assert "pets, full spectrum with noise, smoke preset: Macro-F1" in osr_bench.table()
