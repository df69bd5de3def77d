"""Fit AOSR's head to features."""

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
class FittedHead:
    """The result of fitting AOSR.

    Attributes:
        layers: The head's layers, which take raw features.
        tau: τ, the weight ŵ above which L⁻ falls.
        mu: μ, the weight of the auxiliary points' loss at the end of the fit.
        rejected: The share of the training samples that the head rejects.
    """

    layers: list[Array]
    tau: float
    mu: float
    rejected: float


def weighted_sample(
    x: Array, y: Array, domain: Domain, params: RiskParams, seed: int, device: str
) -> tuple[risk.Sample, float, float | None]:
    """Draw and weight the auxiliary points.

    Returns:
        The sample on which the proxy risk is computed, τ, and the μ that α fixes. Without α, μ is
        None.
    """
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
) -> FittedHead:
    """Fit the (C + 1)-way head.

    A `penalty` holds a linear head near the backbone, whose logits must be the first columns of
    `x`. The penalty is divided by the number of samples, so plentiful data outweighs it.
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
    return FittedHead([domain.absorb(first), *rest], tau, float(mu), rejected)


def _warn_if_degenerate(rejected: float, sample: risk.Sample, layers: list[torch.Tensor]) -> None:
    """Warn if the head rejects almost everything or almost nothing.

    `rejected` is a share of the training samples, and `accepted` a share of the auxiliary points.
    """
    auxiliary_as_known = replace(sample, x=sample.auxiliary)
    accepted = 1 - float(auxiliary_as_known.rejected_share(layers))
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
