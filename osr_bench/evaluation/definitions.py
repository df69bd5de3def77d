"""The metrics' names and meanings. Apart from their code, so that tables need no NumPy."""

from dataclasses import dataclass

DECISIONS = ("native", "calibrated")  # those that a record holds in full


@dataclass(frozen=True)
class Metric:
    title: str
    meaning: str
    needs_decision: bool = False
    higher_is_better: bool = True


METRICS = {
    "macro_f1": Metric("Macro-F1", "mean F1 of the known classes and the unknown class", True),
    "known_recall": Metric("Known recall", "share of known samples accepted", True),
    "unknown_recall": Metric("Unknown recall", "share of unknown samples rejected", True),
    "floor": Metric("Never-reject floor", "macro-F1 of the same classifier with rejection off"),
    "accuracy": Metric("Closed-set accuracy", "on known samples, with rejection off"),
    "auroc": Metric("AUROC", "chance that an unknown outscores a known sample; ties count half"),
    "aupr_in": Metric("AUPR-in", "average precision with known samples positive"),
    "aupr_out": Metric("AUPR-out", "average precision with unknown samples positive"),
    "aupr_in_trapezoid": Metric(
        "AUPR-in (trapezoid)", "area under the precision-recall curve with known samples positive"
    ),
    "aupr_out_trapezoid": Metric(
        "AUPR-out (trapezoid)",
        "area under the precision-recall curve with unknown samples positive",
    ),
    "fpr95_known_positive": Metric(
        "FPR95 (known positive)",
        "share of unknowns accepted when 95% of known samples are",
        higher_is_better=False,
    ),
    "fpr95_unknown_positive": Metric(
        "FPR95 (unknown positive)",
        "share of known samples rejected when 95% of unknowns are",
        higher_is_better=False,
    ),
    "oscr": Metric("OSCR", "area under correct classification against unknowns accepted"),
}

# The others do not depend on how many of the samples are unknown.
WEIGHTED = ("macro_f1", "floor", "aupr_in", "aupr_out", "aupr_in_trapezoid", "aupr_out_trapezoid")
