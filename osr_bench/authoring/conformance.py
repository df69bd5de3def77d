"""`methods check`: hold a method to the contract on a tiny made-up problem."""

import traceback
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from osr_bench.core import progress, registry
from osr_bench.dataset import Array, Known, Part
from osr_bench.evaluation.ranking import Sweep
from osr_bench.method import Inputs, Method, NetworkMethod, Prediction, Preset, Task
from osr_bench.models import fitted_state, guards
from osr_bench.models.guards import ContractError
from osr_bench.planning import own_networks
from osr_bench.planning.resolve import parse_params
from osr_bench.samples import settled_kind
from osr_bench.samples.rows import Rows
from osr_bench.training import building, hardware, presets, trial_step
from osr_bench.training.inference import FrozenNetwork, extract
from osr_bench.training.trainer import reseed

CLASSES = 4
SHAPES = {"images": (12, 12, 3), "vectors": (16,)}
_REAL_PRESETS: tuple[Preset, ...] = "fast", "strong", "paper"
_REAL_SHAPES = {"colour images": (32, 32, 3), "grey images": (28, 28, 1), "vectors": (16,)}


def check_method(method: str | type[Method]) -> dict[str, str | None]:
    """Train a method on a tiny made-up data set, and test it against the contract.

    Args:
        method: A name, "FILE.py:Class", or a `Method` subclass defined in a file.

    Returns:
        Each check's fault, or None where it passed. Checks stop at a failure that the rest need.
    """
    reference = method if isinstance(method, str) else registry.reference_to(method)
    plugin = registry.methods.load(reference)
    outcomes: dict[str, str | None] = {}
    with progress.unseen(), warnings.catch_warnings(action="ignore"):
        for kind in ["images"] if plugin.cls.images_only else SHAPES:
            trial = _Trial(plugin, SHAPES[kind])
            for index, (title, check) in enumerate(trial.checks().items()):
                fault = outcomes[f"{title} ({kind})"] = _fault(check)
                if fault and not index:
                    break
        if issubclass(plugin.cls, NetworkMethod):
            for preset, (kind, shape) in product(_REAL_PRESETS, _REAL_SHAPES.items()):
                if settled_kind(shape).is_image or not plugin.cls.images_only:
                    try_step = partial(_try_step, plugin, preset, shape)
                    outcomes[f"the {preset} preset's recipe ({kind})"] = _fault(try_step)
    return outcomes


def _planned(plugin: registry.Plugin[Method], preset: Preset, known: Known) -> Method:
    """With the task that a run would give it."""
    params = parse_params(plugin, {})
    task = Task.of(known, preset, presets.default_recipe(preset, known))
    method = plugin.cls(params, task)
    if isinstance(method, NetworkMethod) and own_networks.may_not_suit(method):
        return plugin.cls(
            params, replace(task, backbone=trial_step.suited(method) or task.backbone)
        )
    return method


def _try_step(plugin: registry.Plugin[Method], preset: Preset, shape: tuple[int, ...]) -> None:
    """The real network, optimiser and image sizes, as on CIFAR-10 or MNIST."""
    many = replace(Part.of(np.empty(0)), count=50_000)
    known = Known(tuple("0123456789"), shape, many, many, mirror=shape[-1] == 3)
    method = _planned(plugin, preset, known)
    assert isinstance(method, NetworkMethod)
    trial_step.try_step(method, method.recipe())


def _fault(check: Callable[[], object]) -> str | None:
    try:
        check()
    except ContractError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if "site-packages" not in frame.filename] or frames
        return f"{type(error).__name__}: {error} ({theirs[-1].filename}, line {theirs[-1].lineno})"
    return None


def _samples(shape: tuple[int, ...], count: int, seed: int, *, known: bool) -> tuple[Array, Array]:
    """Each class is a pattern plus noise. Unknowns are stronger noise around the patterns' mean.

    It must carry them farther from that mean than the patterns are: a briefly trained decoder
    draws little else, and would rebuild unknowns better than knowns.
    """
    patterns = np.random.RandomState(0).uniform(40, 215, (CLASSES, *shape))
    y = np.arange(count) % CLASSES
    centres, spread = (patterns[y], 12) if known else (patterns.mean(axis=0), 60)
    x = centres + np.random.RandomState(seed).normal(0, spread, (count, *shape))
    return x.clip(0, 255).astype(settled_kind(shape).dtype), y


