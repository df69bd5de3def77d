"""Draw a share of the classes as the known ones, as TEXTOIR does. The others are the unknowns."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.spec import DataRequest
from osr_bench.data.variants import without_classes
from osr_bench.dataset import Array, Known, Lazy, Part
from osr_bench.errors import UsageError
from osr_bench.samples.rows import Rows


def undrawn(classes: Collection[str], request: DataRequest) -> list[str]:
    """Return the classes that a request's draw leaves out, in sorted order."""
    assert request.known_share
    count = round(request.known_share * len(classes))
    if not 2 <= count < len(classes):
        raise UsageError(
            f"--known-share {request.known_share:g} makes {count} of the {len(classes)} classes "
            "known. At least two must be known, and one unknown."
        )
    names = sorted(classes)
    order = np.random.RandomState(request.draw).permutation(len(names))
    return [names[index] for index in sorted(order[count:])]


def family_of(whole: str, request: DataRequest) -> str:
    """Return the digest that the draws of all seeds share. `whole` identifies the undrawn data."""
    return digest_of([whole, request.known_share, request.class_seed])


def drawn_from(known: Known, request: DataRequest, joining: Sequence[Part]) -> tuple[Known, Part]:
    """Return the drawn classes, and the test samples of all others together with `joining`."""
    reduced, others = without_classes(known, undrawn(known.classes, request))

    def in_family(part: Part, whole: Part) -> Part:
        family = family_of(whole.family or whole.digest, request)
        return replace(part, preprocessing=whole.preprocessing, family=family)

    reduced = replace(
        reduced,
        train=in_family(reduced.train, known.train),
        test=in_family(reduced.test, known.test),
    )
    if reduced.validation and known.validation:
        reduced = replace(reduced, validation=in_family(reduced.validation, known.validation))
    return reduced, in_family(_joined([others, *joining]), known.test)


def _joined(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]

    def class_names() -> Array:
        return np.concatenate([part.class_names() for part in parts if part.class_names])

    def groups() -> Array:
        numbers = (part.group_numbers() * len(parts) + index for index, part in enumerate(parts))
        return np.concatenate(list(numbers))

    return Part(
        digest_of([part.digest for part in parts]),
        sum(len(part.rows()) for part in parts),
        Lazy(lambda: Rows.joined([part.rows() for part in parts])),
        class_names=class_names if all(part.class_names for part in parts) else None,
        groups=groups if any(part.groups for part in parts) else None,
    )
