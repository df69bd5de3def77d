"""Label the samples of a shifted known set, and join such sets to the known test samples."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.corruptions import CORRUPTIONS
from osr_bench.data.spec import DataRequest
from osr_bench.dataset import Lazy, Part
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.samples.rows import Rows


def paths_by_name(request: DataRequest, offered: Collection[str] = ()) -> dict[str, str]:
    """Return the user's files in --shift by their names. `offered` are the data set's own sets."""
    from osr_bench.data.user.description import name_unknown_paths

    names = {*CORRUPTIONS, *offered}
    return name_unknown_paths([item for item in request.shift if item not in names], names)


def labelled(
    name: str, part: Part, classes: Sequence[str], held_out: Collection[str] | None
) -> Part:
    """Return the samples of the known `classes` in a part that names each sample's class.

    The samples of `held_out` classes are left out, and any other class is refused. If `held_out` is
    None, every other class counts as held out.
    """
    from osr_bench.data.user.checks import folded

    if part.class_names is None:
        raise UsageError(
            f"The shifted set {name!r} needs a class for every sample. Give a folder for each "
            "class, or a column of labels."
        )
    labels, label_of_sample = np.unique(part.class_names(), return_inverse=True)
    index_of = {folded(known): index for index, known in enumerate(classes)}
    others = [label for label in labels.tolist() if folded(label) not in index_of]
    if held_out is not None:
        allowed = set(map(folded, held_out))
        others = [label for label in others if folded(label) not in allowed]
    y = np.array([index_of.get(folded(label), -1) for label in labels.tolist()])[label_of_sample]
    is_known = y >= 0
    if (others and held_out is not None) or not is_known.any():
        raise UsageError(
            f"The shifted set {name!r} has samples of {abbreviated_list(others or list(labels))}, "
            f"and the known classes are {abbreviated_list(classes)}. Give samples of other classes "
            "with --unknown."
        )
    digest = digest_of([part.digest, Rows.of(y).digest()])
    family = digest_of([part.family or part.digest, labels.tolist(), label_of_sample.tolist()])
    load = Lazy(lambda: part.rows().take(is_known), lambda: y[is_known])
    return Part(digest, int(is_known.sum()), load, part.preprocessing, family)


def joined(parts: Sequence[Part]) -> Part:
    """Return the samples of labelled parts, one part after another."""
    labels = cache(lambda: np.concatenate([part.labels() for part in parts]))
    return replace(
        parts[0],
        digest=digest_of([part.digest for part in parts]),
        count=sum(part.count for part in parts),
        load=Lazy(lambda: Rows.joined([part.rows() for part in parts]), labels),
        family=digest_of([part.family or part.digest for part in parts]),
        groups=None,
    )
