"""Images are prepared as the processors of transformers prepare them, or the run is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from osr_bench import UsageError
from osr_bench.backbones.hugging_face import HuggingFace
from osr_bench.backbones.library_transforms import LibraryTransform
from osr_bench.samples.crops import Fit

pytestmark = pytest.mark.slow

SQUARE = {"height": 64, "width": 64}
# These processors serve the image classifiers of transformers. Some get published settings too.
MATCHED = [
    *(
        (family, {})
        for family in [
            "Beit",
            "Bit",
            "CLIP",
            "ConvNext",
            "DeiT",
            "EfficientNet",
            "Levit",
            "MobileNetV1",
            "MobileNetV2",
            "Perceiver",
            "PoolFormer",
            "Pvt",
            "Segformer",
            "Siglip",
            "ViT",
        ]
    ),
    ("Bit", {"size": {"shortest_edge": 256}}),
    ("ConvNext", {"size": {"shortest_edge": 224}}),
    ("EfficientNet", {"size": SQUARE, "resample": 0, "image_std": [0.478, 0.473, 0.474]}),
    ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ("EfficientNet", {"size": SQUARE, "include_top": False, "do_normalize": False}),
    ("MobileViT", {"do_flip_channel_order": False, "size": {"shortest_edge": 288}}),
    ("PoolFormer", {"crop_pct": 0.95}),
    ("ViT", {"size": SQUARE, "do_rescale": False, "do_normalize": False, "resample": 1}),
]


def saved(family, config=None, **settings):
    """Save a processor in a folder, and return the processor and the folder's backbone."""
    transformers = pytest.importorskip("transformers")
    processor = getattr(transformers, f"{family}ImageProcessor")(**settings)
    processor.save_pretrained("model")
    Path("model/config.json").write_text(json.dumps(config or {}))
    return processor, HuggingFace(str(Path("model").absolute()))


def assert_prepared_alike(steps, processor):
    """Compare the two on a smooth upright photograph, to within a shift of one pixel."""
    assert not (steps.unmatched_scaling or steps.unmatched_normalisation)
    blocks = np.random.RandomState(1).randint(0, 256, (16, 12, 3), np.uint8)
    photo = Image.fromarray(blocks).resize((320, 400), Image.BICUBIC)
    fit = Fit(
        size=steps.size, crop=steps.crop, stretch=steps.stretch, interpolation=steps.interpolation
    )
    actual = (np.asarray(fit.applied(photo)) / 255 - steps.mean) / steps.std
    expected = processor(photo, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    errors = [
        np.abs(np.roll(actual, (down, right), (0, 1)) - expected)[1:-1, 1:-1].mean()
        for down in (0, 1)
        for right in (0, 1)
    ]
    assert min(errors) < 0.005 * np.ptp(expected)


@pytest.mark.parametrize(("family", "settings"), MATCHED)
def test_a_photograph_is_prepared_as_its_processor_prepares_it(family, settings):
    processor, backbone = saved(family, **settings)
    assert_prepared_alike(backbone.preprocessing(), processor)


def test_the_file_of_a_whole_processor_counts_before_an_older_file():
    _, backbone = saved("ViT")
    processor, _ = saved("CLIP")
    Path("model/processor_config.json").write_text(
        json.dumps({"image_processor": json.loads(processor.to_json_string())})
    )
    Path("model/preprocessor_config.json").unlink()
    assert_prepared_alike(backbone.preprocessing(), processor)
    saved("ViT")
    assert_prepared_alike(backbone.preprocessing(), processor)


def test_a_wrapped_model_of_timm_gets_the_preprocessing_in_its_configuration():
    transformers = pytest.importorskip("transformers")
    import timm

    published = timm.get_pretrained_cfg("test_resnet").to_dict()
    Path("model").mkdir()
    config = {"architecture": "test_resnet", "num_classes": 1000, "pretrained_cfg": published}
    Path("model/config.json").write_text(json.dumps(config))
    steps = HuggingFace(str(Path("model").absolute())).preprocessing()
    assert_prepared_alike(steps, transformers.TimmWrapperImageProcessor(published))


def test_a_grey_model_that_keeps_the_size_gets_only_a_normalisation():
    settings = {"image_mean": [0.13], "image_std": [0.31], "do_resize": False}
    steps = saved("ViT", {"num_channels": 1}, **settings)[1].preprocessing()
    assert (steps.size, steps.mean, steps.std) == (None, (0.13,), (0.31,))


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("ViT", {"size": {"height": 64, "width": 32}}, "64×32 pixels"),
        ("CLIP", {"size": {"shortest_edge": 64}, "do_center_crop": False}, "not square"),
        ("CLIP", {"size": {"shortest_edge": 56}, "crop_size": SQUARE}, "pads"),
        ("CLIP", {"do_resize": False, "crop_size": SQUARE}, "pads"),
        ("Donut", {"size": SQUARE}, "pads"),
    ],
)
def test_a_scaling_that_cannot_be_repeated_is_noted(family, settings, cause):
    processor, backbone = saved(family, **settings)
    steps = backbone.preprocessing()
    assert cause in steps.unmatched_scaling
    assert steps.mean == pytest.approx(processor.image_mean, rel=1e-5)


def test_a_normalisation_that_is_not_linear_is_noted():
    steps = LibraryTransform("model", lambda image: np.sqrt(np.asarray(image)).T).measured()
    assert steps.unmatched_normalisation
    assert not steps.mean


def test_a_processor_of_patches_is_refused():
    with pytest.raises(UsageError, match="takes patches"):
        saved("Siglip2")[1].preprocessing()
