"""Work out an experiment's data: its data sets, their class splits and their unknown sets."""

from collections import Counter
from collections.abc import Iterator, Sequence

from osr_bench.core import progress, registry
from osr_bench.core.options.declarations import DataOptions, Experiment
from osr_bench.data import overlap
from osr_bench.data.auxiliary import Auxiliary
from osr_bench.data.opened import OpenedDataset, is_own_data
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import FOLDS, HOLDOUT, DataRequest
from osr_bench.dataset import Lazy, Part
from osr_bench.errors import Unavailable, UsageError, abbreviated_list
from osr_bench.planning import shifts, unknowns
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
    """Return a request for each data set and share, with the unknown sets that --unknown picks.

    If `closed` is true, the data needs no unknown set.
    """
    offers = [_offer(name, backbone, store) for name in experiment.datasets]
    if experiment.image_size and not any(offer.is_resizable for offer in offers):
        raise UsageError("--image-size applies to your own images and the ssb data sets only.")
    if experiment.class_seed is not None and not experiment.known_share:
        raise UsageError("--class-seed needs --known-share.")
    paths = unknowns.distribute(experiment.unknown, offers)
    for name, offer in zip(experiment.datasets, offers, strict=True):
        suffix = suffix_of(name)
        if suffix and (experiment.select or (offer.asked_sets and not offer.is_own_data)):
            raise UsageError(
                f"NAME{suffix} has its own unknowns: leave out --unknown and --select."
            )
    return [
        _request(experiment, offer, suffix_of(name), paths, share, closed=closed)
        for name, offer in zip(experiment.datasets, offers, strict=True)
        for share in experiment.known_share or (None,)
    ]


def _offer(name: str, backbone: str | None, store: DataStore) -> unknowns.Offer:
    reference = _without_suffix(name)
    if backbone == GIVEN:
        request = DataRequest(reference=reference, logits="given")
    elif backbone:
        request = DataRequest(reference=reference)
    else:
        request = DataRequest(reference=reference, logits="refused")
    return unknowns.Offer(request, store)


def _request(
    experiment: Experiment,
    offer: unknowns.Offer,
    suffix: str,
    unknown_paths: tuple[str, ...],
    share: float | None,
    *,
    closed: bool,
) -> tuple[DataRequest, tuple[str, ...]]:
    options = experiment.model_dump(include=set(DataOptions.model_fields))
    if not offer.is_resizable:
        options["image_size"] = None
    offered_shifts = () if offer.is_own_data else offer.dataset.shifted_sets
    options["shift"] = shifts.settled(experiment, offer.request.reference, offered_shifts)
    if not (offer.is_own_data or unknown_paths or options["shift"]):
        options["skip_unreadable"] = False
    if offer.is_own_data:
        # The sets of a user's description are chosen as the data is read, like held-out classes.
        held_out = (*offer.asked_sets, *offer.asked_classes)
        set_names: tuple[str, ...] = ()
    else:
        held_out = tuple(offer.asked_classes)
        set_names = tuple(dict.fromkeys(offer.asked_sets))
        has_unknowns = offer.dataset.unknown_sets or held_out or set_names or unknown_paths
        if not (has_unknowns or share or suffix or closed):
            raise UsageError(
                f"{offer.request.reference} has no unknown set. Draw its known classes, as in "
                "`--known-share 0.25`, or hold classes out with --unknown."
            )
    if share and suffix == FOLDS and experiment.class_seed is None:
        options["class_seed"] = 0  # The seeds number the folds, which share one draw.
    request = DataRequest(
        reference=offer.request.reference,
        unknown_classes=held_out,
        unknown_paths=unknown_paths,
        holdout=bool(suffix),
        folds=suffix == FOLDS,
        closed=closed and offer.is_own_data,
        known_share=share,
        **options,
    )
    return request, set_names


def suffix_of(name: str) -> str:
    """Return the "~holdout" or "~folds" that ends a data set's name, or an empty string."""
    return next((suffix for suffix in (HOLDOUT, FOLDS) if name.lower().endswith(suffix)), "")


def _without_suffix(name: str) -> str:
    return name[: len(name) - len(suffix_of(name))]


def seeds_by_split(experiment: Experiment, reference: str) -> dict[int | None, Sequence[int]]:
    """Return the seeds to run on each class split or fold. Data without splits has the key None.

    A seed also chooses the split. Unless the user gives seeds, every split of a protocol is run,
    or the usual number of folds.
    """
    name = _without_suffix(reference)
    n_splits = 1 if is_own_data(name) else registry.datasets.load(name).cls.splits
    default_seeds = range(n_splits)
    if suffix_of(reference) == FOLDS:
        n_splits = MAX_FOLDS
        default_seeds = range(USUAL_FOLDS)
    if n_splits == 1:
        return {None: experiment.seeds}
    seeds = experiment.seeds if "seeds" in experiment.model_fields_set else default_seeds
    splits = sorted({seed % n_splits for seed in seeds})
    return {split: [seed for seed in seeds if seed % n_splits == split] for split in splits}


