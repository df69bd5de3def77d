"""From a user's samples to training, test and unknown sets, with the checks that need all three."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from osr_bench import progress
from osr_bench.crops import Fit
from osr_bench.data.own import pixels, sources
from osr_bench.data.own.collection import Collection, natural
from osr_bench.data.own.description import Description
from osr_bench.data.split import hold_out
from osr_bench.dataset import Array, Samples
from osr_bench.errors import UsageError, choose
from osr_bench.files import digest_of, file_digest

TEST_SHARE = 0.2  # of each class, where the user gave no split


@dataclass(frozen=True)
class Assembled:
    parts: dict[str, Samples]  # "train", "test", "unknown/NAME" and perhaps "head"
    classes: list[str]
    features: tuple[str, ...]
    preprocessing: str
    families: dict[str, str]  # of the parts, if they were cut for a backbone: their files' digest
    shrunk_from: int


def assemble(
    description: Description, scratch: Path, fit: Fit | None = None, *, given: bool = False
) -> Assembled:
    """`given` says that the files hold a network's outputs."""
    known = _known(description, scratch, given)
    extra = {
        name: sources.read(Path(path), scratch, known, given=given)
        for name, path in description.unknown_paths().items()
    }
    held, classes = _classes(known, description, extra)
    everything = _joined([known, *extra.values()])
    labels, splits = np.array(everything.labels), np.array(everything.splits)
    labels[len(known.names) :] = ""
    is_known = np.isin(labels, classes)
    held_back = {"test", "validation"} & set(known.splits)
    test = splits == ("test" if "test" in held_back else "validation")
    _check_counts(classes, labels, test if held_back else None)

    decoded, preprocessing = _samples(everything, is_known & ~test, description.size, fit)
    x = decoded.x
    # Ordered by content, so that neither file names nor row order change a result.
    content = np.array([hashlib.blake2b(sample, digest_size=16).hexdigest() for sample in x])
    if decoded.fit:
        content = _by_file(content, everything.files)
    if not held_back:
        test = _split(content, labels, is_known)
        _check_counts(classes, labels, test)
    masks = {"train": is_known & ~test, "test": is_known & test}
    for name, members in held.items():
        tested = np.isin(labels, members) & (test | ~np.isin(labels, labels[test]))
        masks[f"unknown/{name}"] = tested
    start = len(known.names)
    for name, collection in extra.items():
        masks[f"unknown/{name}"] = np.isin(
            np.arange(len(x)), range(start, start := start + len(collection.names))
        )
    _check_leaks(
        masks, content, everything, strict=x.ndim == 4 and not description.allow_duplicates
    )

    index = {name: at for at, name in enumerate(classes)}
    order, y = np.lexsort((labels, content)), np.array([index.get(label, -1) for label in labels])
    chosen = {name: order[mask[order]] for name, mask in masks.items()}
    parts = {
        n: Samples(x[rows], y[rows] if n in ("train", "test") else None)
        for n, rows in chosen.items()
    }
    if known.head is not None:
        parts["head"] = Samples(known.head)
    families = {
        name: digest_of([content[rows].tolist(), labels[rows].tolist()])
        for name, rows in (chosen.items() if decoded.fit else ())
    }
    return Assembled(parts, classes, known.features, preprocessing, families, decoded.shrunk_from)


def _samples(
    everything: Collection, deciding: Array, side: int | None, fit: Fit | None
) -> tuple[pixels.Decoded, str]:
    """With what was done to them, in words."""
    if everything.vectors is not None:
        if side and everything.vectors.ndim == 4:
            raise UsageError("Arrays of images keep their size. Set backbone.input_size instead.")
        return pixels.Decoded(everything.vectors), "none"
    decoded = pixels.decode(everything.files, everything.names, deciding, side, fit)
    usual = f"bicubic centre fit to {'×'.join(map(str, decoded.x.shape[1:]))}"
    return decoded, f"upright, on white, {decoded.fit or usual}"


def _by_file(content: Array, files: Sequence[Path]) -> Array:
    """Names that do not depend on the crop, so that all backbones get one split and one table."""
    first: dict[str, str] = {}
    for pixel_hash, file_hash in sorted(zip(content, map(file_digest, files), strict=True)):
        first.setdefault(pixel_hash, file_hash)
    return np.array([first[pixel_hash] for pixel_hash in content])


