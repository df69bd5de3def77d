"""Hold a run whose content is settled, and make its job for any seed."""

from dataclasses import dataclass
from typing import Any

from osr_bench.backbones.design import TrainerSpec
from osr_bench.core.files import digest_of
from osr_bench.data.auxiliary import Auxiliary
from osr_bench.method import Method, NetworkMethod
from osr_bench.planning.backbone_choice import ChosenBackbone
from osr_bench.planning.job import Job, UnknownSets
from osr_bench.planning.text_encoders import ChosenEncoder
from osr_bench.results.spec import Request, Spec

KeyInputs = dict[str, Any]  # all that a trained network depends on, apart from the seed


@dataclass(frozen=True)
class ResolvedRun:
    """A run whose content is settled. It becomes a job once it has a seed and unknown sets."""

    request: Request  # It lists only the settings that differ from the defaults.
    spec: Spec
    chosen_backbone: ChosenBackbone
    backbone_inputs: KeyInputs | None  # None if the method does not use the shared backbone
    own_network_inputs: KeyInputs | None  # None if the method is post-hoc
    outliers: Auxiliary | None
    needs: tuple[str, ...]
    encoder: ChosenEncoder | None
    trainer: "ResolvedRun | None"  # the run of the method whose network is the backbone

    @property
    def remarks(self) -> tuple[str, ...]:
        """Return how the run's networks are used, for the user to check."""
        of_encoder = self.encoder.backbone.remarks if self.encoder else ()
        return *of_encoder, *self.chosen_backbone.remarks

    def as_trainer(self, cls: type[Method]) -> TrainerSpec:
        """Return what builds this run's own network again. `cls` is the run's method."""
        return TrainerSpec(
            method=self.spec.method,
            version=self.spec.version,
            params=training_params(cls, self.spec.params),
            recipe=self.spec.recipe,
            backbone_recipe=self.chosen_backbone.recipe,
        )

    def job(self, unknown: UnknownSets, seed: int) -> Job:
        spec = self.spec.model_copy(update={"seed": seed})
        if not spec.auxiliary:  # Only a method that learns from the outliers is exposed to them.
            unknown = unknown.model_copy(update={"exposed": ()})
        return Job(
            key=spec.key(),
            network_key=self._network_key(seed),
            backbone_key=self._backbone_key(seed) if spec.backbone_recipe else None,
            request=self.request.model_copy(update={"seed": seed}),
            spec=spec,
            backbone_recipe=self.chosen_backbone.recipe,
            design=self.chosen_backbone.design,
            start_file=self.chosen_backbone.start_file,
            encoder=self.encoder.published if self.encoder else None,
            trainer=self.trainer.job(unknown, seed) if self.trainer else None,
            needs=self.needs,
            unknown=unknown,
        )

    def _network_key(self, seed: int) -> str:
        if self.own_network_inputs:
            return digest_of([self.own_network_inputs, seed])
        return self._backbone_key(seed)

    def _backbone_key(self, seed: int) -> str:
        same_for_all_seeds = self.chosen_backbone.recipe.is_fixed
        return digest_of([self.backbone_inputs, None if same_for_all_seeds else seed])


def training_params(cls: type[Method], values: dict[str, Any]) -> dict[str, Any]:
    """Return those of a method's parameters that play a part in training its network."""
    assert issubclass(cls, NetworkMethod)
    return {name: value for name, value in values.items() if name not in cls.detector_params}
