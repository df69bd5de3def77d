"""Hold a method to the contract on a tiny made-up problem, for `methods check`."""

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
    with progress.hidden(), warnings.catch_warnings(action="ignore"):
        outcomes = _check_contract(plugin)
        if issubclass(plugin.cls, NetworkMethod):
            outcomes |= _check_real_recipes(plugin)
    return outcomes


def _check_contract(plugin: registry.Plugin[Method]) -> dict[str, str | None]:
    """Run a trial on each kind of sample that the method takes, and return each check's fault."""
    kinds = ["images"] if plugin.cls.images_only else list(SHAPES)
    outcomes = {}
    for kind in kinds:
        trial = _Trial(plugin, SHAPES[kind])
        for index, (title, check) in enumerate(trial.checks().items()):
            fault = _fault(check)
            outcomes[f"{title} ({kind})"] = fault
            if fault and index == 0:  # The other checks need the first check's predictions.
                break
    return outcomes


def _check_real_recipes(plugin: registry.Plugin[Method]) -> dict[str, str | None]:
    """Try a training step with each real preset and shape, and return each step's fault."""
    outcomes = {}
    for preset, (kind, shape) in product(_REAL_PRESETS, _REAL_SHAPES.items()):
        if settled_kind(shape).is_image or not plugin.cls.images_only:
            try_step = partial(_try_step, plugin, preset, shape)
            outcomes[f"the {preset} preset's recipe ({kind})"] = _fault(try_step)
    return outcomes


def _planned_method(plugin: registry.Plugin[Method], preset: Preset, known: Known) -> Method:
    """Return an instance of the method, with the task that a run would give it."""
    params = parse_params(plugin, {})
    task = Task.of(known, preset, presets.default_recipe(preset, known))
    method = plugin.cls(params, task)
    if isinstance(method, NetworkMethod) and own_networks.may_not_suit(method):
        recipe = trial_step.suitable_recipe(method) or task.backbone
        return plugin.cls(params, replace(task, backbone=recipe))
    return method


def _try_step(plugin: registry.Plugin[Method], preset: Preset, shape: tuple[int, ...]) -> None:
    """Take a step with the real network, optimiser and image sizes, as on CIFAR-10 or MNIST."""
    large_part = replace(Part.of(np.empty(0)), count=50_000)
    known = Known(tuple("0123456789"), shape, large_part, large_part, mirror=shape[-1] == 3)
    method = _planned_method(plugin, preset, known)
    assert isinstance(method, NetworkMethod)
    trial_step.try_step(method, method.recipe())


def _fault(check: Callable[[], object]) -> str | None:
    """Run a check, and return what went wrong, or None if the check passed."""
    try:
        check()
    except ContractError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        outside_libraries = [frame for frame in frames if "site-packages" not in frame.filename]
        last = (outside_libraries or frames)[-1]
        return f"{type(error).__name__}: {error} ({last.filename}, line {last.lineno})"
    return None


def _samples(shape: tuple[int, ...], count: int, seed: int, *, known: bool) -> tuple[Array, Array]:
    """Return made-up samples and their labels.

    Each known class is a pattern plus noise. Unknowns are stronger noise around the patterns' mean.
    That noise must carry the unknowns farther from the mean than the patterns are: a briefly
    trained decoder draws little but the mean, and would rebuild unknowns better than knowns.
    """
    patterns = np.random.RandomState(0).uniform(40, 215, (CLASSES, *shape))
    y = np.arange(count) % CLASSES
    centres = patterns[y] if known else patterns.mean(axis=0)
    spread = 12 if known else 60
    x = centres + np.random.RandomState(seed).normal(0, spread, (count, *shape))
    return x.clip(0, 255).astype(settled_kind(shape).dtype), y


