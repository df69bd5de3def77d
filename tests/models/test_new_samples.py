"""A model takes new images and vectors in many forms, and refuses doubtful ones."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import osr_bench
from osr_bench import UsageError


@pytest.fixture(scope="module")
def large_image(picture):
    return picture(1, 77).resize((40, 31))


@pytest.fixture(scope="module")
def pixels(large_image):
    return np.array(large_image)


@pytest.fixture
def model(class_folders, network_reference, run, save_checkpoint, trained_network):
    options = {
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network()),
    }
    run("gram", class_folders("pets"), unknown="fox", **options)
    return osr_bench.load_model("pets/gram", device="cpu")


def test_an_image_of_any_size_and_form_gets_the_answer_of_its_file_quietly(
    as_batch, large_image, pixels, model, capfd, recwarn
):
    large_image.save("dog.png")
    expected = model.predict("dog.png")
    assert expected.nearest.item() == "dog"
    tensor = as_batch(pixels[None])
    forms = [
        large_image,
        large_image.convert("RGBA"),
        [large_image],
        pixels,
        pixels[None],
        pixels / 255,
        pixels.tolist(),
    ]
    forms += [tensor, tensor[0].requires_grad_(), [tensor[0].double()], torch.tensor(pixels).long()]
    capfd.readouterr()
    recwarn.clear()
    for form in forms:
        assert model.predict(form).score.tolist() == expected.score.tolist()
    assert len(model.predict([large_image, "dog.png", pixels[:9], np.zeros((5, 7), np.uint8)])) == 4
    assert (capfd.readouterr(), list(recwarn)) == (("", ""), [])


def test_one_image_costs_one_pass_and_one_more_for_the_inner_layers(
    batch_sizes_seen, large_image, model
):
    model.predict(large_image)  # The first call also tries the shortcuts.
    batch_sizes_seen()
    model.predict(large_image)
    assert batch_sizes_seen() == [1, 1]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.full((31, 40, 3), -20.0), "before any normalisation"),
        (np.full((31, 40, 3), 200.0), "floats from 0 to 1"),
        (np.zeros((2, 3, 8, 3), np.uint8), "clearly first or last"),
        (np.zeros((0, 12, 12, 3), np.uint8), "of shape"),
        (Image.new("F", (8, 8)), "floating-point"),
        ([], "nothing to label"),
    ],
)
def test_a_doubtful_image_is_refused(model, samples, cause):
    with pytest.raises(UsageError, match=cause):
        model.predict(samples)


def test_vectors_come_as_lists_tensors_or_frames_whose_columns_have_names(run):
    table = pd.DataFrame({"Width": np.arange(90) % 3 * 5.0, "Height": np.arange(90) / 90})
    table.assign(label=np.arange(90) % 3).to_csv("sizes.csv", index=False)
    run("mls", "sizes.csv", unknown="2")
    model = osr_bench.load_model("sizes/mls", device="cpu")
    expected = model.predict(x := table.to_numpy()[:2]).score.tolist()
    for form in (x.tolist(), torch.tensor(x), table[:2][["Height", "Width"]]):
        assert model.predict(form).score.tolist() == expected
