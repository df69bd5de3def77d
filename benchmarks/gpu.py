"""Measure a GPU's speed, and its agreement with the CPU. Only `reference` needs a data set.

`make gpu` runs the other suites of this module, beside the suites of training and extraction.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

import numpy as np

import osr_bench
from benchmarks import extraction, made_up
from benchmarks.measure import Figure, rates, ratios, side_by_side, timed
from benchmarks.post_hoc import inputs_of, our_scores
from benchmarks.training import network_for, our_epoch
from osr_bench.backbones import classifiers
from osr_bench.method import Preset
from osr_bench.recipe import Recipe
from osr_bench.training import batches, inference, loop
from osr_bench.training.hardware import Hardware
from osr_bench.training.trainer import reseed

if TYPE_CHECKING:
    import pandas as pd

REFERENCE = Path(__file__).parent.parent / "results/reference"
TARGET_SECONDS: dict[Preset, int] = {"fast": 5, "strong": 15}
SMALL_IMAGES = made_up.TRAIN  # These images have 32 by 32 pixels.
LARGE_IMAGES = 2048  # These images have 224 by 224 pixels.


def _train(recipe: Recipe, hardware: Hardware) -> tuple[float, float]:
    """Train a backbone on made-up images, and return the seconds and the test accuracy."""
    train = made_up.images(SMALL_IMAGES)
    x, y = made_up.images(SMALL_IMAGES // 10, seed=1)
    reseed(0)
    network = network_for(recipe, train[0])
    hardware = hardware.for_recipe(recipe)
    seconds = timed(lambda: loop.train(network, classifiers.loss, train, recipe, 0, hardware))
    frozen = inference.FrozenNetwork(network, hardware, mirror_average=recipe.mirror_average)
    return seconds, float((inference.extract(frozen, x)["logits"].argmax(1) == y).mean())


def backbones(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    for preset, target in TARGET_SECONDS.items():
        recipe = made_up.recipe(preset)
        warm_up, _ = _train(recipe.changed(epochs=len(recipe.scales)), hardware)
        seconds, accuracy = _train(recipe, hardware)
        work = f"The `{preset}` backbone on {SMALL_IMAGES:,} made-up images, after warm-up"
        detail = f"{accuracy:.1%} accuracy; {warm_up:.0f} s of warm-up"
        yield Figure(work, "", [seconds], " s", at_most=target, detail=detail)


def paths(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    """Time three less common paths: a frozen ViT, streamed batches and ODIN's gradients."""
    vit = extraction.timm_network("vit_small_patch16_224")
    large = extraction.large_images(LARGE_IMAGES)
    yield extraction.against_eager("A frozen ViT-S/16 at 224 pixels", vit, large, 256, hardware)

    recipe = made_up.recipe("fast").changed(scales=(1,))
    data = made_up.images(SMALL_IMAGES)
    with mock.patch.object(batches, "fits_on", return_value=False):
        from_host = our_epoch(recipe, data, hardware)
    streamed, resident = side_by_side(from_host, our_epoch(recipe, data, hardware), rounds=3)
    detail = rates(SMALL_IMAGES, streamed, resident)
    work = "Training on streamed batches, images/s"
    yield Figure(work, "data on the device", ratios(resident, streamed), detail=detail)

    network = inference.FrozenNetwork(network_for(recipe, data[0]), hardware, mirror_average=False)
    test = inputs_of(network, *made_up.images(SMALL_IMAGES // 5, seed=1))
    odin, plain = side_by_side(
        partial(our_scores, "odin", {}, network, test, test, test),
        partial(inference.extract, network, test.x),
        rounds=3,
    )
    detail = rates(len(test.y), odin, plain)
    yield Figure("`odin`, images/s", "feature extraction", ratios(plain, odin), detail=detail)


def _run_aosr(dataset: str, device: str, folder: Path) -> "pd.DataFrame":
    """Run AOSR with three seeds, and return the results.

    Each call has its own cache, or a second device would reuse the first device's networks.
    """
    with mock.patch.dict("os.environ", OSR_BENCH_CACHE=str(folder / "cache")):
        frame: pd.DataFrame = osr_bench.run(
            "aosr", dataset, seeds="0-2", device=device, executor="inline", results=folder
        )
    return frame


def _largest_f1_gap(dataset: str, results: "pd.DataFrame", baseline: "pd.DataFrame") -> float:
    """Return the largest difference in AOSR's mean macro-F1 on any unknown set."""

    def mean_f1(frame: "pd.DataFrame") -> "pd.Series[float]":
        rows = frame.query(f"dataset == '{dataset}' and label == 'aosr' and decision == 'native'")
        return rows.groupby("unknown").macro_f1.mean()

    return float(np.abs(mean_f1(results) - mean_f1(baseline)).max())


def agreement(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    on_device = _run_aosr("digits", str(hardware.device), scratch / "device")
    on_cpu = _run_aosr("digits", "cpu", scratch / "host")
    gap = _largest_f1_gap("digits", on_device, on_cpu)
    yield Figure("AOSR's F1 on the digits, gap", "this machine's CPU", [gap], "", at_most=0.03)


def reference(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    on_device = _run_aosr("cifar10", str(hardware.device), scratch / "reference")
    gap = _largest_f1_gap("cifar10", on_device, osr_bench.load_results(REFERENCE))
    work = "AOSR's F1 on CIFAR-10, largest gap"
    yield Figure(work, "the CPU's reference mean", [gap], "", at_most=0.01)
