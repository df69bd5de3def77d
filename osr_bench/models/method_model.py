"""Rebuild a fitted method and its network from a model's files."""

import torch
from torch import Tensor, nn

from osr_bench.backbones.text_encoder import TextEncoder
from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import Rate
from osr_bench.method import Prediction
from osr_bench.models import fitted_state, guards, replaced_heads
from osr_bench.models.detector_module import DetectorModule, Thresholded
from osr_bench.models.files import ModelFiles, task_of
from osr_bench.models.fronts import front_of
from osr_bench.models.graphs.inputs import GraphInputs
from osr_bench.models.labelling import Model
from osr_bench.results import migrate
from osr_bench.training import building, hardware, switches
from osr_bench.training.inference import extract


class MethodModel(Model):
    """A model that scores with the method's own code, as in evaluation.

    Attributes:
        method: The fitted method.
        network: The trained network, which maps a batch to a dict of outputs.
        encoder: The encoder that stands before the network, if the samples are texts.
    """

    def __init__(self, files: ModelFiles, device: str = "auto") -> None:
        super().__init__(files.card, files.tokenizer())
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
                _state_to_load,
            )
        self.network.padded = False
        self.encoder = None
        if card.encoder and files.encoder:
            self.encoder = TextEncoder.load(card.encoder.model, files.encoder.weights)
            self.encoder.to(machine.device)
        fitted_state.load(self.method, files.state.read_bytes())

    def score_array(self, x: Array) -> Prediction:
        with switches.exact_float32():
            x = self._encoded(x)
            outputs = extract(self.network, x, "predicting")
            guards.check_finite(outputs)
            load_samples = (lambda: x) if self.method.task.kind.has_samples else None
            return guards.checked_prediction(self.method, guards.inputs_of(outputs, load_samples))

    def _encoded(self, x: Array) -> Array:
        if self.encoder and self.tokenizer:
            with progress.track("embedding texts", len(x)) as advance:
                return self.encoder.embed(self.tokenizer.ids(x), advance)
        return self.card.encoding.vectors(x) if self.card.encoding else x

    def as_module(
        self, decision: str | None = None, accept: Rate = None, confidence: Rate = None
    ) -> nn.Module:
        point, threshold = self.rule_for(decision, accept, confidence)
        inputs = GraphInputs(self.card, self.tokenizer)
        front = self.encoder or front_of(self.card)
        module = DetectorModule(self.method, self.network, front, inputs)
        if point.decision == "native" and module.has_own_rule:
            return module
        return Thresholded(module, threshold)


def _state_to_load(state: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    return migrate.network_state(replaced_heads.emptied(network, state), network)