def _known(description: Description, scratch: Path, given: bool) -> Collection:
    collections = []
    for split, path in description.known_paths().items():
        collection = sources.read(Path(path), scratch, given=given)
        if split:
            collection.splits = [split] * len(collection.names)
        collections.append(collection)
    if len({collection.features for collection in collections}) > 1:
        raise UsageError(f"{description.train} and {description.test} have different columns.")
    return _joined(collections)


def _joined(collections: list[Collection]) -> Collection:
    first, joined = collections[0], Collection(features=collections[0].features)
    for other in collections:
        kinds = _kind(first), _kind(other)
        if kinds[0] != kinds[1]:
            raise UsageError(
                f"The known data holds {kinds[0]}, but {other.names[0]} is among {kinds[1]}."
            )
        for name in ("names", "labels", "splits", "files"):
            getattr(joined, name).extend(getattr(other, name))
    if blocks := [c.vectors for c in collections if c.vectors is not None]:
        joined.vectors = np.concatenate(blocks)
    joined.head = next((c.head for c in collections if c.head is not None), None)
    return joined


def _kind(collection: Collection) -> str:
    if (x := collection.vectors) is None:
        return "images"
    return f"{'vectors' if x.ndim == 2 else 'arrays'} of {'×'.join(map(str, x.shape[1:]))}"


def _classes(
    known: Collection, description: Description, extra: Mapping[str, Collection]
) -> tuple[dict[str, list[str]], list[str]]:
    """The classes of each held-out set, and the known classes."""
    present, spellings = natural(set(known.labels)), dict[str, str]()
    for name in present:
        if len(name) > 1 and (other := spellings.setdefault(name.casefold(), name)) != name:
            raise UsageError(
                f"The classes {other!r} and {name!r} differ only in case. Spell them alike."
            )
    if not description.unknown:
        raise UsageError(
            f"{description.name} has no unknown set. Hold classes out, as in "
            f"`--unknown {present[-1]}`, or name unknown sets in a TOML file."
        )
    held = {}
    for name, members in description.unknown_classes().items():
        if not members:
            raise UsageError(f"The unknown set {name!r} lists no classes.")
        held[name] = [choose("class", member, present) for member in members]
    classes = [name for name in present if not any(name in members for members in held.values())]
    if len(classes) < 2:
        raise UsageError(
            f"{description.name} needs at least two known classes, and has {len(classes)}."
        )
    if named := next((name for name in classes if name.casefold() == "unknown"), None):
        raise UsageError(
            f"A known class cannot be called {named!r}. Add `--unknown {named}`, or rename it."
        )
    for name, collection in extra.items():
        for sample, label in zip(collection.names, collection.labels, strict=True):
            if (both := spellings.get(label.casefold(), label)) in classes:
                raise UsageError(
                    f"The class {both!r} is both known and in the unknown set {name!r}: {sample}."
                )
    return held, classes


def _check_counts(classes: list[str], labels: Array, test: Array | None) -> None:
    total, tested = Counter(labels.tolist()), Counter([] if test is None else labels[test].tolist())
    for name in classes:
        if test is None:
            if total[name] < 3:
                raise UsageError(
                    f"The class {name!r} has {total[name]} samples, and needs at least 3."
                )
        elif not tested[name] or total[name] - tested[name] < 2:
            raise UsageError(
                f"The class {name!r} has {total[name] - tested[name]} training and "
                f"{tested[name]} test samples, and needs at least 2 and 1. If it is an unknown "
                "class, add it to --unknown."
            )


def _split(content: Array, labels: Array, is_known: Array) -> Array:
    """Copies of a sample stay on one side, and a copy of an unknown is never trained on."""
    order = np.lexsort((labels, content))
    distinct, first = np.unique(content[order], return_index=True)
    codes = np.unique(labels[order][first], return_inverse=True)[1]
    tested = np.isin(content, distinct[hold_out(codes, TEST_SHARE)])
    return tested | (is_known & np.isin(content, content[~is_known]))


def _check_leaks(
    masks: Mapping[str, Array], content: Array, everything: Collection, *, strict: bool
) -> None:
    """Equal vectors can be chance, so they only warn."""
    train = masks["train"]
    tested = np.any([mask for name, mask in masks.items() if name != "train"], axis=0)
    if (leaked := np.flatnonzero(tested & np.isin(content, content[train]))).size:
        twin = np.flatnonzero(train & (content == content[leaked[0]]))[0]
        message = (
            f"{len(leaked)} test samples are also training samples, such as "
            f"{everything.names[leaked[0]]} and {everything.names[twin]}."
        )
        if strict:
            raise UsageError(
                f"{message} Remove them, or set allow_duplicates = true in a TOML file."
            )
        progress.warn(message)
