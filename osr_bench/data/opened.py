"""Open a data set for runs: its known classes, its splits and its unknown sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from osr_bench.core import registry
from osr_bench.core.files import digest_of
from osr_bench.core.user_code import held_objects
from osr_bench.data import copies, folds, known_share, split, variants
from osr_bench.data.published.store import DataStore
from osr_bench.data.shifted_sets import ShiftedSets, joined
from osr_bench.data.spec import FOLDS, HUB, OTHER_CLASSES, DataRequest, DataSpec
from osr_bench.data.table_encoding import TableEncoding
from osr_bench.dataset import Array, Dataset, Known, Part
from osr_bench.errors import Unavailable, UsageError, unknown_name
from osr_bench.samples import TABLE_ROWS, VECTORS
from osr_bench.samples.rows import Rows
from osr_bench.storage.cache_entry import CacheEntry

if TYPE_CHECKING:
    from osr_bench.data.user.dataset import UserDataset


def is_own_data(reference: str) -> bool:
    """Return whether `reference` names a user's data, and not a data set plugin.

    A registered name wins over a folder of that name, which must then be written as `./name`.
    """
    if registry.datasets.has(reference) or registry.split_file_reference(reference):
        return False
    if held_objects.name_in(reference):
        return False
    if reference.startswith(HUB) or Path(reference).expanduser().exists():
        return True
    if "/" in reference or "." in reference:
        raise UsageError(f"There is no file or folder {reference}.")
    raise unknown_name("data set", reference, registry.datasets.names())


@dataclass
class OpenedDataset:
    """A data set plugin or a user's own data, behind the checks that every run needs.

    Attributes:
        name: The data set's name in records and tables.
        request: The request, in a form that holds in any working folder.
        dataset: The object that gives the samples.
        store: The data folder.
        holdout_of: In a task for choosing settings, the identity of the data set that the task was
            made from.
        user_data: The user's files, if the data set is made of such files.
        added: The unknown sets that the user has added with `--unknown`, by name.
        doubts: The warnings that came of reading the user's files.
        validation_source: The part that the validation samples come from. It is set when `known` is
            first read.
    """

    name: str
    request: DataRequest
    dataset: Dataset
    store: DataStore
    holdout_of: str | None = None
    user_data: UserDataset | None = None
    added: dict[str, Part] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    validation_source: Literal["training", "validation", "test"] = "training"

    @classmethod
    def open(cls, request: DataRequest, store: DataStore) -> OpenedDataset:
        """Open the data set that a request names, or the task for choosing settings on it.

        A plugin's data that the request leaves unchanged is not touched until `known` or `unknown`
        is asked for.
        """
        if is_own_data(request.reference):
            opened = cls._open_own_data(request, store)
        else:
            opened = cls._open_plugin(request, store)
        if request.holdout or request.outliers:
            return opened._tuning_task()
        return opened

    @classmethod
    def _open_own_data(cls, request: DataRequest, store: DataStore) -> OpenedDataset:
        from osr_bench.data.user.dataset import UserDataset
        from osr_bench.data.user.description import absolute_reference

        request = request.model_copy(update={"reference": absolute_reference(request.reference)})
        data = UserDataset(request, store.cache, offline=store.offline)
        return cls(data.name, request, data, store, user_data=data, doubts=data.notes["doubts"])

    @classmethod
    def _open_plugin(cls, request: DataRequest, store: DataStore) -> OpenedDataset:
        plugin = registry.datasets.load(request.reference)
        dataset = plugin.cls()
        dataset.split = 0
        if request.split and not request.folds:  # with `folds`, `split` is the number of a fold
            dataset.split = request.split
        if request.image_size:
            dataset.image_size = request.image_size
        request = request.model_copy(update={"reference": plugin.origin})
        opened = cls(plugin.name, request, dataset, store)
        if request.unknown_classes or request.unknown_paths or request.known_share:
            opened._add_sets()
        return opened

    def _tuning_task(self) -> OpenedDataset:
        """Return the task on which settings are chosen without this data set's test samples."""
        request = self.request.model_copy(update={"shift": (), "full_spectrum": False})
        task: Dataset
        if request.holdout:
            name = self.name + request.suffix
            task = folds.HeldOutClasses(self.known, request.split if request.folds else None)
        else:
            name = f"{self.name}~outliers"
            task = variants.OutlierValidation(self.name, self.dataset, self.known)
        return type(self)(name, request, task, self.store, self.spec.identity(), self.user_data)

    def _add_sets(self) -> None:
        """Add the unknown sets that the user has made from known classes or from files."""
        from osr_bench.data.user import description, extra_sets

        request = self.request
        known = self.dataset.known(self.store)
        if classes := sorted(set(request.unknown_classes)):
            known, held_out = variants.without_classes(known, classes)
            self.added[description.held_out_set_name(classes)] = held_out
        if request.known_share:
            joining = [
                self.dataset.unknown(n, self.store) for n in self.dataset.among_other_classes
            ]
            known, others = known_share.drawn_from(known, request, joining)
            self.added[OTHER_CLASSES] = others
        self._unshifted = self._prepared(known)
        for name, path in description.name_unknown_paths(
            request.unknown_paths, self.offered
        ).items():
            self.added[name], doubts = extra_sets.unknown_set(
                name, path, known, request, self.store
            )
            self.doubts += doubts

    @cached_property
    def known(self) -> Known:
        """Return the known classes. Under --full-spectrum, the shifted sets join the test part."""
        known = self._unshifted
        if not self.request.full_spectrum:
            return known
        return replace(known, test=joined(known.test, self.shifted))

    @cached_property
    def _unshifted(self) -> Known:
        return self._prepared(self.dataset.known(self.store))

    @cached_property
    def shifted(self) -> dict[str, Part]:
        """Return the shifted known sets that the request asks for, by name."""
        return self.shifted_sets.requested()

    @property
    def shifted_sets(self) -> ShiftedSets:
        user_classes = self.user_data.all_classes if self.user_data else None
        return ShiftedSets(
            self.name,
            self.request,
            self.dataset,
            self.store,
            self._unshifted,
            user_classes,
            self.doubts,
        )

    def _prepared(self, known: Known) -> Known:
        """Check the known classes, and settle where their validation samples come from."""
        if len(known.classes) < 2 or not known.train.count or not known.test.count:
            raise UsageError(
                f"{self.name} needs two known classes, with training and test samples."
            )
        if known.validation:
            self.validation_source = "validation"
            return known
        # A network cannot have learnt one side of our own random split and not the other.
        split_at_random = self.user_data and self.user_data.notes["split_at_random"]
        if self.request.trained_elsewhere and not split_at_random:
            self.validation_source = "test"
            test = copies.with_cached_groups(known.test, self.store.cache)
            return split.with_validation_from_test(replace(known, test=test))
        return replace(known, train=copies.with_cached_groups(known.train, self.store.cache))

    @cached_property
    def spec(self) -> DataSpec:
        known = self.known
        measured: dict[str, Any] = self.user_data.notes if self.user_data else {}
        return DataSpec(
            name=self.name,
            classes=known.classes,
            kind=known.kind.name,
            shape=known.shape,
            train=known.train.digest,
            test=known.test.digest,
            preprocessing=known.train.preprocessing,
            features=known.features,
            categories=known.categories,
            holdout_of=self.holdout_of,
            split=self.request.split,
            family=self._family(),
            validation=known.validation and known.validation.digest,
            fit=known.fit,
            window=measured.get("window"),
            rescaled=measured.get("rescaled", ()),
            known_share=self.request.known_share,
            class_seed=self.request.class_seed,
            full_spectrum=tuple(sorted(self.shifted)) if self.request.full_spectrum else (),
        )

    def _family(self) -> str | None:
        """Return the digest that the splits, folds or fits of this data share, if it has any."""
        if self.request.folds and self.holdout_of:
            return digest_of([self.holdout_of, FOLDS])
        is_class_split = self.request.split is not None and not self.request.folds
        is_fitted = self.known.fit or (self.user_data and self.user_data.fitted)
        if not (is_class_split or is_fitted or self.request.known_share):
            return None
        parts = [self.known.train, self.known.test]
        if self.user_data and self.known.validation:
            parts.append(self.known.validation)
        return digest_of([part.family or part.digest for part in parts])

    @property
    def offered(self) -> tuple[str, ...]:
        """Return the names of all the unknown sets, in the order in which tables show them."""
        if self.user_data and not self.holdout_of:
            return tuple(self.user_data.description.unknown)
        names = *self.dataset.unknown_sets, *self.dataset.extra_unknown_sets, *self.added
        return tuple(dict.fromkeys(names))

    def sets_to_test(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the unknown sets to test on: `names` and the added sets, or else the defaults."""
        return (*names, *self.added) or self.dataset.unknown_sets

    def unknown(self, name: str) -> Part:
        if name not in self.offered:
            raise Unavailable(f"{self.name} has no unknown set {name!r} any more.", "no such set")
        part = self.added.get(name) or self.dataset.unknown(name, self.store)
        if not part.count:
            raise UsageError(f"The unknown set {name!r} of {self.name} is empty.")
        return part

    def splits(self, limit: int | None) -> tuple[Part, Part]:
        """Return about `limit` training samples at most, and the validation samples."""
        train, validation = split.train_and_validation(self.known)
        if limit is not None and limit < train.count:
            name = f"subset of {limit}"
            train = train.select(name, lambda y: split.hold_out(y, limit / len(y)), limit)
        return train, validation

    def rows(self, part: Part) -> Rows:
        """Return a part's samples, and refuse them if their shape or type breaks the contract."""
        rows = part.rows()
        shape, dtype = self.known.shape, self.known.kind.dtype
        if rows.sample_shape != shape or rows.dtype != dtype:
            raise UsageError(
                f"{self.name} gave {rows.dtype} samples of shape {rows.sample_shape}, "
                f"not {dtype} of shape {shape}."
            )
        return replace(rows, kind=self.known.kind)

    @cached_property
    def encoding(self) -> TableEncoding | None:
        """Return the encoding of table rows, which knows only the rows that a network learns."""
        known = self.known
        if known.kind != TABLE_ROWS:
            return None
        train, _ = self.splits(None)
        words = self.user_data.words() if self.user_data else []
        columns = [known.features.index(name) for name in known.categories]

        def fit(_: object) -> dict[str, Any]:
            encoding = TableEncoding.fit(self.rows(train), columns, words)
            return {"label": f"the encoding of {self.name}", "encoding": encoding.model_dump()}

        identity = "encoding", train.digest, columns, words
        notes = CacheEntry.of_data(self.store.cache, identity, fit).notes
        return TableEncoding.model_validate(notes["encoding"])

    @property
    def encoded(self) -> Known:
        """Return `known`, with the shape and the kind that table rows have once encoded."""
        if self.encoding is None:
            return self.known
        return replace(self.known, shape=(self.encoding.width,), kind=VECTORS)

    def encoded_rows(self, part: Part) -> Rows:
        """Return `rows`, but table rows as vectors."""
        rows = self.rows(part)
        return rows.converted(self.encoding.vectors) if self.encoding else rows

    def labels(self, part: Part) -> Array:
        """Return a part's labels, and refuse them unless all are indices of known classes."""
        y = part.labels()
        if not np.isin(y, range(len(self.known.classes))).all():
            raise UsageError(f"{self.name} has labels outside 0 to {len(self.known.classes) - 1}.")
        return y
