"""Turn a user's samples into the known parts and the unknown sets, each a list of their rows."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.spec import DataRequest, Rescaled
from osr_bench.data.user import checks, parts, pixels, scaling
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.description import Description
from osr_bench.data.user.preparation import Numbers, Pictures
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError, some
from osr_bench.samples import OUTPUTS
from osr_bench.samples.rows import Rows
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

_IF_UNKNOWN = "If it is unknown, add it to --unknown."
_TOO_FEW_GROUPS = "Copies and groups stay in one part, so a class needs samples from several."


def assemble(
    out: EntryWriter,
    root: Path,
    description: Description,
    request: DataRequest,
    known: Sequence[Collection],
    extra: Mapping[str, Collection],
) -> dict[str, Any]:
    """Adds each part's rows and labels to `out`, and returns the notes that `OwnData` reads."""
    everything, groups = [*known, *extra.values()], [known, *([one] for one in extra.values())]
    _check_alike(description, known, everything)
    held, classes = checks.classes_of(known, description)
    for name, unknown in extra.items():
        checks.check_apart(classes, name, unknown)
    kind = OUTPUTS if request.logits == "given" else known[0].kind
    files = known[0].vectors is None
    surveys = pixels.readable(root, everything, skip=description.skip_unreadable) if files else []

    present = sorted({label for found in known for label in found.labels})
    codes = _indices((label for found in known for label in found.labels), present)
    y = _indices(present, classes)[codes]
    given = parts.given_division(known)
    if given is None:
        checks.check_totals(classes, y)
    else:
        checks.check_counts(classes, y[given.train], y[given.test], _IF_UNKNOWN)
    deciding = y >= 0 if given is None else (y >= 0) & given.train
    material: Pictures | Numbers
    if files:
        by_group = [surveys[: len(known)], *([one] for one in surveys[len(known) :])]
        material = Pictures(root, by_group, deciding, description, request.fit)
    else:
        material = Numbers(groups, deciding, description.size, kind, keep_scale=request.as_is)
    division, together, doubts = parts.divide(
        parts.KnownSamples(known, codes, y >= 0, material.content, material.marks),
        given,
        allow_duplicates=description.allow_duplicates,
    )
    test = division.test
    checks.check_counts(classes, y[division.train], y[test], _TOO_FEW_GROUPS)

    # Ordered by content, so that neither file names nor row order change a result.
    starts = np.cumsum([0, *(sum(len(c.names) for c in group) for group in groups)]).tolist()
    masks = {"train": (y >= 0) & division.train, "test": (y >= 0) & test}
    if division.validation.any():
        masks["validation"] = division.validation
        if absent := [
            classes[at] for at in np.setdiff1d(range(len(classes)), y[division.validation])
        ]:
            doubts.append(
                f"The validation part has no sample of {some(absent)}, so the threshold may accept "
                "another share of those classes."
            )
    for name, members in held.items():
        chosen = np.isin(codes, _indices(members, present))
        masks[f"unknown/{name}"] = chosen & (test | ~np.isin(codes, codes[test]))
    order = np.lexsort((codes, material.content[: len(y)]))
    rows_of = {name: (0, order[mask[order]]) for name, mask in masks.items()}
    for at, name in enumerate(extra, 1):
        own = material.content[starts[at] : starts[at + 1]]
        rows_of[f"unknown/{name}"] = at, np.argsort(own, kind="stable")
    placed = {name: starts[group] + rows for name, (group, rows) in rows_of.items()}
    names = [name for found in everything for name in found.names]
    every_label = [label for found in everything for label in found.labels]
    strict = known[0].kind.is_image and not description.allow_duplicates
    doubts += checks.leaks(placed, material.marks, names, strict=strict)

    settled, about = material.settle(masks["train"]), {}
    needs = {key: in_cache(root, key) for keys in settled.stocks for key in keys}
    for name, (group, rows) in rows_of.items():
        labels = None if name.startswith("unknown/") else y[rows]
        out.add(f"rows/{name}", [rows])
        if labels is not None:
            out.add(f"labels/{name}", [labels])
        else:
            add_classes(out, name, [every_label[row] for row in placed[name]])
        samples = view([needs[key] for key in settled.stocks[group]], rows, settled.rescaled)
        about[name] = {"group": group, "digest": samples.digest(labels), "family": None}
        if settled.fitted:
            texts = [present[code] for code in codes[rows]] if not group else [""] * len(rows)
            hashes = [one.ljust(32, b"\0").hex() for one in material.content[placed[name]]]
            about[name]["family"] = digest_of([hashes, texts])
        if labels is not None:
            _add_groups(out, name, together[rows], about[name])
    if (head := next((c.head for c in everything if c.head is not None), None)) is not None:
        out.add("head", [head])
    return vars(settled) | {
        "label": description.name,
        "needs": list(needs),
        "parts": about,
        "split_at_random": given is None,
        "classes": classes,
        "kind": kind.name,
        "shape": samples.sample_shape,
        "features": known[0].features,
        "layout": _layout(known, extra),
        "doubts": without_places([*(d for c in everything for d in c.doubts), *doubts], everything),
    }