class _Trial:
    """The checks of one method on one shape of sample. A check raises an error if it fails.

    The method is built and trained on first use, so that its errors arise inside a check.
    """

    def __init__(self, plugin: registry.Plugin[Method], shape: tuple[int, ...]) -> None:
        self.cls = plugin.cls
        self.params = parse_params(plugin, {})
        self.train = _samples(shape, 400, seed=1, known=True)
        self.validation = _samples(shape, 100, seed=2, known=True)
        known_test, _ = _samples(shape, 60, seed=3, known=True)
        unknown_test, _ = _samples(shape, 60, seed=3, known=False)
        self.test = np.concatenate([known_test, unknown_test])
        part = Part.of(*self.train)
        known = Known(tuple(map(str, range(CLASSES))), shape, part, part)
        self.plan_method = partial(_planned_method, plugin, "smoke", known)
        self.outliers, _ = _samples(shape, 200, seed=4, known=False)
        # A trial does not load our CPU kernels, so its training must not warn that they are absent.
        self.hardware = replace(hardware.detect("cpu"), prefers_fused=False)

    @cached_property
    def task(self) -> Task:
        return self.plan_method().task

    def checks(self) -> dict[str, Callable[[], object]]:
        return {
            "fit and predict, with the right shapes and finite scores": lambda: self.expected,
            "score direction": self.check_direction,
            "batch independence": self.check_independence,
            "repeatability": self.check_repeatability,
            "save and load": self.check_round_trip,
        }

    def new_method(self, network: FrozenNetwork) -> Method:
        return self.cls(self.params, self.task, lambda: network)

    def train_network(self) -> FrozenNetwork:
        method = self.cls(self.params, self.task)
        recipe = method.recipe() if isinstance(method, NetworkMethod) else self.task.backbone
        if isinstance(method, NetworkMethod) and method.starts_from_backbone:
            trainer = building.PlaceholderMethod(self.task)
            backbone, _ = building.train_network(
                trainer, self.task.backbone, self.train, self.hardware
            )
            building.lend_backbone(method, None, backbone)
        outliers = Rows.of(self.outliers) if "auxiliary" in method.needs else None
        content, _ = building.train_network(
            method, recipe, self.train, self.hardware, auxiliary=outliers
        )
        return building.frozen_network(method, recipe, content, self.hardware)

    def fit_method(self, network: FrozenNetwork) -> Method:
        method = self.new_method(network)
        train = _inputs(network, *self.train)
        validation = _inputs(network, *self.validation)
        if "auxiliary" in method.needs:
            train = replace(train, outliers=lambda: _inputs(network, self.outliers))
        reseed(0)
        method.fit(train, validation)
        return method

    def predict(self, method: Method, x: Array) -> Prediction:
        assert isinstance(method.network, FrozenNetwork)
        inputs = _inputs(method.network, x)
        reseed(0)
        return guards.checked_prediction(method, inputs)

    @cached_property
    def method(self) -> Method:
        return self.fit_method(self.train_network())

    @cached_property
    def expected(self) -> Prediction:
        """Return the first fit's prediction of the test samples, which every check starts from."""
        return self.predict(self.method, self.test)

    def check_direction(self) -> None:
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

    def check_independence(self) -> None:
        for rows in (np.array([0]), np.array([len(self.test) - 1]), np.arange(70)[::-3]):
            prediction = self.predict(self.method, self.test[rows])
            message = "A sample's {} depends on the other samples in its batch."
            self.require_same(prediction, message, rows)

    def check_repeatability(self) -> None:
        again = self.predict(self.fit_method(self.train_network()), self.test)
        message = "The same seed gave another {}. Seed your generators with `task.seed`."
        self.require_same(again, message)

    def check_round_trip(self) -> None:
        assert isinstance(self.method.network, FrozenNetwork)
        restored = self.new_method(self.method.network)
        inputs = _inputs(self.method.network, self.test)
        fitted_state.load(restored, fitted_state.encode(self.method))
        if fitted_state.unsaved_attributes(self.method):
            fault = fitted_state.lost_state_warning(self.method, restored, inputs)
            if fault:
                raise ContractError(fault)
        prediction = self.predict(restored, self.test)
        self.require_same(prediction, "The {} changed after `save` and `load`.")

    def require_same(
        self, prediction: Prediction, message: str, rows: Array | slice = slice(None)
    ) -> None:
        """Raise an error unless the prediction matches these rows of the expected prediction.

        The name of the field that differs takes the place of {} in `message`.
        """
        for name, expected in vars(self.expected).items():
            if expected is not None:
                tolerance = 1e-5 * np.ptp(expected) if name == "score" else 0
                actual = getattr(prediction, name)
                if not np.allclose(actual, expected[rows], rtol=0, atol=tolerance):
                    raise ContractError(message.format(f"`{name}`"))


def _inputs(network: FrozenNetwork, x: Array, y: Array | None = None) -> Inputs:
    return guards.inputs_of(extract(network, x), lambda: x, y)
