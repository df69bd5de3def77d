"""AOSR from features to a fitted head."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch

from osr_bench.method import Array
from osr_bench_methods.aosr import density, risk
from osr_bench_methods.aosr.domain import Domain
from osr_bench_methods.aosr.params import RiskParams
from osr_bench_methods.aosr.penalty import Penalty


@dataclass(frozen=True)
class Fitted:
    layers: list[Array]  # for raw features
    tau: float
    mu: float
    rejected: float  # share of the training samples


def weighted_sample(
    x: Array, y: Array, domain: Domain, params: RiskParams, seed: int, device: str
) -> tuple[risk.Sample, float, float | None]:
    """The terms of the proxy risk, τ, and μ if α fixes it."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(x))
    known = domain.transform(x)[order]
    auxiliary = domain.sample(max(round(params.ratio * len(x)), 10), random)
    if params.estimator == "forest":
        w = density.forest_weights(known, auxiliary, params.trees, seed, torch.get_num_threads())
    else:
        w = density.kulsif_weights(known, auxiliary, params.rank, random)
    tau = float(np.quantile(w, params.quantile))
    if params.weighting == "paper":
        weight = density.l_minus(w, tau, params.beta)
    else:
        weight = density.notebook_weight(w, tau)
    mu = None
    if params.alpha is not None:
        gamma = 1 / (params.beta * float((w <= tau).mean()))
        mu = params.alpha * gamma / (1 - params.alpha)
    arrays = known, y[order].astype(np.int64), auxiliary, weight.astype(np.float32)
    features, labels, points, weights = (torch.from_numpy(array).to(device) for array in arrays)
    return risk.Sample(features, labels, points, weights), tau, mu


def fit_head(
    x: Array,
    y: Array,
    n_classes: int,
    params: RiskParams,
    *,
    centre: bool,
    seed: int,
    device: str,
    penalty: float = 0.0,
) -> Fitted:
    """Fit the (C + 1)-way head.

    A `penalty` holds a linear head near the backbone, whose logits must be the first columns of
    `x`. It is divided by the number of samples, so plentiful data outweighs it.
    """
    domain = Domain.around(x, params.widen, centre=centre)
    sample, tau, fixed_mu = weighted_sample(x, y, domain, params, seed, device)
    if penalty and params.head == "linear":
        towards_logits = Penalty.towards_logits(domain, n_classes, penalty / len(x), device)
        sample = replace(sample, penalty=towards_logits)
    hidden = [params.hidden] * 2 if params.head == "mlp" else []
    layers = risk.new_layers([x.shape[1], *hidden, n_classes + 1], seed, sample.x.device)
    mu = risk.minimise(
        sample,
        layers,
        params.steps,
        full_batch=params.solver == "lbfgs",
        mu=fixed_mu,
        beta=params.beta,
    )
    rejected = float(sample.rejected_share(layers))
    _warn_if_degenerate(rejected, sample, layers)
    first, *rest = (layer.detach().cpu().double().numpy() for layer in layers)
    return Fitted([domain.absorb(first), *rest], tau, float(mu), rejected)


def _warn_if_degenerate(rejected: float, sample: risk.Sample, layers: list[torch.Tensor]) -> None:
    swapped = risk.Sample(sample.auxiliary, sample.y, sample.auxiliary, sample.weight)
    accepted = 1 - float(swapped.rejected_share(layers))
    if rejected > 0.5:
        advice = f"almost everything: {rejected:.0%} of its training samples. Lower beta or alpha."
    elif accepted > 0.9 and rejected < 0.001:
        advice = "almost nothing, not even auxiliary points. Raise beta or alpha, or try head=mlp."
    elif len(layers) > 1 and accepted < 0.005 and rejected < 0.01:
        advice = (
            f"almost nothing near the data, where only {accepted:.2%} of the auxiliary points "
            "fall. An MLP needs far fewer features: use head=linear."
        )
    elif rejected < 1e-4 and len(sample.x) >= 10_000:
        advice = (
            "almost nothing near the data: it tells auxiliary points apart too easily. "
            "Use fewer features, such as logits."
        )
    else:
        return
    warnings.warn(f"AOSR's head rejects {advice}", stacklevel=3)
