"""Which data an experiment means: its data sets, their class splits and their unknown sets."""

from collections.abc import Iterator, Sequence

from osr_bench.core import progress, registry
from osr_bench.core.options.declarations import DataOptions, Experiment
from osr_bench.data import overlap
from osr_bench.data.auxiliary import Auxiliary
from osr_bench.data.opened import OpenedDataset, is_own_data
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import FOLDS, HOLDOUT, DataRequest
from osr_bench.dataset import Lazy, Part
from osr_bench.errors import Unavailable, UsageError, some
from osr_bench.planning import unknowns
from osr_bench.planning.job import UnknownSets
from osr_bench.recipe import GIVEN

USUAL_FOLDS, MAX_FOLDS = 5, 100
VALIDATION_SOURCES = {
    "training": "the validation samples are held out of the training part",
    "validation": "the validation samples are the data's own validation part",
    "test": (
        "the validation samples come from the test part, and are not tested, since the network "
        "was trained elsewhere"
    ),
}


def requests(
    experiment: Experiment, store: DataStore, backbone: str | None = None, *, closed: bool = False
) -> list[tuple[DataRequest, tuple[str, ...]]]:
    """Each data set, with those of its own unknown sets that are asked of it."""
    logits = "given" if backbone == GIVEN else None if backbone else "refused"
    offers = [
        unknowns.Offer(DataRequest.model_validate({"reference": name, "logits": logits}), store)
        for name in map(_parent, experiment.datasets)
    ]
    resizable = [offer for offer in offers if offer.own or offer.dataset.resizable]
    if experiment.image_size and not resizable:
        raise UsageError("--image-size applies to your own images and the ssb data sets only.")
    paths = unknowns.distribute(experiment.unknown, offers)
    for suffix, offer in zip(map(suffix_of, experiment.datasets), offers, strict=True):
        if suffix and (experiment.select or (offer.asked_sets and not offer.own)):
            raise UsageError(
                f"NAME{suffix} has its own unknowns: leave out --unknown and --select."
            )
    requested = []
    for name, offer in zip(experiment.datasets, offers, strict=True):
        options = experiment.model_dump(include=set(DataOptions.model_fields))
        if offer not in resizable:
            options["image_size"] = None
        if not (offer.own or paths):
            options["skip_unreadable"] = False
        # The sets of a user's description are chosen as the data is read, like held-out classes.
        sets = tuple(offer.asked_sets)
        request = DataRequest(
            reference=offer.request.reference,
            unknown_classes=(*(sets if offer.own else ()), *offer.asked_classes),
            unknown_paths=paths,
            holdout=bool(suffix_of(name)),
            folds=suffix_of(name) == FOLDS,
            closed=closed and offer.own,
            **options,
        )
        requested.append((request, () if offer.own else tuple(dict.fromkeys(sets))))
    return requested


def suffix_of(name: str) -> str:
    return next((suffix for suffix in (HOLDOUT, FOLDS) if name.lower().endswith(suffix)), "")


def _parent(name: str) -> str:
    return name[: len(name) - len(suffix_of(name))]


def seeds_by_split(experiment: Experiment, reference: str) -> dict[int | None, Sequence[int]]:
    """A class-split protocol runs each of its splits, unless seeds are given. So do folds."""
    folds, reference = suffix_of(reference) == FOLDS, _parent(reference)
    splits = 1 if is_own_data(reference) else registry.datasets.load(reference).cls.splits
    splits, usual = (MAX_FOLDS, USUAL_FOLDS) if folds else (splits, splits)
    if splits == 1:
        return {None: experiment.seeds}
    seeds = experiment.seeds if "seeds" in experiment.model_fields_set else range(usual)
    used = sorted({seed % splits for seed in seeds})
    return {split: [seed for seed in seeds if seed % splits == split] for split in used}


def unknown_sets(
    data: OpenedDataset, names: Sequence[str], outliers: Auxiliary | None
) -> UnknownSets:
    """Fetches them, and says what was read and what cannot be had."""
    parts, missing = {}, {}
    for name in names:
        try:
            parts[name] = data.unknown(name)
        except Unavailable as error:
            missing[name] = error
    for line in _account(data, parts):
        progress.say(line)
    exposed = {}
    if outliers:
        count, steps = _count(outliers.part), outliers.part.preprocessing
        progress.say(
            f"  auxiliary outliers: {count} in {outliers.spec.name}"
            + f" ({steps})" * (steps != "none")
        )
        exposed = overlap.check(outliers, data, parts)
    for doubt in (*data.doubts, *(outliers.doubts if outliers else ()), *exposed.values()):
        progress.warn(doubt)
    for name, cause in missing.items():
        progress.warn(f"The column {name} stays empty. {cause}")
    installed = registry.datasets.has(data.request.reference)
    return UnknownSets(
        digests={name: part.digest for name, part in parts.items()},
        missing={name: cause.reason for name, cause in missing.items()},
        offered=data.offered,
        defaults=data.dataset.unknown_sets if installed else (),
        convention=data.dataset.convention,
        exposed=tuple(name for name in exposed if name in parts),
    )


def _account(data: OpenedDataset, unknown: dict[str, Part]) -> Iterator[str]:
    known, own = data.known, None if data.holdout_of else data.own
    train, validation, test = map(_count, (*data.splits(None), known.test))
    word = "fold" if data.request.folds else "split"
    split = "" if data.request.split is None else f", {word} {data.request.split}"
    yield f"Read {data.name}{split}" + (f": {own.notes['layout']}." if own else ":")
    yield f"  {len(known.classes):,} known classes: {some(known.classes)}"
    yield f"  {train} training, {validation} validation and {test} test samples"
    yield f"  {VALIDATION_SOURCES[data.validation_source]}"
    shape, steps = "×".join(map(str, known.shape)), known.train.preprocessing
    yield f"  {known.kind.name} of {shape}" + f" ({steps})" * (steps != "none")
    if unknown:
        yield f"  unknown: {', '.join(f'{_count(part)} in {n}' for n, part in unknown.items())}"
    if own and own.shrunk_from:
        yield (
            f"The images of {data.name}, about {own.shrunk_from} pixels a side, are shrunk to "
            f"{known.shape[0]}. --image-size chooses another size."
        )


def _count(part: Part) -> str:
    """The count of a selection is nominal, but its labels are at hand."""
    y = part.load.labels() if isinstance(part.load, Lazy) else None
    return f"{part.count if y is None else len(y):,}"
