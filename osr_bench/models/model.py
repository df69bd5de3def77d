"""Label new samples with a fitted model, as in evaluation."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from osr_bench.core import progress
from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import rejected
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.models import fitted_state, guards
from osr_bench.models.files import ModelFiles, task_of
from osr_bench.models.new_samples import reader_for
from osr_bench.results import migrate
from osr_bench.training import building, hardware, switches
from osr_bench.training.inference import extract

UNKNOWN = "unknown"


class Model:
    """A fitted model, as `osr_bench.load_model` returns it.

    Attributes:
        classes: The names of the known classes.
        shape: The shape of one sample: (height, width, channels) or (features,).
        threshold: The score above which the calibrated decision rejects, at the model's own rate.
    """

    def __init__(self, files: ModelFiles, device: str = "auto") -> None:
        with files.guarded():
            try:
                self._load(files, device)
            except (AttributeError, KeyError) as error:
                if not files.is_export:
                    raise
                raise UsageError(
                    f"The model in {files.state.parent} cannot be built as its card describes it "
                    f"({type(error).__name__}: {error}). Export the model again."
                ) from error

    def _load(self, files: ModelFiles, device: str) -> None:
        card, spec = files.card, files.card.spec
        cls = files.method_class()
        self.classes = spec.dataset.classes
        self.shape = spec.dataset.shape
        self.features = spec.dataset.features
        self.threshold = card.threshold
        self._card = card
        self._reader = reader_for(spec)
        self._warned_points: set[OperatingPoint] = set()
        machine = hardware.detect(device, compile=False).for_samples(self.shape, spec.recipe)
        task = task_of(spec, card.backbone_recipe, str(machine.device))
        self.method = cls(cls.Params.model_validate(spec.params), task, lambda: self.network)
        with torch.random.fork_rng([]):  # The caller's random numbers go on undisturbed.
            self.network = building.frozen_network(
                self.method,
                spec.recipe,
                files.network.read_bytes(),
                machine,
                files.checked_design(),
                migrate.network_state,
            )
        self.network.padded = False
        fitted_state.load(self.method, files.state.read_bytes())

    def predict(
        self, samples: Any, decision: str | None = None, accept: Rate = None
    ) -> pd.DataFrame:
        """Label samples. Their scores are those of the evaluation, up to rounding.

        Args:
            samples: A file, a folder, a PIL image, an array or a tensor, or a list of those.
                Images may have any size, and their channels first or last. Their values are
                integers from 0 to 255 or floats from 0 to 1, with no normalisation. A model of
                given outputs takes a dict of "logits" and "embeddings".
            decision: "native" for the method's own rule, or "calibrated" or "conformal" for a
                threshold. The default is native, or the decision that the model was exported with.
            accept: The share of known samples that a threshold is to accept. Without a
                `decision`, it asks for a threshold.

        Returns:
            A row for each sample: its `label` (a class or "unknown"), its `score` (higher is more
            unknown) and the `nearest` known class.
        """
        point = self._card.operating_point(decision, accept)
        threshold = self._card.threshold_at(point)
        if threshold == self._card.threshold:
            threshold = self.threshold  # The user may have changed this attribute.
        if point not in self._warned_points:
            self._warned_points.add(point)
            self._card.warn_of(point)
        names, x = self._reader.read(samples)
        with progress.only_on_a_terminal(), switches.exact_float32():
            outputs = extract(self.network, x, "predicting")
            guards.check_finite(outputs)
            load_samples = (lambda: x) if self.method.task.kind.has_samples else None
            inputs = guards.inputs_of(outputs, load_samples)
            prediction = guards.checked_prediction(self.method, inputs)
        nearest = np.array(self.classes)[prediction.label]
        label = np.where(rejected(prediction, point.decision, threshold), UNKNOWN, nearest)
        return pd.DataFrame({"label": label, "score": prediction.score, "nearest": nearest}, names)
