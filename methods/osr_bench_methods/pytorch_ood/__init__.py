"""Offer the detectors of the library pytorch-ood as methods, named `pytorch-ood:NAME`."""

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
# These parameters have no usable default in the library, so they are declared here.
_ADDED_FIELDS: dict[str, Any] = {
    "DICE": {"p": (float, Field(0.7, description="share of the weights that are dropped"))},
    "ViM": {"d": (int | None, Field(None, description="by default half the embedding's width"))},
    "Gram": {"orders": (int, Field(10, ge=1, description="highest power"))},
    "GEN": {"M": (int | None, None)},
}


def method_named(name: str) -> type[Method]:
    """Return the method that runs the detector of this name."""
    detectors = _detectors()
    if not name:
        usable = ", ".join(sorted(detectors.keys() - REFUSED.keys(), key=str.casefold))
        raise UsageError(f"Name a detector, as in pytorch-ood:KNN. There are: {usable}.")
    name = choose("detector of pytorch-ood", name, detectors)
    if name in REFUSED:
        raise UsageError(f"pytorch-ood:{name} cannot run here, as {REFUSED[name]}.")
    return _method(name)


def _detectors() -> dict[str, type]:
    """Return the library's detector classes by their names."""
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
    """Make the method class for a detector."""
    from osr_bench_methods.pytorch_ood.methods import wrapper_for

    detector: Any = _detectors()[name]
    release = version("pytorch-ood")
    wrapper: Any = wrapper_for(detector)
    members = {
        "__module__": __name__,
        "__doc__": f"{name} of pytorch-ood {release}, whose documentation explains its parameters.",
        "detector_class": detector,
        "Params": _params_class(name, detector),
        "version": _method_version(release),
    }
    # If a method has no `fit`, the harness does not even read the training set.
    if detector.requires_fit:
        members["fit"] = wrapper.fit_detector
    return type(name, (wrapper,), members)


def _params_class(name: str, detector: type) -> type[Params]:
    """Return parameters for the detector's arguments that default to text or a number."""
    fields: dict[str, Any] = {}
    for argument in inspect.signature(detector).parameters.values():
        if isinstance(argument.default, str | int | float):
            fields[argument.name] = (type(argument.default), argument.default)
    fields |= _ADDED_FIELDS.get(name, {})
    return create_model("Params", __base__=Params, **fields)


def _method_version(release: str) -> int:
    """Return a version that includes the library's release, which may change the numbers."""
    numbers = [int(digits) for digits in re.findall(r"\d+", release)]
    major, minor, patch = [*numbers, 0, 0][:3]
    return ((ADAPTER_VERSION * 100 + major) * 100 + minor) * 100 + patch
