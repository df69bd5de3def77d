"""Turn a user's samples into the known parts and the unknown sets, each a list of their rows.

The samples lie in pools. Pool 0 holds the known data, with its held-out classes. Each unknown or
shifted set that has files of its own is one more pool. A part takes all its rows from one pool.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.spec import OTHER_CLASSES, DataRequest
from osr_bench.data.split import validation_share_of_test
from osr_bench.data.user import checks, joining, parts, pixels, stored_parts
from osr_bench.data.user.collection import Collection, distinct_labels
from osr_bench.data.user.description import Description
from osr_bench.data.user.parts import Division
from osr_bench.data.user.preparation import ArrayPools, ImageFilePools, Pools, Prepared
from osr_bench.data.user.stored_parts import indices_among
from osr_bench.dataset import Array
from osr_bench.errors import abbreviated_list
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows
from osr_bench.storage.writer import EntryWriter

POOL_KEYS_NOTE = "pool_keys"  # This note lists, for each pool, the keys of its entries of samples.
POOL_NOTE = "pool"  # This note of a part is the number of its pool.


@dataclass(frozen=True)
class _Labels:
    """These are the labels of the known data's samples, as numbers.

    Attributes:
        present: Every label that occurs, including those of held-out classes.
        codes: The index of each sample's label in `present`.
        classes: The classes that stay known.
        y: The index of each sample's label in `classes`, or −1 if its class is held out.
    """

    present: list[str]
    codes: Array
    classes: list[str]
    y: Array

    @property
    def is_known(self) -> Array:
        return self.y >= 0


@dataclass(frozen=True)
class _PartRows:
    """These are the rows of one part, in the order in which the part gives its samples."""

    pool: int
    in_pool: Array  # These numbers count from the start of the part's pool.
    overall: Array  # These numbers count through all pools, one after another.


def assemble(
    writer: EntryWriter,
    root: Path,
    description: Description,
    request: DataRequest,
    known: Sequence[Collection],
    extra: Mapping[str, Collection],
) -> dict[str, Any]:
    """Add each part's rows and labels to `writer`, and return the notes for `UserDataset`.

    `extra` holds the sets that have files of their own, as "unknown/NAME" or "shifted/NAME".
    """
    collections = [*known, *extra.values()]
    kind = joining.kind_of(collections, request, description.name)

    # Check the collections. The survey may drop unreadable images, so labels are numbered after it.
    joining.check_alike(description, known, collections)
    held_out, classes = checks.classes_of(known, description)
    for name, collection in extra.items():
        if name.startswith("unknown/"):
            checks.check_apart(classes, name.removeprefix("unknown/"), collection)
    surveys = _survey_image_files(root, description, collections)
    labels = _number_labels(known, classes)
    user_division, test_share = parts.user_division(known), parts.TEST_SHARE
    # With nothing to train, all the samples that are not tested set the threshold.
    trains_on_nothing = request.zero_shot and not parts.has_training_part(known)
    if trains_on_nothing:
        test_share = 1 - validation_share_of_test(int(labels.is_known.sum()))
        if user_division and user_division.test.all():
            user_division = None
    size_doubts = _check_class_sizes(labels, user_division)

    # Divide the samples into parts.
    may_train = labels.is_known if user_division is None else labels.is_known & user_division.train
    pools = _gather_pools(root, description, request, known, extra, surveys, may_train, kind)
    division, groups, doubts = parts.divide(
        parts.KnownSamples(known, labels.codes, labels.is_known, pools.content, pools.fingerprints),
        user_division,
        test_share,
        allow_duplicates=description.allow_duplicates,
    )
    if user_division is None:
        checks.check_drawn_split(classes, labels.y[division.train], labels.y[division.test])
    doubts += size_doubts + _validation_doubts(labels, division)
    masks = _part_masks(labels, division, held_out)
    rows_by_part = _order_by_content(masks, labels, extra, pools.content)
    doubts += _check_for_leaks(rows_by_part, pools, collections, description)

    # Store the parts. Whatever is measured on the samples comes from the training part alone.
    prepared = pools.prepare(masks["train"])
    _write_parts(writer, rows_by_part, labels, groups, collections)
    _write_head(writer, collections)
    writer.add_texts("words", sorted({word for collection in known for word in collection.words}))
    reader_doubts = [doubt for collection in collections for doubt in collection.doubts]
    return {
        **_notes_on_samples(root, prepared, rows_by_part, labels, groups, pools.content, kind),
        "label": description.name,
        "split_at_random": user_division is None,
        "trains_on_nothing": trains_on_nothing,
        "classes": classes,
        "all_classes": labels.present,
        "kind": kind.name,
        **joining.column_names(known[0], description, kind),
        "whole": _whole_digest(pools, labels, known, held_out) if request.known_share else None,
        "layout": _layout(known, extra),
        "doubts": stored_parts.without_folders([*reader_doubts, *doubts], collections),
    }


def _whole_digest(
    pools: Pools, labels: _Labels, known: Sequence[Collection], held_out: Mapping[str, list[str]]
) -> str:
    """Return a digest of the known data that is the same for every draw of its classes."""
    hashes = pools.hashes[: len(labels.codes)]
    splits = [split for collection in known for split in collection.splits]
    codes = np.column_stack([labels.codes, indices_among(splits, sorted(set(splits)))])
    order = np.lexsort((*codes.T, hashes))
    never_drawn = {name: members for name, members in held_out.items() if name != OTHER_CLASSES}
    group_columns = [collection.group_column for collection in known]
    content = Rows.of(hashes[order]).digest(codes[order])
    return digest_of([content, labels.present, never_drawn, group_columns])


def _survey_image_files(
    root: Path, description: Description, collections: Sequence[Collection]
) -> list[pixels.Surveyed] | None:
    """Return a survey of each collection's files, or None if the samples are arrays."""
    if collections[0].vectors is not None:
        return None
    return pixels.survey_files(root, collections, skip_unreadable=description.skip_unreadable)


