"""Read the samples of a cached model's run again, while its data is still at hand."""

from dataclasses import dataclass

from osr_bench.data import split
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.errors import OsrBenchError
from osr_bench.models.files import ModelFiles
from osr_bench.samples.rows import Rows


@dataclass(frozen=True)
class RunSamples:
    """The samples that a model learnt from, and the samples that its threshold was set on."""

    train: Rows
    validation: Rows


def samples_of(files: ModelFiles) -> RunSamples | None:
    """Return the samples of the model's run, or None if they are gone or have changed."""
    if files.data is None:
        return None
    spec = files.card.spec
    try:
        with files.guarded():
            data = OpenedDataset.open(files.data, DataStore(offline=True))
            if data.spec != spec.dataset:
                return None
            train, validation = data.splits(spec.recipe.max_samples)
            samples = RunSamples(data.rows(train), data.rows(validation))
    except OsrBenchError:
        return None
    if 0 < len(files.card.validation_scores) < len(samples.validation):
        _, is_unread = split.halves(validation)  # The method's `fit` has read the other half.
        return RunSamples(samples.train, samples.validation.take(is_unread))
    return samples