class _Trial:
    def __init__(self, plugin: registry.Plugin[Method], shape: tuple[int, ...]) -> None:
        self.cls, self.params = plugin.cls, parse_params(plugin, {})
        self.train = _samples(shape, 400, 1, known=True)
        self.validation = _samples(shape, 100, 2, known=True)
        self.test = np.concatenate([_samples(shape, 60, 3, known=k)[0] for k in (True, False)])
        part = Part.of(*self.train)
        known = Known(tuple(map(str, range(CLASSES))), shape, part, part)
        self.planned = partial(_planned, plugin, "smoke", known)
        self.outliers = _samples(shape, 200, 4, known=False)[0]
        self.hardware = hardware.detect("cpu")

    @cached_property
    def task(self) -> Task:
        return self.planned().task

    def checks(self) -> dict[str, Callable[[], object]]:
        return {
            "fit and predict, with the right shapes and finite scores": lambda: self.expected,
            "score direction": self.direction,
            "batch independence": self.independence,
            "repeatability": self.repeatability,
            "save and load": self.round_trip,
        }

    def new(self, network: FrozenNetwork) -> Method:
        return self.cls(self.params, self.task, lambda: network)

    def trained(self) -> FrozenNetwork:
        method = self.cls(self.params, self.task)
        recipe = method.recipe() if isinstance(method, NetworkMethod) else self.task.backbone
        if isinstance(method, NetworkMethod) and method.starts_from_backbone:
            alone = building.BackboneAlone(self.task)
            backbone, _ = building.trained(alone, self.task.backbone, self.train, self.hardware)
            building.lend_backbone(method, None, backbone)
        outliers = Rows.of(self.outliers) if "auxiliary" in method.needs else None
        content, _ = building.trained(method, recipe, self.train, self.hardware, auxiliary=outliers)
        return building.frozen(method, recipe, content, self.hardware)

    def fitted(self, network: FrozenNetwork) -> Method:
        method = self.new(network)
        train, validation = (_inputs(network, *part) for part in (self.train, self.validation))
        if "auxiliary" in method.needs:
            train = replace(train, outliers=lambda: _inputs(network, self.outliers))
        reseed(0)
        method.fit(train, validation)
        return method

    def predicted(self, method: Method, x: Array) -> Prediction:
        assert isinstance(method.network, FrozenNetwork)
        inputs = _inputs(method.network, x)
        reseed(0)
        return guards.checked_prediction(method, inputs)

    @cached_property
    def method(self) -> Method:
        return self.fitted(self.trained())

    @cached_property
    def expected(self) -> Prediction:
        return self.predicted(self.method, self.test)

    def direction(self) -> None:
        known, unknown = np.split(self.expected.score, 2)
        auroc = Sweep.of(known, np.ones(len(known), bool), unknown).metrics()["auroc"]
        if auroc <= 0.5:
            raise ContractError(
                f"Unknowns must score higher, but the AUROC on easy ones is {auroc:.2f}."
            )
        if self.expected.reject is not None:
            known, unknown = np.split(self.expected.reject, 2)
            if known.sum() > unknown.sum():
                raise ContractError(
                    "`reject` must be true for unknowns, but more known samples have it."
                )

    def independence(self) -> None:
        for rows in (np.array([0]), np.array([len(self.test) - 1]), np.arange(70)[::-3]):
            alone = self.predicted(self.method, self.test[rows])
            self.same(alone, "A sample's {} depends on the other samples in its batch.", rows)

    def repeatability(self) -> None:
        again = self.predicted(self.fitted(self.trained()), self.test)
        self.same(again, "The same seed gave another {}. Seed your generators with `task.seed`.")

    def round_trip(self) -> None:
        assert isinstance(self.method.network, FrozenNetwork)
        restored, inputs = self.new(self.method.network), _inputs(self.method.network, self.test)
        fitted_state.load(restored, fitted_state.encode(self.method))
        if fitted_state.may_lose(self.method) and (
            fault := fitted_state.loss_in(self.method, restored, inputs)
        ):
            raise ContractError(fault)
        self.same(self.predicted(restored, self.test), "The {} changed after `save` and `load`.")

    def same(self, other: Prediction, message: str, rows: Array | slice = slice(None)) -> None:
        for name, expected in vars(self.expected).items():
            if expected is not None:
                tolerance = 1e-5 * np.ptp(expected) if name == "score" else 0
                if not np.allclose(getattr(other, name), expected[rows], 0, tolerance):
                    raise ContractError(message.format(f"`{name}`"))


def _inputs(network: FrozenNetwork, x: Array, y: Array | None = None) -> Inputs:
    return guards.inputs_of(extract(network, x), lambda: x, y)
