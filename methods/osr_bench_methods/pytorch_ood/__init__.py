"""The detectors of the library pytorch-ood, as methods: `--method pytorch-ood:NAME`."""

import inspect
import re
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import Field, create_model

from osr_bench.errors import UsageError, choose
from osr_bench.method import Method, Params

ADAPTER_VERSION = 1
REFUSED = {
    "MCM": "it needs a text encoder's embeddings of the class names",
    "WeightedEBO": "it needs weights that its own loss has trained",
}
# Settings for which the library has no default, with ours.
_OURS: dict[str, Any] = {
    "DICE": {"p": (float, Field(0.7, description="share of the weights that are dropped"))},
    "ViM": {"d": (int | None, Field(None, description="by default half the embedding's width"))},
    "Gram": {"orders": (int, Field(10, ge=1, description="highest power"))},
    "GEN": {"M": (int | None, None)},
}


def method_named(name: str) -> type[Method]:
    detectors = _detectors()
    if not name:
        usable = ", ".join(sorted(detectors.keys() - REFUSED.keys(), key=str.casefold))
        raise UsageError(f"Name a detector, as in pytorch-ood:KNN. There are: {usable}.")
    name = choose("detector of pytorch-ood", name, detectors)
    if name in REFUSED:
        raise UsageError(f"pytorch-ood:{name} cannot run here, as {REFUSED[name]}.")
    return _method(name)


def _detectors() -> dict[str, type]:
    try:
        from pytorch_ood import api, detector
    except ImportError as error:
        raise UsageError(
            f"pytorch-ood's detectors need `pip install 'osr-bench[pytorch-ood]'` ({error})."
        ) from None
    classes = inspect.getmembers(detector, inspect.isclass)
    return {name: cls for name, cls in classes if issubclass(cls, api.Detector)}


@cache
def _method(name: str) -> type[Method]:
    from osr_bench_methods.pytorch_ood.methods import method_members

    detector, release = _detectors()[name], version("pytorch-ood")
    fields: dict[str, Any] = {
        key: (type(one.default), one.default)
        for key, one in inspect.signature(detector).parameters.items()
        if isinstance(one.default, str | int | float)
    }
    major, minor, patch = map(int, [*re.findall(r"\d+", release), "0", "0"][:3])
    members = {
        "__module__": __name__,
        "__doc__": f"{name} of pytorch-ood {release}, whose documentation explains its parameters.",
        "detector_class": detector,
        "Params": create_model("Params", __base__=Params, **fields | _OURS.get(name, {})),
        # Another release may give other numbers, so it makes other runs.
        "version": ((ADAPTER_VERSION * 100 + major) * 100 + minor) * 100 + patch,
    }
    kind, fitting = method_members(detector)
    return type(name, (kind,), members | fitting)
