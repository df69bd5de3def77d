"""Time our command against pytorch-ood's pipeline, from OpenOOD's files to a table.

Both sides use the public ResNet-20, which must be in OSR_BENCH_TEST_DATA/models, and the near sets
of `openood-cifar10`. As a script, this module runs pytorch-ood's side.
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
NEAR_SETS = "cifar100", "tin"
METHODS_ON_OUTPUTS = "softmax", "mls", "energy", "openmax", "mahalanobis", "knn", "vim", "react"


def _resnet20_files() -> tuple[Path, Path]:
    """Return the files of the network's code and of its weights."""
    folder = Path(os.environ["OSR_BENCH_TEST_DATA"], "models")
    return folder / "tiny_resnet.py", folder / "resnet20-12fca82f.th"


def resnet20() -> Any:
    import torch

    code, weights = _resnet20_files()
    model = runpy.run_path(str(code))["ResNet20"]().eval().requires_grad_(False)
    state = torch.load(weights, "cpu")["state_dict"]
    model.load_state_dict({name.removeprefix("module."): tensor for name, tensor in state.items()})
    return model


def _their_detectors() -> dict[str, Any]:
    from pytorch_ood import detector
    from torch import nn

    model = resnet20()
    stages = [nn.Sequential(model.conv1, model.bn1, nn.ReLU(), model.layer1)]
    stages += [model.layer2, model.layer3]
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    head = model.linear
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
    """Run pytorch-ood's detectors, and write their AUROCs to `out`.

    As pytorch-ood's documentation has it, each detector is fitted on a loader, and then all are
    evaluated with the cache.
    """
    import torch
    from pytorch_ood.benchmark import Benchmark
    from pytorch_ood.dataset.img import ImageListDataset
    from pytorch_ood.utils import ToRGB
    from torchvision import transforms

    steps = [ToRGB(), transforms.Resize(32), transforms.CenterCrop(32), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])

    def image_list(name: str) -> Any:
        return ImageListDataset(str(images), str(lists / f"cifar10/{name}.txt"), transform)

    class Near(Benchmark):  # type: ignore[misc]
        ood_names = NEAR_SETS

        def train_set(self) -> Any:
            return image_list("train_cifar10")

        def test_sets(self, known: bool = True, unknown: bool = True) -> list[Any]:
            return [image_list("test_cifar10") + image_list(f"test_{name}") for name in NEAR_SETS]

    benchmark = Near()
    loader_options: dict[str, Any] = {"batch_size": 128, "num_workers": 2}
    detectors = [
        detector.to("cpu") for name, detector in _their_detectors().items() if name in names
    ]
    for detector in detectors:
        if detector.requires_fit:
            detector.fit(torch.utils.data.DataLoader(benchmark.train_set(), **loader_options))
    results = benchmark.evaluate(detectors, loader_options, cache=True)
    out.write_text(json.dumps([float(row["AUROC"]) for row in results]))


def peer(hardware: "Hardware", scratch: Path) -> Iterator["Figure"]:
    import osr_bench
    from benchmarks import measure
    from osr_bench.data.published.store import DataStore
    from osr_bench_datasets.openood import IMAGES, LISTS

    code, weights = _resnet20_files()
    store = DataStore(offline=True)
    their_aurocs = scratch / "peer.json"
    their_paths = store.folder(LISTS), store.folder(IMAGES["cifar10"]).parent, their_aurocs
    stages = {"eight post-hoc methods": METHODS_ON_OUTPUTS, "those and `gram`": ("gram",)}
    our_seconds = their_seconds = 0.0  # The second stage's time includes the first stage's.
    for work, names in stages.items():
        our_seconds += measure.command(
            *(*measure.OSR_BENCH, "run", "--method", ",".join(names)),
            *("--unknown", ",".join(NEAR_SETS)),
            *("--dataset", "openood-cifar10", "--backbone", f"{code}:ResNet20"),
            *("--checkpoint", weights, "--set", f"backbone.mean={MEAN}"),
            *("--set", f"backbone.std={STD}", "--device", "cpu", "--results", scratch / "peer"),
            cache=scratch / "peer-cache",
        )[0]
        their_seconds += measure.command(sys.executable, "-P", __file__, *their_paths, *names)[0]
        detail = f"{our_seconds:.0f} s against {their_seconds:.0f} s"
        if "mls" in names:
            rows = osr_bench.load_results(scratch / "peer").query("method == 'mls'")
            our_auroc = rows.auroc.iloc[0]
            their_auroc = json.loads(their_aurocs.read_text())[names.index("mls")]
            detail += f"; AUROC of `mls` on {NEAR_SETS[0]} "
            detail += f"{our_auroc:.4f} against {their_auroc:.4f}"
        yield measure.Figure(
            f"OpenOOD's files to a table, {work}",
            "pytorch-ood's pipeline",
            [their_seconds / our_seconds],
            at_least=2,
            detail=detail,
        )


if __name__ == "__main__":
    _their_pipeline(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
