"""Row numbers and masks are never trained on."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from osr_bench import UsageError

TREES = pd.DataFrame(np.random.RandomState(0).normal(size=(200, 2)).round(4), columns=["a", "b"])
TREES["label"] = np.repeat(["ash", "elm", "fox"], [90, 70, 40])
RESAMPLED = TREES.groupby("label").sample(90, replace=True, random_state=0)


def write_table(frame):
    frame.to_csv("rows.csv", index=False)
    return "rows.csv"


@pytest.mark.parametrize("name", ["Unnamed: 0.1", "Unnamed: 0_x", "...1", "__index_level_0__"])
def test_a_row_number_that_was_saved_without_a_name_is_left_out(classes_and_digests, name):
    clean = classes_and_digests(write_table(RESAMPLED))
    assert classes_and_digests(write_table(RESAMPLED.reset_index(names=name))) == clean


@pytest.mark.parametrize(
    "frame",
    [
        RESAMPLED,
        TREES.sample(frac=0.7, random_state=0),
        pd.concat([TREES[:120], TREES[120:].reset_index(drop=True)]),
    ],
    ids=["resampled", "shuffled subset", "joined"],
)
def test_a_row_number_of_any_name_is_known_by_its_values(open_user_data, frame):
    with pytest.raises(UsageError, match="'x' numbers the rows"):
        open_user_data(write_table(frame.reset_index(names="X")))


def test_whole_numbers_can_be_measurements(open_user_data):
    random = np.random.RandomState(0)
    counts = {"hour": np.arange(200) % 24, "age": random.randint(0, 90, 200)}
    frame = TREES.assign(**counts, price=random.randint(0, 10**6, 200))
    assert open_user_data(write_table(frame)).known(None).shape == (5,)


def mask_image(index):
    mask = np.zeros((12, 12), np.uint8)
    mask[index % 5 : 8, 2:9] = 255
    return Image.fromarray(mask)


@pytest.mark.parametrize(
    "pattern",
    [
        "{0}/{1}_mask.png",
        "{0}/{1}_mask_1.png",
        "{0}/mask_{1}.jpg",
        "{0}/masks/{1}.png",
        "{0}_masks/{1}.png",
        "{0}/{1}_lesion.bmp",
        "{0}/{1}.gif",
    ],
)
def test_masks_are_left_out(class_folders, classes_and_digests, open_user_data, pattern):
    clean = classes_and_digests(class_folders("pets"))
    for file in list(Path("pets").glob("*/*")):
        path = Path("pets", pattern.format(file.parent.name, file.stem))
        path.parent.mkdir(exist_ok=True)
        mask_image(int(file.stem)).save(path)
    assert (
        classes_and_digests("pets")
        == classes_and_digests(shutil.make_archive("packed", "zip", "pets"))
        == clean
    )
    assert open_user_data("pets").notes["doubts"][0].startswith("Skipped 30 masks")


@pytest.mark.parametrize("suffix", ["_mask", "_side"])
def test_photographs_that_are_named_after_others_are_samples(class_folders, open_user_data, suffix):
    for file in list(class_folders("pets").glob("*/*")):
        noise = np.random.RandomState(list(str(file).encode())).randint(0, 256, (12, 12))
        Image.fromarray(noise.astype(np.uint8)).save(file.with_stem(file.stem + suffix))
    assert open_user_data("pets").known(None).train.count == 32


def test_a_class_of_flat_images_is_no_set_of_masks(class_folders, classes_and_digests, picture):
    class_folders("pets", ("cat", "fox"))
    Path("pets/mask").mkdir()
    for index in range(10):
        Image.new("RGB", (12, 12), picture(5, index).getpixel((0, 0))).save(
            f"pets/mask/{index}.png"
        )
    assert classes_and_digests("pets")[0] == ("cat", "mask")
