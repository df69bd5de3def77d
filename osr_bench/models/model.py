"""Label new samples with a fitted model, exactly as in evaluation."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from osr_bench.data import archives
from osr_bench.data.own import vectors
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import DECISIONS
from osr_bench.evaluation.metrics import rejected
from osr_bench.images import SUFFIXES, fit_image, read_image
from osr_bench.models import guards
from osr_bench.models.files import ModelFiles, decode_arrays, task_of
from osr_bench.training import assembly, hardware
from osr_bench.training.inference import extract

UNKNOWN = "unknown"


class Model:
    """A fitted model. Get one from `osr_bench.load_model`.

    Attributes:
        classes: The names of the known classes.
        shape: That of one sample: (height, width, channels) or (features,).
        threshold: The score above which the calibrated decision rejects.
    """

    def __init__(self, files: ModelFiles, device: str = "auto") -> None:
        card, cls = files.card, files.method_class()
        self.classes, self.shape = card.spec.dataset.classes, card.spec.dataset.shape
        self.features = card.spec.dataset.features
        self.threshold = card.threshold
        where = hardware.detect(device, compile=False)
        task = task_of(card.spec, card.backbone_recipe, str(where.device))
        self.method = cls(cls.Params.model_validate(card.spec.params), task, lambda: self.network)
        self.network = assembly.frozen(
            self.method, card.spec.recipe, files.network.read_bytes(), where
        )
        self.method.load(decode_arrays(files.state.read_bytes()))

    def predict(
        self, samples: Array | str | Path | Sequence[str | Path], decision: str = "native"
    ) -> pd.DataFrame:
        """Label samples, exactly as in evaluation.

        Args:
            samples: Files and folders, or an array like the data set's: uint8 images
                (n, height, width[, channels]) or vectors (n, features).
            decision: "native" for the method's own rule, or "calibrated" for the common one.

        Returns:
            A row for each sample: its `label` (a class or "unknown"), its `score` (higher is more
            unknown) and the `nearest` known class.
        """
        decision = choose("decision", decision, DECISIONS)
        names = None
        if isinstance(samples, np.ndarray):
            x = self._conformed(samples, "The array")
        else:
            paths = [samples] if isinstance(samples, str | Path) else samples
            read = [item for path in paths for item in self._read(Path(path))]
            if not read:
                raise UsageError("There is nothing to label: give at least one file.")
            names = [name for batch, _ in read for name in batch]
            x = np.concatenate([batch for _, batch in read])
        inputs = guards.inputs_of(extract(self.network, x, "predicting"), lambda: x)
        prediction = guards.checked_prediction(self.method, inputs)
        nearest = np.array(self.classes)[prediction.label]
        label = np.where(rejected(prediction, decision, self.threshold), UNKNOWN, nearest)
        return pd.DataFrame({"label": label, "score": prediction.score, "nearest": nearest}, names)

    def _read(self, path: Path) -> Iterator[tuple[list[str], Array]]:
        if not path.exists():
            raise UsageError(f"There is no file {path}.")
        if len(self.shape) == 1:
            rows = vectors.read_unlabelled(path, self.features)
            yield rows.names, self._conformed(np.asarray(rows.vectors), str(path))
            return
        found = (f for f in archives.walk(path) if f.suffix.lower() in SUFFIXES)
        for file in found if path.is_dir() else [path]:
            yield [str(file)], fit_image(read_image(file, str(file)), self.shape)[None]

    def _conformed(self, x: Array, name: str) -> Array:
        images = len(self.shape) == 3
        if images and x.ndim == 3 and self.shape[2] == 1:
            x = x[..., None]
        if x.shape[1:] != self.shape or not len(x) or (images and x.dtype != np.uint8):
            sides = ", ".join(map(str, self.shape))
            raise UsageError(
                f"{name} holds {x.dtype} of shape {x.shape}, but the model takes "
                f"{'uint8' if images else 'numbers'} of shape (n, {sides})."
            )
        return x if images else vectors.finite(x, name)
