"""Carry out one job: network, fit, predict, record."""

import platform
import time
import warnings
from functools import cache as memoised
from importlib.metadata import version
from typing import Any

import torch

import osr_bench
from osr_bench import progress, registry
from osr_bench.data.split import labels
from osr_bench.data.store import DataStore
from osr_bench.dataset import Part
from osr_bench.errors import OsrBenchError, Unavailable, UsageError
from osr_bench.evaluation.metrics import THRESHOLD_RULE, calibrate
from osr_bench.files import locked
from osr_bench.method import Inputs, Method, Prediction
from osr_bench.runs import cache, guards, model_files
from osr_bench.runs import predictions as stored
from osr_bench.runs import record as records
from osr_bench.runs.job import Job, Place, now
from osr_bench.runs.networks import CachedNetwork
from osr_bench.runs.problems import Problem
from osr_bench.runs.record import Cell, Record
from osr_bench.runs.results import ResultsFolder
from osr_bench.training import hardware as devices
from osr_bench.training.loop import reseed


def execute(job: Job, place: Place, *, network_only: bool = False) -> tuple[str, ...]:
    """Returns the warnings that came up."""
    if place.threads:
        torch.set_num_threads(place.threads)
    hardware = devices.detect(
        place.device, compile=place.compile, deterministic=place.deterministic
    )
    with hardware.selected(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        run = _Run(job, place, hardware, caught)
        if network_only:
            run.network.ensure(run.train)
        else:
            with locked(cache.model_folder(place.cache, job.key)):
                run.complete()
        return run.warnings()


class _Run:
    def __init__(
        self,
        job: Job,
        place: Place,
        hardware: devices.Hardware,
        caught: list[warnings.WarningMessage],
    ) -> None:
        self.job, self.place, self.hardware, self.caught = job, place, hardware, caught
        self.problem = Problem.open(
            job.request.data, DataStore(place.data, offline=True), place.cache
        )
        self.cls = registry.methods.load(job.request.method).cls
        if (
            self.problem.spec != job.spec.dataset
            or registry.source_hash(self.cls) != job.source_hash
        ):
            raise OsrBenchError(
                "The data or the method changed after this run was planned. Run again."
            )
        self.train, self.validation = self.problem.splits(job.spec.recipe.max_samples)
        self.network = CachedNetwork(job, self.new_method(), self.problem, place.cache, hardware)
        self.folder = cache.model_folder(place.cache, job.key)
        self.seconds = {"fit": 0.0, "predict": 0.0}

    def new_method(self) -> Method:
        params = self.cls.Params.model_validate(self.job.spec.params)
        return self.cls(
            params, self.job.task(str(self.hardware.device)), lambda: self.network.frozen
        )

    def warnings(self) -> tuple[str, ...]:
        shown = (w for w in self.caught if issubclass(w.category, UserWarning | RuntimeWarning))
        return tuple(dict.fromkeys(str(warning.message) for warning in shown))

    def complete(self) -> None:
        job, earlier = self.job, self.earlier_record()
        if earlier and job.is_done(earlier) and not self.place.force:
            return
        self.network.ensure(self.train, afresh=self.place.force and self.is_edited(earlier))
        state = None
        if earlier and not self.place.force:
            state = model_files.cached_state(self.folder, earlier, self.network.about["digest"])
        fresh = state is None
        if state is None:
            state = self.fit()
        # Always predict with a restored copy: what is evaluated is then what `predict` will load.
        method = self.new_method()
        method.load(state)
        validation = self.predict(method, self.validation, "validation")
        predictions, cells = self.evaluate(method, validation, earlier)
        record = self.record(predictions, cells, earlier, fresh=fresh)
        model_files.save(self.folder, job, record, state, self.network.about["digest"])
        ResultsFolder(self.place.results).write(record, job.record_path)
        if earlier and earlier.predictions[:8] != record.predictions[:8]:
            stored.path_of(job.record_path, earlier.predictions).unlink(missing_ok=True)

    def earlier_record(self) -> Record | None:
        try:
            found = records.read(self.job.record_path)
        except records.NewerFormat:
            raise
        except UsageError:
            return None
        return found if isinstance(found, Record) and found.key == self.job.key else None

    def is_edited(self, earlier: Record | None) -> bool:
        """Whether the code that trains this run's network may differ from that in the cache."""
        return self.job.spec.own_network and not (
            earlier and earlier.source_hash == self.job.source_hash
        )

    def inputs(self, part: Part, name: str, *, labelled: bool = False) -> Inputs:
        y = labels(self.problem.checked(part, labelled=True)) if labelled else None
        return guards.inputs_of(self.network.outputs(part, name), lambda: part.load().x, y)

    def fit(self) -> dict[str, Any]:
        train = self.inputs(self.train, "the training set", labelled=True)
        validation = self.inputs(self.validation, "the validation set", labelled=True)
        method = self.new_method()
        with progress.track("fitting"):
            reseed(self.job.spec.seed)
            started = time.perf_counter()
            method.fit(train, validation)
            self.seconds["fit"] = time.perf_counter() - started
        return guards.checked_state(method)

    def predict(self, method: Method, part: Part, name: str) -> Prediction:
        inputs = self.inputs(part, name)
        with progress.track(f"predicting {name}"):
            reseed(self.job.spec.seed)
            started = time.perf_counter()
            prediction = guards.checked_prediction(method, inputs)
            self.seconds["predict"] += time.perf_counter() - started
        return prediction

    def kept(self, earlier: Record | None, validation: Prediction) -> stored.Predictions | None:
        """The earlier predictions, if they came from this very model."""
        if not earlier or earlier.fingerprint != stored.fingerprint(validation):
            return None
        try:
            return stored.load(earlier, self.job.record_path)
        except UsageError:
            return None

    def evaluate(
        self, method: Method, validation: Prediction, earlier: Record | None
    ) -> tuple[stored.Predictions, dict[str, Cell]]:
        job, test = self.job, self.problem.known.test
        kept = self.kept(earlier, validation)
        reuse = kept is not None and not self.place.force
        cells = dict(earlier.cells) if earlier and kept else {}
        unknown = dict(kept.unknown) if kept else {}
        known = kept.known if kept and reuse else self.predict(method, test, "the test set")
        y = labels(self.problem.checked(test, labelled=True))
        predictions = stored.Predictions(y, validation, known, unknown)
        for name in dict.fromkeys([*job.unknown, *(earlier.cells if earlier else ())]):
            if reuse and name in cells and job.unknown.get(name) in (None, cells[name].digest):
                continue
            if (part := self.unknown_part(name, replaceable=name in cells)) is not None:
                unknown[name] = self.predict(method, part, name)
                measured = predictions.measure(
                    name, method.task.n_classes, calibrate(validation.score)
                )
                cells[name] = Cell(
                    digest=part.digest,
                    family=part.family,
                    preprocessing=part.preprocessing,
                    **measured,
                )
        return predictions, cells

    def unknown_part(self, name: str, *, replaceable: bool) -> Part | None:
        try:
            return self.problem.unknown(name)
        except (Unavailable, KeyError):
            if name in self.job.unknown:
                raise
            if replaceable:
                return None
            raise OsrBenchError(
                f"{self.job.record_path} has a result on {name}, which is not on this machine and "
                "would be lost. Import that set, or use another --results folder."
            ) from None

    def record(
        self,
        predictions: stored.Predictions,
        cells: dict[str, Cell],
        earlier: Record | None,
        *,
        fresh: bool,
    ) -> Record:
        job, native = self.job, predictions.validation.reject
        if native is not None and cells:
            _warn_of_extremes(predictions)
        columns = tuple(dict.fromkeys([*(earlier.columns if earlier else ()), *job.columns]))
        reasons = (earlier.missing if earlier else {}) | job.missing
        before = earlier if earlier and not fresh else None
        seconds = {**self.seconds, "features": self.network.extraction_seconds}
        seconds = {k: v + (before.seconds.get(k, 0) if before else 0) for k, v in seconds.items()}
        return Record(
            key=job.key,
            spec=job.spec,
            request=job.request,
            created=now(),
            source_hash=before.source_hash if before else job.source_hash,
            fingerprint=stored.fingerprint(predictions.validation),
            threshold=calibrate(predictions.validation.score),
            threshold_rule=THRESHOLD_RULE,
            own_rule=native is not None,
            columns=columns,
            cells={name: cells[name] for name in columns if name in cells},
            missing={name: reasons[name] for name in columns if name not in cells},
            predictions=predictions.save(job.record_path),
            seconds={
                k: round(v, 3)
                for k, v in {"training": self.network.about["seconds"], **seconds}.items()
            },
            hardware=self.hardware.describe(),
            trained_on=self.network.about["hardware"],
            versions=_versions(),
            caveat=self.problem.dataset.caveat,
            warnings=tuple(dict.fromkeys([*(before.warnings if before else ()), *self.warnings()])),
        )


def _warn_of_extremes(predictions: stored.Predictions) -> None:
    sets = predictions.known, *predictions.unknown.values()
    shares = [p.reject.mean() for p in sets if p.reject is not None]
    if min(shares) > 0.99 or max(shares) < 0.01:
        amount = "everything" if min(shares) > 0.99 else "nothing"
        warnings.warn(f"The method's own rule rejects almost {amount}.", stacklevel=1)


@memoised
def _versions() -> dict[str, str]:
    libraries = {
        name: version(name) for name in ("torch", "numpy", "scipy", "scikit-learn", "pillow")
    }
    return {"osr-bench": osr_bench.__version__, "python": platform.python_version(), **libraries}