def _add_groups(out: EntryWriter, part: str, groups: Array, about: dict[str, Any]) -> None:
    """Store a part's groups. They decide its later splits, so they enter its digests in `about`."""
    out.add(f"groups/{part}", [numbers := parts.in_order_of_appearance(groups)])
    if numbers.max() + 1 < len(numbers):
        digest = Rows.of(numbers).digest()
        about["digest"] = digest_of([about["digest"], digest])
        about["family"] = about["family"] and digest_of([about["family"], digest])


def _layout(known: Sequence[Collection], extra: Mapping[str, Collection]) -> str:
    layouts = [found.layout for found in known]
    for name, found in extra.items():
        if found.unread:
            layouts.append(f"in {name}, nothing from {some(found.unread)}")
    return "; ".join(dict.fromkeys(layouts))


def add_classes(out: EntryWriter, part: str, labels: Sequence[str]) -> None:
    """Those of an unknown set's samples, if each has one."""
    if labels and all(labels):
        out.add_texts(f"classes/{part}", names := sorted(set(labels)))
        out.add(f"indices/{part}", [_indices(labels, names)])


def with_classes(part: Part, entry: CacheEntry, name: str) -> Part:
    if f"classes/{name}" not in entry:
        return part
    return part.named(entry.texts(f"classes/{name}"), entry[f"indices/{name}"])


def view(stocks: Sequence[CacheEntry], rows: Array, rescaled: Rescaled) -> Rows:
    return scaling.view(Rows.joined(list(map(pixels.rows_of, stocks))), rescaled).take(rows)


def without_places(doubts: Iterable[str], collections: Sequence[Collection]) -> list[str]:
    """Records hold them, and a record may be shared."""
    result = list(dict.fromkeys(doubts))
    for folder in sorted({str(Path(c.source).parent) for c in collections} - {".", "/"})[::-1]:
        result = [doubt.replace(str(Path(folder, "x"))[:-1], "") for doubt in result]
    return result


def in_cache(root: Path, key: str) -> CacheEntry:
    if (entry := CacheEntry.find(cache.data_manifest(root, key))) is None:
        raise UsageError("The cache was cleaned while the data was being read. Run again.")
    return entry


def _indices(names: Iterable[str], among: Sequence[str]) -> Array:
    """−1 for a name that is not there."""
    index = {name: at for at, name in enumerate(among)}
    return np.fromiter((index.get(name, -1) for name in names), "<i8")


def _check_alike(
    description: Description, known: Sequence[Collection], everything: Sequence[Collection]
) -> None:
    for other in known:
        if other.features != known[0].features:
            raise UsageError(f"{known[0].source} and {other.source} have different columns.")
        if description.columns.group and not other.group_column:
            raise UsageError(
                f"{other.source} has no columns, so columns.group cannot apply to it. List its "
                "samples in a table, with their labels and their groups."
            )
    for other in everything:
        if other.form != known[0].form:
            raise UsageError(
                f"The known data holds {known[0].form}, but {other.names[0]} is among {other.form}."
            )
