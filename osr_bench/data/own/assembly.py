"""From a user's samples to training, test and unknown sets, each a list of their rows."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.data.array_folder import ArrayFolder
from osr_bench.data.own import checks, pixels, scaling
from osr_bench.data.own.collection import Collection
from osr_bench.data.own.description import Description
from osr_bench.data.own.materials import Numbers, Pictures
from osr_bench.data.shelf import Shelf, as_bytes
from osr_bench.data.spec import DataRequest, Rescaled
from osr_bench.data.split import hold_out
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError
from osr_bench.files import digest_of
from osr_bench.rows import Rows

TEST_SHARE = 0.2  # of each class, where the user gave no split


def assemble(
    out: ArrayFolder,
    root: Path,
    description: Description,
    request: DataRequest,
    known: Sequence[Collection],
    extra: Mapping[str, Collection],
) -> dict[str, Any]:
    """Adds each part's rows and labels to `out`, and returns the notes that `OwnData` reads."""
    everything, groups = [*known, *extra.values()], [known, *([one] for one in extra.values())]
    _check_alike(description, known, everything)
    held, classes = checks.classes_of({label for c in known for label in c.labels}, description)
    for name, unknown in extra.items():
        checks.check_apart(classes, name, unknown)
    files = known[0].vectors is None
    surveys = pixels.readable(root, everything, skip=description.skip_unreadable) if files else []

    present = sorted({label for found in known for label in found.labels})
    codes = _indices((label for found in known for label in found.labels), present)
    y = _indices(present, classes)[codes]
    test = _given_test([split for found in known for split in found.splits])
    checks.check_counts(classes, y, test)
    deciding = y >= 0 if test is None else (y >= 0) & ~test
    material: Pictures | Numbers
    if files:
        by_group = [surveys[: len(known)], *([one] for one in surveys[len(known) :])]
        material = Pictures(root, by_group, deciding, description, request.fit)
    else:
        use = "given" if request.logits == "given" else "as is" * request.as_is
        material = Numbers(groups, deciding, description.size, use)
    if test is None:
        test = _split(material.content, material.marks, codes, y >= 0)
        checks.check_counts(classes, y, test)

    # Ordered by content, so that neither file names nor row order change a result.
    starts = np.cumsum([0, *(sum(len(c.names) for c in group) for group in groups)]).tolist()
    masks = {"train": (y >= 0) & ~test, "test": (y >= 0) & test}
    for name, members in held.items():
        chosen = np.isin(codes, _indices(members, present))
        masks[f"unknown/{name}"] = chosen & (test | ~np.isin(codes, codes[test]))
    order = np.lexsort((codes, material.content[: len(y)]))
    parts = {name: (0, order[mask[order]]) for name, mask in masks.items()}
    for at, name in enumerate(extra, 1):
        own = material.content[starts[at] : starts[at + 1]]
        parts[f"unknown/{name}"] = at, np.argsort(own, kind="stable")
    placed = {name: starts[group] + rows for name, (group, rows) in parts.items()}
    names = [name for found in everything for name in found.names]
    every_label = [label for found in everything for label in found.labels]
    strict = not (known[0].kind.startswith("vectors") or description.allow_duplicates)
    doubts = list(checks.leaks(placed, material.marks, names, strict=strict))

    settled, about = material.settle(masks["train"]), {}
    needs = {key: in_cache(root, key) for keys in settled.stocks for key in keys}
    for name, (group, rows) in parts.items():
        labels = y[rows] if name in ("train", "test") else None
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
    if (head := next((c.head for c in everything if c.head is not None), None)) is not None:
        out.add("head", [head])
    return vars(settled) | {
        "label": description.name,
        "needs": list(needs),
        "parts": about,
        "classes": classes,
        "shape": samples.sample_shape,
        "features": known[0].features,
        "layout": "; ".join(dict.fromkeys(found.layout for found in known)),
        "doubts": without_places([*(d for c in everything for d in c.doubts), *doubts], everything),
    }


def add_classes(out: ArrayFolder, part: str, labels: Sequence[str]) -> None:
    """Those of an unknown set's samples, if each has one."""
    if labels and all(labels):
        out.add(f"classes/{part}", [as_bytes(names := sorted(set(labels)))])
        out.add(f"indices/{part}", [_indices(labels, names)])


def with_classes(part: Part, shelf: Shelf, name: str) -> Part:
    if f"classes/{name}" not in shelf.rows:
        return part
    return part.named(shelf.texts(f"classes/{name}"), shelf[f"indices/{name}"])


def view(stocks: Sequence[Shelf], rows: Array, rescaled: Rescaled) -> Rows:
    return scaling.view(Rows.joined(list(map(pixels.rows_of, stocks))), rescaled).take(rows)


def without_places(doubts: Iterable[str], collections: Sequence[Collection]) -> list[str]:
    """Records hold them, and a record may be shared."""
    result = list(dict.fromkeys(doubts))
    for folder in sorted({str(Path(c.source).parent) for c in collections} - {".", "/"})[::-1]:
        result = [doubt.replace(str(Path(folder, "x"))[:-1], "") for doubt in result]
    return result


def in_cache(root: Path, key: str) -> Shelf:
    if (shelf := Shelf.find(root, key)) is None:
        raise UsageError("The cache was cleaned while the data was being read. Run again.")
    return shelf


def _indices(names: Iterable[str], among: Sequence[str]) -> Array:
    """−1 for a name that is not there."""
    index = {name: at for at, name in enumerate(among)}
    return np.fromiter((index.get(name, -1) for name in names), "<i8")


def _given_test(splits: Sequence[str]) -> Array | None:
    tested = next((split for split in ("test", "validation") if split in splits), None)
    return np.fromiter((split == tested for split in splits), bool) if tested else None


def _check_alike(
    description: Description, known: Sequence[Collection], everything: Sequence[Collection]
) -> None:
    if len({found.features for found in known}) > 1:
        raise UsageError(f"{description.train} and {description.test} have different columns.")
    for other in everything:
        if other.kind != known[0].kind:
            raise UsageError(
                f"The known data holds {known[0].kind}, but {other.names[0]} is among {other.kind}."
            )


def _split(content: Array, marks: Sequence[Array], codes: Array, is_known: Array) -> Array:
    """Copies of a sample stay on one side, and a copy of an unknown is never trained on."""
    own = content[: len(codes)]
    order = np.lexsort((codes, own))
    distinct, first = np.unique(own[order], return_index=True)
    tested = np.isin(own, distinct[hold_out(codes[order][first], TEST_SHARE)])
    unknown = np.concatenate([np.flatnonzero(~is_known), np.arange(len(codes), len(content))])
    tested[checks.copies(marks, np.flatnonzero(is_known), unknown)] = True
    return tested
