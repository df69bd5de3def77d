"""Which data an experiment means: its data sets, their class splits and their unknown sets."""

from collections.abc import Sequence

from osr_bench import progress, registry
from osr_bench.data.opened import OpenedDataset, is_own_data
from osr_bench.data.spec import DataRequest
from osr_bench.errors import Unavailable, UsageError, choose
from osr_bench.planning.experiment import Experiment
from osr_bench.planning.job import UnknownSets


def requests(experiment: Experiment) -> list[tuple[DataRequest, tuple[str, ...]]]:
    """Each data set, with the unknown sets that are asked of it; none means its default ones.

    `--unknown` picks sets of the data sets that have them, or holds out classes of own data.
    """
    own = [reference for reference in experiment.datasets if is_own_data(reference)]
    if experiment.image_size and not own:
        raise UsageError("--image-size applies to your own images only.")
    offered = {}
    for reference in experiment.datasets:
        if reference not in own:
            dataset = registry.datasets.load(reference).cls()
            offered[reference] = (*dataset.unknown_sets, *dataset.extra_unknown_sets)
    sets = {name for names in offered.values() for name in names}
    classes = tuple(name for name in experiment.unknown if own and name not in sets)
    wanted = [
        choose("unknown set", name, sets) for name in experiment.unknown if name not in classes
    ]
    return [
        (DataRequest(reference=r, unknown_classes=classes, image_size=experiment.image_size), ())
        if r in own
        else (DataRequest(reference=r), tuple(name for name in wanted if name in offered[r]))
        for r in experiment.datasets
    ]


def seeds_by_split(experiment: Experiment, reference: str) -> dict[int | None, Sequence[int]]:
    """A class-split protocol runs each of its splits, unless seeds are given."""
    splits = 1 if is_own_data(reference) else registry.datasets.load(reference).cls.splits
    if splits == 1:
        return {None: experiment.seeds}
    seeds = experiment.seeds if "seeds" in experiment.model_fields_set else range(splits)
    used = sorted({seed % splits for seed in seeds})
    return {split: [seed for seed in seeds if seed % splits == split] for split in used}


def unknown_sets(data: OpenedDataset, names: Sequence[str]) -> UnknownSets:
    """Fetches them, and warns of each that cannot be had."""
    digests, missing = {}, {}
    for name in names or data.dataset.unknown_sets:
        try:
            digests[name] = data.unknown(name).digest
        except Unavailable as error:
            missing[name] = error.reason
            progress.warn(f"The column {name} stays empty. {error}")
    installed = registry.datasets.has(data.request.reference)
    defaults = data.dataset.unknown_sets if installed else ()
    return UnknownSets(digests=digests, missing=missing, offered=data.offered, defaults=defaults)


def mention_shrinking(data: OpenedDataset) -> None:
    if data.own and data.own.shrunk_from and not data.holdout_of:
        progress.say(
            f"The images of {data.name}, about {data.own.shrunk_from} pixels a side, are shrunk to "
            f"{data.known.shape[0]}. --image-size chooses another size."
        )
