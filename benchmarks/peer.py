"""From OpenOOD's files to a table, with the public ResNet-20: our command against pytorch-ood's.

It needs the near sets of `openood-cifar10`, and the network in OSR_BENCH_TEST_DATA/models. As a
script, this module is pytorch-ood's side.
"""

import json
import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmarks.measure import Figure
    from osr_bench.training.hardware import Hardware

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SETS = "cifar100", "tin"
ON_OUTPUTS = "softmax", "mls", "energy", "openmax", "mahalanobis", "knn", "vim", "react"


def _models() -> tuple[Path, Path]:
    folder = Path(os.environ["OSR_BENCH_TEST_DATA"], "models")
    return folder / "tiny_resnet.py", folder / "resnet20-12fca82f.th"


def resnet20() -> Any:
    import torch

    code, weights = _models()
    model = runpy.run_path(str(code))["ResNet20"]().eval().requires_grad_(False)
    state = torch.load(weights, "cpu")["state_dict"]
    model.load_state_dict({name.removeprefix("module."): t for name, t in state.items()})
    return model


def _detectors() -> dict[str, Any]:
    from pytorch_ood import detector
    from torch import nn

    model = resnet20()
    stages = [nn.Sequential(model.conv1, model.bn1, nn.ReLU(), model.layer1)]
    stages += [model.layer2, model.layer3]
    pool, head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), model.linear
    encoder = nn.Sequential(*stages, pool)
    return {
        "softmax": detector.MaxSoftmax(model),
        "mls": detector.MaxLogit(model),
        "energy": detector.EnergyBased(model),
        "openmax": detector.OpenMax(model, tailsize=20),
        "mahalanobis": detector.Mahalanobis(encoder),
        "knn": detector.KNN(encoder, k=50),
        "vim": detector.ViM(encoder, 32, head.weight, head.bias),
        "react": detector.ReAct(encoder, head),
        "gram": detector.Gram(nn.Sequential(pool, head), stages, 10, list(range(1, 11))),
    }


def _their_pipeline(lists: Path, images: Path, out: Path, names: Sequence[str]) -> None:
    """As its documentation has it: fit each detector on a loader, then evaluate with the cache."""
    import torch
    from pytorch_ood.benchmark import Benchmark
    from pytorch_ood.dataset.img import ImageListDataset
    from pytorch_ood.utils import ToRGB
    from torchvision import transforms as t

    steps = [ToRGB(), t.Resize(32), t.CenterCrop(32), t.ToTensor(), t.Normalize(MEAN, STD)]

    def listed(name: str) -> Any:
        return ImageListDataset(str(images), str(lists / f"cifar10/{name}.txt"), t.Compose(steps))

    class Near(Benchmark):  # type: ignore[misc]
        ood_names = SETS

        def train_set(self) -> Any:
            return listed("train_cifar10")

        def test_sets(self, known: bool = True, unknown: bool = True) -> list[Any]:
            return [listed("test_cifar10") + listed(f"test_{name}") for name in SETS]

    benchmark, loading = Near(), dict[str, Any](batch_size=128, num_workers=2)
    detectors = [one.to("cpu") for name, one in _detectors().items() if name in names]
    for one in detectors:
        if one.requires_fit:
            one.fit(torch.utils.data.DataLoader(benchmark.train_set(), **loading))
    results = benchmark.evaluate(detectors, loading, cache=True)
    out.write_text(json.dumps([float(row["AUROC"]) for row in results]))


def peer(where: "Hardware", scratch: Path) -> Iterator["Figure"]:
    import osr_bench
    from benchmarks import measure
    from osr_bench.data.published.store import DataStore
    from osr_bench_datasets.openood import IMAGES, LISTS

    (code, weights), store, ours, theirs = _models(), DataStore(offline=True), 0.0, 0.0
    places = store.folder(LISTS), store.folder(IMAGES["cifar10"]).parent, scratch / "peer.json"
    for names, work in ((ON_OUTPUTS, "eight post-hoc methods"), (("gram",), "those and `gram`")):
        ours += measure.command(
            *(*measure.OSR_BENCH, "run", "--method", ",".join(names), "--unknown", ",".join(SETS)),
            *("--dataset", "openood-cifar10", "--backbone", f"{code}:ResNet20"),
            *("--checkpoint", weights, "--set", f"backbone.mean={MEAN}"),
            *("--set", f"backbone.std={STD}", "--device", "cpu", "--results", scratch / "peer"),
            cache=scratch / "peer-cache",
        )[0]
        theirs += measure.command(sys.executable, "-P", __file__, *places, *names)[0]
        detail = f"{ours:.0f} s against {theirs:.0f} s"
        if "mls" in names:
            rows = osr_bench.load_results(scratch / "peer").query("method == 'mls'")
            other = json.loads(places[2].read_text())[names.index("mls")]
            detail += f"; AUROC of `mls` on {SETS[0]} {rows.auroc.iloc[0]:.4f} against {other:.4f}"
        yield measure.Figure(
            f"OpenOOD's files to a table, {work}",
            "pytorch-ood's pipeline",
            [theirs / ours],
            at_least=2,
            detail=detail,
        )


if __name__ == "__main__":
    _their_pipeline(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
