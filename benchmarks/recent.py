"""The recent post-hoc methods against pytorch-ood's, on the public ResNet-20 and CIFAR-100.

It needs the network in OSR_BENCH_TEST_DATA/models. Both sides get the same settings.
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

TRAIN, TEST, ODIN_TEST = 20_000, 20_000, 2000  # samples; half of the test samples are unknown
_SETTINGS: dict[str, dict[str, Any]] = {"nnguide": {"share": 1, "k": 10}}  # theirs takes no share


def _theirs(train: Inputs, test: Inputs) -> dict[str, Callable[[], Tensor]]:
    from pytorch_ood import detector as d

    model = resnet20()
    head, pooled = model.linear, nn.Sequential(nn.Flatten(), model.linear)
    z, y, h, logits = map(torch.tensor, (train.embeddings, train.y, test.embeddings, test.logits))
    maps = h[..., None, None]

    def fitted(detector: Any) -> Tensor:
        scores: Tensor = detector.fit_features(z, y).predict_features(h)
        return scores

    def odin() -> Tensor:
        x = ((torch.tensor(test.x) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).movedim(3, 1)
        return torch.cat([d.ODIN(model, norm_std=STD)(part.contiguous()) for part in x.split(128)])

    return {
        "scale": lambda: d.SCALE(None, pooled, 0.85).predict_feature_maps(maps),
        "ash": lambda: d.ASH(None, pooled, "ash-b", 0.9).predict_feature_maps(maps),
        "gen": lambda: d.GEN(None, 0.1, 100).predict_logits(logits),
        "rmds": lambda: fitted(d.RMD(None)),
        "fdbd": lambda: fitted(d.fDBD(None, head)),
        "nci": lambda: fitted(d.NCI(None, head, 1e-4)),
        "nnguide": lambda: fitted(d.NNGuide(None, head, 10)),
        "odin": odin,
    }


def recent(where: Hardware, scratch: Path) -> Iterator[Figure]:
    recipe = Recipe(mean=tuple(MEAN), std=tuple(STD), float32=True)
    anatomy = Anatomy(outputs=10, width=64, heads=("linear",), linear=True)
    module, data = Adapter(resnet20(), Task(10, (32, 32, 3), "fast", recipe), anatomy), cifar10()
    network = FrozenNetwork(module, where.for_recipe(recipe), mirror_average=False)
    samples = data.splits(None)[0].load()
    train = inputs_of(network, samples.x[:TRAIN], labels(samples)[:TRAIN])

    def tested(count: int) -> Inputs:
        parts = data.known.test, data.unknown("cifar100")
        x = np.concatenate([part.rows()[:: part.count * 2 // count] for part in parts])
        return inputs_of(network, x, np.arange(count) >= count // 2)

    many, few = tested(TEST), tested(ODIN_TEST)
    for name in _theirs(train, few):
        test, rounds = (few, 2) if name == "odin" else (many, 7)
        ours = partial(our_scores, name, _SETTINGS.get(name, {}), network, train, train, test)
        yield compared(name, ours, _theirs(train, test)[name], train, test, rounds)
