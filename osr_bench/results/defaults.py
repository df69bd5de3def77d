"""Find the changed settings that a record's label hides, as a tuned run posing as a default one.

From format 2 on, the checksum covers the label. For format 1 we ask the installed method and
preset what their defaults are. A record never makes us run a file that it names.
"""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from osr_bench.core import registry
from osr_bench.core.user_code import trust
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Known, Part, Samples
from osr_bench.errors import OsrBenchError
from osr_bench.method import Method, NetworkMethod, Task
from osr_bench.recipe import Recipe
from osr_bench.results.labels import show_value
from osr_bench.results.record import Record
from osr_bench.training import presets

_FROM_THE_DATA = {"epochs", "batch_size", "flip", "mirror_average"}


def hidden_changes(record: Record) -> list[str]:
    """None can be found if the method is not installed in the record's version."""
    spec = record.spec
    is_installed = record.request.method == spec.method and registry.methods.has(spec.method)
    if record.checksum or not is_installed:
        return []
    with suppress(OsrBenchError, ValidationError), trust.only((), "The record"):
        cls = registry.methods.load(spec.method).cls
        known = spec.version in (cls.version, *cls.compatible_versions)
        if known and spec.training_version <= presets.TRAINING_VERSION:
            return [f"its label does not show that {change}" for change in _hidden(record, cls)]
    return []


def _hidden(record: Record, cls: type[Method]) -> Iterator[str]:
    spec, request = record.spec, record.request
    params = cls.Params.model_validate(spec.params)
    defaults = cls.Params(**(cls.former_defaults if spec.version != cls.version else {}))
    for name, value in params:
        if value != getattr(defaults, name) and name not in request.params:
            yield f"{name} is {show_value(spec.params[name])}"
    known, skipped = _known(record)
    usual = presets.default_recipe(spec.preset, known)
    if issubclass(cls, NetworkMethod):
        usual = cls(params, Task(len(known.classes), known.shape, spec.preset, usual)).recipe()
    else:
        usual = _of_the_release(usual, record, known.shape)
    for name, value in spec.recipe:
        if value != getattr(usual, name) and name not in {*request.recipe, *skipped}:
            yield f"the recipe's {name} is {show_value(value)}"


def _of_the_release(default: Recipe, record: Record, shape: tuple[int, ...]) -> Recipe:
    """The defaults that release 0.1.0 had for that network and those starting weights."""
    used = record.spec.recipe
    network = used.network if record.request.backbone else default.network
    usual = presets.with_network(default, network).changed(weights=used.weights)
    if used.pretrained:
        return usual.changed(pretrained=True, lr=5e-4, input_size=max(64, *shape[:2]))
    return usual.changed(epochs=0) if used.weights else usual


def _known(record: Record) -> tuple[Known, set[str]]:
    """The record's data if it is here. Else a blank, and the fields that cannot then be judged."""
    data = record.spec.dataset
    if registry.datasets.has(record.request.data.reference):
        with suppress(OsrBenchError):
            store = DataStore(offline=True)
            opened = OpenedDataset.open(record.request.data, store)
            if opened.spec == data:
                return opened.known, set()

    def absent() -> Samples:
        raise AssertionError("Recipes depend on the number of samples alone.")

    blank = Part(data.train, 10_000, absent)
    return Known(data.classes, data.shape, blank, blank), _FROM_THE_DATA
