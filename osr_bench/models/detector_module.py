"""Join the encoding, the network, a method's score and the threshold in one torch module."""

from functools import cache

import torch
from torch import Tensor, nn

from osr_bench.batch import Batch, Constants, scoring_device
from osr_bench.method import Method
from osr_bench.models.graphs.inputs import GraphInputs
from osr_bench.models.guards import check_exportable
from osr_bench.training.inference import FrozenNetwork, moments_of


class DetectorModule(nn.Module):
    """This module maps the inputs of an exported graph to "label", "score" and any "reject".

    Attributes:
        has_own_rule: Whether the method has a rule of its own, which gives "reject".
    """

    def __init__(
        self, method: Method, network: FrozenNetwork, front: nn.Module, inputs: GraphInputs
    ) -> None:
        super().__init__()
        check_exportable(type(method), inputs.card.spec.method)
        device = network.hardware.device
        self.front = front.to(device)
        self.network = network
        self.method = method
        self._constants = Constants(lambda: network)
        self._reads_layers = bool({"layers", "moments"} & set(method.needs))
        self.eval()

        # This first pass also reads the head, which a trace could not do.
        examples = [torch.from_numpy(values).to(device) for values in inputs.examples().values()]
        with torch.no_grad():
            self._pads = not network.takes_one_sample(self.front(*examples)[:1])
            self.has_own_rule = "reject" in self(*examples)

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        x = self.front(*inputs)
        if self._pads:
            x = torch.cat([x, x[:1]])
        prediction = self.method.predict_batch(self._batch(x))
        # No comparison with NaN is true, so a sample that is not finite would be accepted.
        is_broken = prediction.score.isnan()
        if not self.method.task.kind.is_image:
            is_broken = is_broken | ~x.isfinite().all(1)
        score = prediction.score.double().masked_fill(is_broken, torch.inf)
        outputs = {"label": prediction.label.long(), "score": score}
        if prediction.reject is not None:
            outputs["reject"] = prediction.reject | is_broken
        return {name: values[:-1] for name, values in outputs.items()} if self._pads else outputs

    def _batch(self, x: Tensor) -> Batch:
        device = scoring_device(str(x.device))
        if self._reads_layers:
            outputs, maps = self.network.averaged_with_layers(x)
        else:
            outputs, maps = self.network(x), []

        @cache
        def layers() -> list[Tensor]:
            return maps or self.network.with_layers(x)[1]

        return Batch(
            {name: values.to(device) for name, values in outputs.items()},
            lambda reduce: reduce(layers()).float().to(device),
            lambda: [moments.to(device) for moments in moments_of(layers()).values()],
            device,
            self._constants,
        )


class Thresholded(nn.Module):
    """This module rejects the samples to which a detector gives a score above `threshold`."""

    def __init__(self, detector: nn.Module, threshold: float) -> None:
        super().__init__()
        self.detector = detector
        self.threshold = threshold
        self.training = False

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        outputs = self.detector(*inputs)
        score = outputs["score"]
        threshold = torch.tensor(self.threshold, dtype=torch.float64, device=score.device)
        return {"label": outputs["label"], "score": score, "reject": score > threshold}
