"""Find the shifted known sets, which hold the known classes under other conditions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.corruptions import CORRUPTIONS
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.dataset import Array, Dataset, Known, Lazy, Part
from osr_bench.errors import Unavailable, UsageError, abbreviated_list
from osr_bench.samples.rows import Rows


def paths_by_name(request: DataRequest, offered: Collection[str] = ()) -> dict[str, str]:
    """Return the user's files in --shift by their names. `offered` are the data set's own sets."""
    from osr_bench.data.user.description import name_unknown_paths

    names = {*CORRUPTIONS, *offered}
    return name_unknown_paths([item for item in request.shift if item not in names], names)


@dataclass(frozen=True)
class ShiftedSets:
    """The shifted sets of one opened data set.

    Attributes:
        data_name: The data set's name, for messages.
        request: The request for the data.
        dataset: The object that gives the samples.
        store: The data folder.
        known: The known classes, whose test part holds no shifted sample.
        user_classes: Every class in a user's own data, held out or not. A plugin has None.
        doubts: The list that gets the warnings which come of reading a user's files.
    """

    data_name: str
    request: DataRequest
    dataset: Dataset
    store: DataStore
    known: Known
    user_classes: tuple[str, ...] | None
    doubts: list[str]

    def requested(self) -> dict[str, Part]:
        if not self.request.shift:
            return {}
        paths = paths_by_name(self.request, self.dataset.shifted_sets)
        name_of = {path: name for name, path in paths.items()}
        names = (name_of.get(item, item) for item in self.request.shift)
        return {
            name: self._of_files(name, paths[name]) if name in paths else self.named(name)
            for name in names
        }

    def named(self, name: str) -> Part:
        """Return a corruption of the test images, or one of the data set's own shifted sets."""
        if name in CORRUPTIONS:
            if not self.known.kind.is_image:
                raise UsageError(
                    f"`--shift {name}` corrupts images, and {self.data_name} holds "
                    f"{self.known.kind.name}. Give shifted samples of your own as `--shift ./PATH`."
                )
            return CORRUPTIONS[name].applied(self.known.test)
        if name not in self.dataset.shifted_sets:
            raise Unavailable(f"{self.data_name} has no shifted set {name!r}.", "no such set")
        part, classes = self.dataset.shifted(name, self.store), self._plugins_classes()
        if not np.isin(part.labels(), range(len(classes))).all():
            raise UsageError(f"The shifted set {name} has labels outside 0 to {len(classes) - 1}.")
        return _labelled(name, part.named(classes), self.known.classes, classes)

    def _of_files(self, name: str, path: str) -> Part:
        classes = self.known.classes
        if self.user_classes:  # The files were read together with the user's other files.
            return _labelled(
                name, self.dataset.shifted(name, self.store), classes, self.user_classes
            )
        from osr_bench.data.user import extra_sets

        part, doubts = extra_sets.shifted_set(name, path, self.known, self.request, self.store)
        self.doubts.extend(doubts)
        # A protocol with class splits does not name the classes that a split leaves out.
        held_out = None if self.dataset.splits > 1 else self._plugins_classes()
        return _labelled(name, part, classes, held_out)

    def _plugins_classes(self) -> tuple[str, ...]:
        return self.dataset.known(self.store).classes


def _labelled(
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


def joined(test: Part, shifted: Mapping[str, Part]) -> Part:
    """Return the test samples, followed by the shifted sets in the order of their names.

    A corrupted image is in the group of its original.
    """
    parts = [test, *(shifted[name] for name in sorted(shifted))]
    labels = cache(lambda: np.concatenate([part.labels() for part in parts]))

    def groups() -> Array:
        numbers = [np.unique(test.group_numbers(), return_inverse=True)[1]]
        for name in sorted(shifted):
            unused = sum(map(len, numbers)) + np.arange(len(shifted[name].labels()))
            numbers.append(numbers[0] if name in CORRUPTIONS else unused)
        return np.concatenate(numbers)

    return replace(
        test,
        digest=digest_of([part.digest for part in parts]),
        count=sum(part.count for part in parts),
        load=Lazy(lambda: Rows.joined([part.rows() for part in parts]), labels),
        family=digest_of([part.family or part.digest for part in parts]),
        groups=groups,
    )
