"""Time eight more post-hoc methods against pytorch-ood's, on the public ResNet-20.

The network must be in OSR_BENCH_TEST_DATA/models, and the unknowns are CIFAR-100. Both sides get
the same settings. The suite's name is `recent`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.measure import Figure, labels
from benchmarks.peer import MEAN, STD, resnet20
from benchmarks.post_hoc import compared, inputs_of, our_scores
from benchmarks.training import cifar10
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.design import Anatomy
from osr_bench.method import Inputs, Task
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork

TRAIN_SAMPLES = 20_000
TEST_SAMPLES = 20_000  # Half of the test samples are unknown.
ODIN_TEST_SAMPLES = 2000
# pytorch-ood's NNGuide has no parameter `share`, and uses every training sample.
_OUR_PARAMS: dict[str, dict[str, Any]] = {"nnguide": {"share": 1, "k": 10}}


def _their_scorers(train: Inputs, test: Inputs) -> dict[str, Callable[[], Tensor]]:
    """Return functions that fit pytorch-ood's detectors and score `test`, by our methods' names."""
    from pytorch_ood import detector

    model = resnet20()
    head = model.linear
    head_of_maps = nn.Sequential(nn.Flatten(), head)
    z, y = torch.tensor(train.embeddings), torch.tensor(train.y)
    test_z, logits = torch.tensor(test.embeddings), torch.tensor(test.logits)
    maps = test_z[..., None, None]

    def fit_and_score(unfitted: Any) -> Tensor:
        scores: Tensor = unfitted.fit_features(z, y).predict_features(test_z)
        return scores

    def odin() -> Tensor:
        x = ((torch.tensor(test.x) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).movedim(3, 1)
        scores = [detector.ODIN(model, norm_std=STD)(batch.contiguous()) for batch in x.split(128)]
        return torch.cat(scores)

    return {
        "scale": lambda: detector.SCALE(None, head_of_maps, 0.85).predict_feature_maps(maps),
        "ash": lambda: detector.ASH(None, head_of_maps, "ash-b", 0.9).predict_feature_maps(maps),
        "gen": lambda: detector.GEN(None, 0.1, 100).predict_logits(logits),
        "rmds": lambda: fit_and_score(detector.RMD(None)),
        "fdbd": lambda: fit_and_score(detector.fDBD(None, head)),
        "nci": lambda: fit_and_score(detector.NCI(None, head, 1e-4)),
        "nnguide": lambda: fit_and_score(detector.NNGuide(None, head, 10)),
        "odin": odin,
    }


def post_hoc_resnet20(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    recipe = Recipe(mean=tuple(MEAN), std=tuple(STD), float32=True)
    anatomy = Anatomy(outputs=10, width=64, heads=("linear",), linear=True)
    module = Adapter(resnet20(), Task(10, (32, 32, 3), "fast", recipe), anatomy)
    network = FrozenNetwork(module, hardware.for_recipe(recipe), mirror_average=False)
    data = cifar10()
    samples = data.splits(None)[0].load()
    train = inputs_of(network, samples.x[:TRAIN_SAMPLES], labels(samples)[:TRAIN_SAMPLES])

    def test_inputs(count: int) -> Inputs:
        """Return evenly spaced known and unknown samples, whose labels say which are unknown."""
        parts = data.known.test, data.unknown("cifar100")
        x = np.concatenate([part.rows()[:: part.count * 2 // count] for part in parts])
        return inputs_of(network, x, np.arange(count) >= count // 2)

    full_test = test_inputs(TEST_SAMPLES)
    odin_test = test_inputs(ODIN_TEST_SAMPLES)
    for name in _their_scorers(train, odin_test):
        test = odin_test if name == "odin" else full_test
        rounds = 2 if name == "odin" else 7
        params = _OUR_PARAMS.get(name, {})
        our_scorer = partial(our_scores, name, params, network, train, train, test)
        yield compared(name, our_scorer, _their_scorers(train, test)[name], train, test, rounds)
