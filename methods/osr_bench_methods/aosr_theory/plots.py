"""Draw the two figures of `osr-bench theory`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.neural_network import MLPClassifier

from osr_bench.method import Array
from osr_bench_methods.aosr.domain import Domain
from osr_bench_methods.aosr.estimator import AOSRClassifier
from osr_bench_methods.aosr.fitting import weighted_sample
from osr_bench_methods.aosr.params import RiskParams

ESTIMATOR_NAMES = {"forest": "isolation forest", "kulsif": "KuLSIF"}


def regions(x: Array, y: Array) -> Figure:
    """Plot the decision regions without and with AOSR, and the weights that AOSR learns from."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    top, bottom = figure.subplots(2, 2)
    columns, rows = np.meshgrid(np.linspace(-2, 3, 300), np.linspace(-1.3, 1.8, 200))
    models = {
        "Closed-set classifier": MLPClassifier((64, 64), max_iter=500, random_state=0),
        "AOSR (white is unknown)": AOSRClassifier(head="mlp"),
    }
    shades = ListedColormap(["white", "#b9dcf0", "#f6cfb0"])
    for axes, (title, model) in zip(top, models.items(), strict=True):
        labels = model.fit(x, y).predict(np.column_stack([columns.ravel(), rows.ravel()]))
        axes.pcolormesh(columns, rows, labels.reshape(rows.shape), cmap=shades, vmin=-1, vmax=1)
        axes.scatter(*x.T, s=1, c=np.array(["#0072b2", "#d55e00"])[y])
        axes.set_title(title)
    domain = Domain.around(x, RiskParams().widen, centre=False)
    for axes, (estimator, name) in zip(bottom, ESTIMATOR_NAMES.items(), strict=True):
        params = RiskParams.model_validate({"estimator": estimator})
        sample = weighted_sample(x, y, domain, params, 0, "cpu")[0]
        points = (sample.auxiliary.numpy() - domain.offset) @ np.linalg.inv(domain.matrix)
        figure.colorbar(axes.scatter(*points.T, s=4, c=sample.weight.numpy()), ax=axes)
        axes.set_title(f"Auxiliary weights L⁻(ŵ), {name}")
    return figure


def rates(sizes: Sequence[int], excess: Mapping[str, Array]) -> Figure:
    """Plot each estimator's excess risk against the number of training samples."""
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    axes = figure.subplots()
    for colour, (estimator, values) in zip(("#0072b2", "#d55e00"), excess.items(), strict=False):
        axes.plot(sizes, values, ".", color=colour, alpha=0.35)
        axes.plot(sizes, values.mean(axis=1), color=colour, label=ESTIMATOR_NAMES[estimator])
    start = min(values[0].mean() for values in excess.values())
    axes.plot(sizes, start * np.sqrt(sizes[0] / np.array(sizes)), "k:", label="slope −1/2")
    axes.set(xscale="log", yscale="log", xlabel="training samples n", ylabel="excess α-risk")
    axes.legend(frameon=False)
    return figure
