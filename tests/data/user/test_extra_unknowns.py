"""An installed data set can take its own classes, or a user's files, as the unknowns."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import osr_bench
from osr_bench import UsageError
from osr_bench_datasets.digits import Digits


def test_held_out_classes_leave_training_and_their_test_samples_are_the_unknowns(records, run):
    frame = run("softmax", "digits", unknown="4,5,noise")
    assert list(dict.fromkeys(frame.unknown)) == ["noise", "4+5"]
    (record,) = records()
    tested = np.random.RandomState(0).random_sample(1797) < 0.3
    assert record.spec.dataset.classes == ("0", "1", "2", "3")
    assert record.cells["4+5"].count == np.isin(load_digits().target[tested], (4, 5)).sum()
    assert (frame.accuracy > 0.8).all()


def test_a_folder_is_an_extra_column_of_the_same_model(
    cached_networks, class_folders, records, run
):
    run("softmax", "digits")
    before = cached_networks()
    run("softmax", "digits", unknown=class_folders("photos"))
    assert cached_networks() == before
    (record,) = records()
    assert (record.columns, record.cells["photos"].count) == (
        ("other-digits", "noise", "photos"),
        30,
    )
    assert not any(osr_bench.verify().values())


def test_vectors_are_an_extra_set_of_vectors_alone(run):
    np.save("far.npy", np.random.RandomState(0).normal(9, size=(20, 2)))
    assert set(run("softmax", "moons", unknown="far.npy").unknown) == {"far"}
    with pytest.raises(UsageError, match="holds vectors of 2, but the known samples are images"):
        run("softmax", "digits", unknown="far.npy")


def test_known_images_in_a_folder_of_unknowns_are_refused(class_folders, run):
    class_folders("photos")
    Image.fromarray(Digits().known(None).test.load().x[3, ..., 0]).save("photos/digit.png")
    with pytest.raises(UsageError, match=r"also known samples, such as .*digit\.png"):
        run("softmax", "digits", unknown="./photos")


def test_a_class_wins_over_a_folder_of_its_name_and_a_slip_is_named(class_folders, records, run):
    class_folders("5")
    assert run("softmax", "digits", unknown="5").unknown[0] == "5"
    assert len(records()[0].spec.dataset.classes) == 5
    for name, message in (("nois", "Did you mean 'noise'"), ("./6", "no file or folder")):
        with pytest.raises(UsageError, match=message):
            run("softmax", "digits", unknown=name)
    with pytest.raises(UsageError, match="Did you mean 'omniglot'"):
        run("softmax", "mnist", unknown="omniglo")


def test_beside_own_data_a_class_is_held_out_of_that_alone_and_the_run_says_so(
    records, run, capsys
):
    np.savez("rows.npz", x=np.random.RandomState(0).normal(size=(60, 2)), y=np.arange(60) % 4)
    run("mls", ["digits", Path("rows.npz")], unknown=3)
    assert "stays a known class of digits" in capsys.readouterr().err
    assert sorted(len(record.spec.dataset.classes) for record in records()) == [3, 6]