def _number_labels(known: Sequence[Collection], classes: list[str]) -> _Labels:
    present = sorted(distinct_labels(known))
    codes = indices_among((label for collection in known for label in collection.labels), present)
    return _Labels(present, codes, classes, y=indices_among(present, classes)[codes])


def _check_class_sizes(labels: _Labels, user_division: Division | None) -> list[str]:
    """Refuse a class that is too small, before any images are decoded. Return any doubts."""
    if user_division is None:
        checks.check_totals(labels.classes, labels.y)
        return []
    y_train, y_test = labels.y[user_division.train], labels.y[user_division.test]
    return checks.check_user_split(labels.classes, y_train, y_test)


def _gather_pools(
    root: Path,
    description: Description,
    request: DataRequest,
    known: Sequence[Collection],
    extra: Mapping[str, Collection],
    surveys: Sequence[pixels.Surveyed] | None,
    may_train: Array,
    kind: SampleKind,
) -> Pools:
    """Put the known collections into the first pool, and each extra set into its own pool."""
    if surveys is None:
        arrays = [known, *([collection] for collection in extra.values())]
        return ArrayPools(arrays, may_train, description.size, kind, keep_scale=request.as_is)
    files = [surveys[: len(known)], *([surveyed] for surveyed in surveys[len(known) :])]
    return ImageFilePools(root, files, may_train, description, request.fit)


def _validation_doubts(labels: _Labels, division: Division) -> list[str]:
    """Return a doubt if there is a validation part, and it lacks some of the known classes."""
    if not division.validation.any():
        return []
    absent = np.setdiff1d(range(len(labels.classes)), labels.y[division.validation])
    if not len(absent):
        return []
    names = abbreviated_list([labels.classes[index] for index in absent])
    return [
        f"The validation part has no sample of {names}, so the threshold may accept another share "
        "of those classes."
    ]


def _part_masks(
    labels: _Labels, division: Division, held_out: Mapping[str, Sequence[str]]
) -> dict[str, Array]:
    """Return a mask over the known data for each known part and each set of held-out classes.

    A held-out class gives its test samples. If it has no test sample, it gives all its samples.
    """
    masks = {"train": labels.is_known & division.train, "test": labels.is_known & division.test}
    if division.validation.any():
        masks["validation"] = division.validation
    class_is_tested = np.isin(labels.codes, labels.codes[division.test])
    for name, members in held_out.items():
        in_set = np.isin(labels.codes, indices_among(members, labels.present))
        masks[f"unknown/{name}"] = in_set & (division.test | ~class_is_tested)
    return masks


def _order_by_content(
    masks: Mapping[str, Array], labels: _Labels, extra: Mapping[str, Collection], content: Array
) -> dict[str, _PartRows]:
    """Return the rows of every part, ordered by the content of their samples.

    So neither the names of files nor the order of a table's rows can change a result.
    """
    rows_by_part = {}
    known_count = len(labels.codes)
    order = np.lexsort((labels.codes, content[:known_count]))
    for name, mask in masks.items():
        rows = order[mask[order]]
        rows_by_part[name] = _PartRows(pool=0, in_pool=rows, overall=rows)
    start = known_count
    for pool, (name, collection) in enumerate(extra.items(), 1):
        end = start + len(collection.names)
        rows = np.argsort(content[start:end], kind="stable")
        rows_by_part[name] = _PartRows(pool, in_pool=rows, overall=start + rows)
        start = end
    return rows_by_part


