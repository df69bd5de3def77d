"""Declare AOSR's parameters, which the methods and the scikit-learn estimator share."""

from typing import Literal

from pydantic import Field

from osr_bench.method import Params


class RiskParams(Params):
    """The parameters of the auxiliary points, of their weights and of the head's training."""

    beta: float = Field(0.05, gt=0, description="β: mass where the known density vanishes")
    alpha: float | None = Field(
        None, gt=0, lt=1, description="α: a fixed share of risk for unknowns; none adapts μ"
    )
    quantile: float = Field(0.9, gt=0, le=1, description="t: τ is this quantile of ŵ on T")
    ratio: float = Field(3.0, gt=0, le=100, description="auxiliary points per training sample")
    widen: float = Field(
        1.2, ge=1, description="width of the auxiliary box, relative to the data's"
    )
    estimator: Literal["forest", "kulsif"] = Field(
        "forest", description="how the weight ŵ is estimated"
    )
    trees: int = Field(100, ge=1, description="trees in the isolation forest")
    rank: int = Field(500, ge=2, le=10_000, description="rank of KuLSIF's kernel approximation")
    weighting: Literal["paper", "notebook"] = Field("paper", description="L⁻, or 1 − ŵ up to τ")
    head: Literal["linear", "mlp"] = Field("linear", description="the (C + 1)-way classifier")
    hidden: int = Field(64, ge=1, description="units in each of the MLP's two hidden layers")
    solver: Literal["adam", "lbfgs"] = Field("adam", description="minibatches, or full batches")
    steps: int = Field(1500, ge=1, description="steps of the solver")


class PenalisedParams(RiskParams):
    """The parameters of a head that reads the backbone's logits."""

    penalty: float = Field(
        100.0, ge=0, description="λ: holds a linear head on logits near the backbone"
    )
