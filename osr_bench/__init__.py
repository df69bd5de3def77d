"""osr-bench: a benchmark harness for open-set recognition.

Names are imported on first use, so that the command line starts without NumPy or torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_EXPORTS = {
    "osr_bench.api.method_search": ("select",),
    "osr_bench.api.bundles": ("bundle", "repeat"),
    "osr_bench.api.data": ("fetch_data", "import_data"),
    "osr_bench.api.figures": ("openness", "per_class", "plot"),
    "osr_bench.api.models": ("calibrate", "export_model", "load_model", "monitor"),
    "osr_bench.api.reports": ("compare", "leaderboard", "load_results", "table", "verify"),
    "osr_bench.api.running": ("reproduce", "run"),
    "osr_bench.api.scores": ("evaluate",),
    "osr_bench.api.studies": ("audit", "theory"),
    "osr_bench.authoring.conformance": ("check_method",),
    "osr_bench.authoring.scaffold": ("new_method",),
    "osr_bench.backbone": ("Backbone", "Preprocessing", "Published"),
    "osr_bench.errors": ("OsrBenchError", "RunFailed", "UsageError"),
    "osr_bench.method": (
        "Batch",
        "Inputs",
        "Method",
        "NetworkMethod",
        "Params",
        "Prediction",
        "Step",
        "Task",
    ),
    "osr_bench.recipe": ("Recipe",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'osr_bench' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
