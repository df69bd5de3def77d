"""Draw the figure of the page "Which method should I use?"."""

from statistics import mean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osr_bench.core import registry
from osr_bench.method import NetworkMethod
from tools import committed_results as committed
from tools.comparison_tables import ByMethod

PATH = committed.ROOT / "docs/comparison.png"
PANELS = {
    "Images, network trained on the known classes": {
        "MNIST": committed.MNIST,
        "CIFAR-10\nnear\nfast": committed.FAST_NEAR,
        "CIFAR-10\nfar\nfast": committed.FAST_FAR,
        "CIFAR-10\nnear\nDenseNet": committed.DENSENET_NEAR,
        "CIFAR-10\nfar\nDenseNet": committed.DENSENET_FAR,
    },
    "Images, pretrained": {
        "birds\nResNet-18": committed.BIRDS_RESNET18,
        "birds\nDINOv2": committed.BIRDS_DINOV2,
    },
    "Tables": {"letters": committed.LETTERS, "NSL-KDD": committed.NSL_KDD},
    "Texts": {"CLINC150": committed.CLINC150},
}
WHITE_GAP = 0.08  # A cell is white if it lies this far behind its column's best.


def draw() -> None:
    """Write a heat map of the post-hoc methods' AUROCs, with the steadiest method at the top."""
    panels = {
        title: {heading: _post_hoc_aurocs(subset) for heading, subset in subsets.items()}
        for title, subsets in PANELS.items()
    }
    methods = _by_mean_gap([column for panel in panels.values() for column in panel.values()])
    figure = Figure(figsize=(9.5, 7.5), layout="constrained")
    widths = [len(columns) for columns in panels.values()]
    all_axes = figure.subplots(1, len(panels), sharey=True, width_ratios=widths)
    for axes, (title, columns) in zip(all_axes, panels.items(), strict=True):
        _draw_panel(axes, columns, methods)
        axes.set_title(title, fontsize=10, fontweight="bold", y=1.085)
    figure.savefig(PATH, dpi=110, metadata={"Software": None})


def _post_hoc_aurocs(subset: committed.Subset) -> ByMethod:
    """Return the AUROC of each post-hoc method with its default parameters."""
    return {
        label: auroc
        for label, auroc in subset.means("auroc").items()
        if label in registry.methods.names()
        and not issubclass(registry.methods.load(label).cls, NetworkMethod)
    }


def _by_mean_gap(columns: list[ByMethod]) -> list[str]:
    """Sort the methods by how far they lie behind the best. Those with few results come last."""

    def place(method: str) -> tuple[bool, float]:
        gaps = [max(column.values()) - column[method] for column in columns if method in column]
        return len(gaps) <= len(columns) / 2, mean(gaps)

    return sorted({method for column in columns for method in column}, key=place)


def _draw_panel(axes: Axes, columns: dict[str, ByMethod], methods: list[str]) -> None:
    aurocs = np.array(
        [[column.get(name, np.nan) for column in columns.values()] for name in methods]
    )
    gaps = np.nanmax(aurocs, axis=0) - aurocs
    axes.imshow(-gaps, cmap="Blues", vmin=-WHITE_GAP, vmax=0, aspect="auto")
    for (row, column), auroc in np.ndenumerate(aurocs):
        gap = gaps[row, column]
        axes.text(
            column,
            row,
            "–" if np.isnan(auroc) else f"{auroc:.3f}",
            horizontalalignment="center",
            verticalalignment="center",
            fontsize=9,
            color="white" if gap < WHITE_GAP * 0.4 else "black",
            fontweight="bold" if gap == 0 else "normal",
        )
    axes.set_xticks(range(len(columns)), list(columns))
    axes.set_yticks(range(len(methods)), methods)
    axes.tick_params(length=0, labelsize=9, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