def _check_for_leaks(
    rows_by_part: Mapping[str, _PartRows],
    pools: Pools,
    collections: Sequence[Collection],
    description: Description,
) -> list[str]:
    """Refuse images that lie in two parts. Return doubts for vectors, and for allowed copies."""
    rows = {name: part.overall for name, part in rows_by_part.items()}
    names = [name for collection in collections for name in collection.names]
    strict = collections[0].kind.is_image and not description.allow_duplicates
    return list(checks.leaks(rows, pools.fingerprints, names, strict=strict))


def _write_parts(
    writer: EntryWriter,
    rows_by_part: Mapping[str, _PartRows],
    labels: _Labels,
    groups: Array,
    collections: Sequence[Collection],
) -> None:
    """Store each part's rows, any groups, and a known part's labels or another set's classes."""
    every_label = [label for collection in collections for label in collection.labels]
    for name, part in rows_by_part.items():
        writer.add(f"rows/{name}", [part.in_pool])
        if "/" in name:
            stored_parts.add_classes(writer, name, [every_label[row] for row in part.overall])
        else:
            writer.add(f"labels/{name}", [labels.y[part.in_pool]])
        if part.pool == 0:  # Only the known data's files, with any held-out classes, give groups.
            writer.add(f"groups/{name}", [parts.in_order_of_appearance(groups[part.in_pool])])


def _write_head(writer: EntryWriter, collections: Sequence[Collection]) -> None:
    """Store the first head that came with a network's outputs, if any came."""
    for collection in collections:
        if collection.head is not None:
            writer.add("head", [collection.head])
            return


def _notes_on_samples(
    root: Path,
    prepared: Prepared,
    rows_by_part: Mapping[str, _PartRows],
    labels: _Labels,
    groups: Array,
    content: Array,
    kind: SampleKind,
) -> dict[str, Any]:
    """Return the notes that say where the samples are, what was done to them, and their digests."""
    entries = {
        key: stored_parts.cached_samples(root, key) for keys in prepared.pool_keys for key in keys
    }
    part_notes = {}
    for name, part in rows_by_part.items():
        pool = [entries[key] for key in prepared.pool_keys[part.pool]]
        samples = stored_parts.view(pool, part.in_pool, prepared.rescaled, kind)
        family = _family(part, labels, content) if prepared.fitted else None
        if "/" in name:
            digest = samples.digest(None)
        else:
            digest = samples.digest(labels.y[part.in_pool])
            digest, family = _with_groups(digest, family, groups[part.in_pool])
        part_notes[name] = {POOL_NOTE: part.pool, "digest": digest, "family": family}
    return {
        POOL_KEYS_NOTE: prepared.pool_keys,
        "needs": list(entries),
        "parts": part_notes,
        "shape": samples.sample_shape,  # Every part has the same shape.
        "preprocessing": prepared.preprocessing,
        "window": prepared.window,
        "rescaled": prepared.rescaled,
        "fitted": prepared.fitted,
        "shrunk_from": prepared.shrunk_from,
    }


def _family(part: _PartRows, labels: _Labels, content: Array) -> str:
    """Return a digest of a part's files and labels, which no backbone's crop changes."""
    # NumPy drops the zero bytes at the end of a hash.
    hashes = [file_hash.ljust(32, b"\0").hex() for file_hash in content[part.overall]]
    if part.pool == 0:
        classes = [labels.present[code] for code in labels.codes[part.in_pool]]
    else:
        classes = [""] * len(hashes)
    return digest_of([hashes, classes])


def _with_groups(digest: str, family: str | None, groups: Array) -> tuple[str, str | None]:
    """Return a part's digest and family with its groups in them, as groups decide later splits."""
    numbers = parts.in_order_of_appearance(groups)
    if numbers.max() + 1 == len(numbers):  # Every sample is alone in its group.
        return digest, family
    groups_digest = Rows.of(numbers).digest()
    if family:
        family = digest_of([family, groups_digest])
    return digest_of([digest, groups_digest]), family


def _layout(known: Sequence[Collection], extra: Mapping[str, Collection]) -> str:
    """Say in words how the known data was read, and which columns of the extra sets were not."""
    layouts = [collection.layout for collection in known]
    for name, collection in extra.items():
        if collection.unread:
            set_name = name.partition("/")[2]
            layouts.append(f"in {set_name}, nothing from {abbreviated_list(collection.unread)}")
    return "; ".join(dict.fromkeys(layouts))