def variants(experiment: Experiment, data: DataRequest) -> Iterator[tuple[DataRequest, list[int]]]:
    """Yield the request for each class split, fold or draw of classes, with the seeds to run."""
    for split, seeds in seeds_by_split(experiment, data.reference + data.suffix).items():
        if data.known_share and data.class_seed is None:
            for seed in seeds:
                yield data.model_copy(update={"split": split, "draw": seed}), [seed]
        else:
            yield data.model_copy(update={"split": split, "draw": data.class_seed or 0}), [*seeds]


def unknown_sets(
    data: OpenedDataset, names: Sequence[str], outliers: Auxiliary | None
) -> UnknownSets:
    """Fetch the named unknown sets, and tell the user what was read and what is unavailable."""
    parts, missing = {}, {}
    for name in names:
        try:
            parts[name] = data.unknown(name)
        except Unavailable as error:
            missing[name] = error
    shifted = {name: part.digest for name, part in data.shifted.items()}
    for line in _summary_lines(data, parts):
        progress.say(line)
    exposure_doubts, outlier_doubts = {}, list[str]()
    if outliers:
        line = f"  auxiliary outliers: {_count(outliers.part)} in {outliers.spec.name}"
        progress.say(_with_preprocessing(line, outliers.part))
        exposure_doubts = overlap.check(outliers, data, parts)
        outlier_doubts = [*outliers.doubts, *exposure_doubts.values()]
    for doubt in (*data.doubts, *outlier_doubts):
        progress.warn(doubt)
    for name, cause in missing.items():
        progress.warn(f"The column {name} stays empty. {cause}")
    is_installed = registry.datasets.has(data.request.reference)
    return UnknownSets(
        digests={name: part.digest for name, part in parts.items()},
        missing={name: cause.reason for name, cause in missing.items()},
        shifted=shifted,
        offered=data.offered,
        defaults=data.dataset.unknown_sets if is_installed else (),
        convention=data.dataset.convention,
        exposed=tuple(name for name in exposure_doubts if name in parts),
    )


def _summary_lines(data: OpenedDataset, unknown: dict[str, Part]) -> Iterator[str]:
    """Yield the lines that tell the user what data was read."""
    known = data.known
    own_data = None if data.holdout_of else data.user_data
    train, validation, test = map(_count, (*data.splits(None), known.test))
    title = f"Read {data.name}"
    if data.request.split is not None:
        unit = "fold" if data.request.folds else "split"
        title += f", {unit} {data.request.split}"
    if data.request.known_share:
        title += f", with the known classes of seed {data.request.draw}"
    yield f"{title}: {own_data.notes['layout']}." if own_data else f"{title}:"
    yield f"  {len(known.classes):,} known classes: {abbreviated_list(known.classes)}"
    if own_data and own_data.notes["trains_on_nothing"]:
        yield f"  no training samples: {validation} set the threshold, and {test} are tested"
    else:
        yield f"  {train} training, {validation} validation and {test} test samples"
        yield f"  {VALIDATION_SOURCES[data.validation_source]}"
    yield _with_preprocessing(f"  {_form(data)}", known.train)
    if unknown:
        sizes = ", ".join(f"{_count(part)} in {name}" for name, part in unknown.items())
        yield f"  unknown: {sizes}"
    if data.shifted:
        sizes = ", ".join(f"{_count(part)} in {name}" for name, part in data.shifted.items())
        counted = ", counted among the test samples" if data.request.full_spectrum else ""
        yield f"  shifted known sets{counted}: {sizes}"
    if own_data and own_data.shrunk_from:
        yield (
            f"The images of {data.name}, about {own_data.shrunk_from} pixels a side, are shrunk to "
            f"{known.shape[0]}. --image-size chooses another size."
        )


def _form(data: OpenedDataset) -> str:
    """Say what the samples are, and how table rows are encoded."""
    known, encoding = data.known, data.encoding
    if not known.shape:
        return known.kind.name
    form = f"{known.kind.name} of {'×'.join(map(str, known.shape))}"
    if encoding is None:
        return form
    form += f", encoded as vectors of {encoding.width}"
    sizes = Counter(known.categories[column] for column, _ in encoding.flags)
    if sizes:
        form += f"; categories in training: {', '.join(f'{n} of {c}' for c, n in sizes.items())}"
    if gaps := [known.features[encoding.number_columns[place]] for place in encoding.flagged]:
        form += f"; medians fill the gaps in {abbreviated_list(gaps)}"
    return form


def _with_preprocessing(line: str, part: Part) -> str:
    if part.preprocessing == "none":
        return line
    return f"{line} ({part.preprocessing})"


def _count(part: Part) -> str:
    """Return a part's size as text. A selection's `count` is nominal, so its labels are counted."""
    labels = part.load.labels() if isinstance(part.load, Lazy) else None
    count = part.count if labels is None else len(labels)
    return f"{count:,}"
