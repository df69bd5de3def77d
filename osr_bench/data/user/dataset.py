"""Present a user's folders, lists of images, tables, texts or arrays as a `Dataset`."""

from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from osr_bench.core.files import digest_of
from osr_bench.data import known_share, shifted_sets
from osr_bench.data.spec import OTHER_CLASSES, TEST_ONLY, DataRequest
from osr_bench.data.user import checks, part_rows, parts, stored_parts
from osr_bench.data.user.collection import Collection, distinct_labels, natural_sorted
from osr_bench.data.user.description import Description, describe
from osr_bench.data.user.labels import means_unknown
from osr_bench.data.user.readers import sources, splits
from osr_bench.dataset import Dataset, Known, Lazy, Part, Store
from osr_bench.errors import UsageError, choose
from osr_bench.samples import KINDS
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter


class UserFiles:
    """These are the user's files behind a request. No sample is read until it is needed."""

    def __init__(self, request: DataRequest, root: Path, *, offline: bool) -> None:
        self.request = request
        self.root = root
        self.description, self.requested_sets = describe(request)
        self.hints = self.description.hints(holds_outputs=request.logits == "given")
        self.reader = sources.SourceReader(root, self.hints, offline=offline)
        self.stamp = cache(partial(sources.stamp_of, hints=self.hints))
        if request.logits == "refused":
            for path in self.description.known_paths().values():
                sources.refuse_logits(path, self.hints)

    def classes(self) -> list[str]:
        """Return every class in the known data's files, including the classes to be held out."""
        return list(self._classes["classes"])

    @cached_property
    def _classes(self) -> dict[str, Any]:
        def fill(writer: EntryWriter) -> dict[str, Any]:
            known = self._read_known()
            names = natural_sorted(distinct_labels(known))
            label = f"the classes of {self.description.name}"
            return {"label": label, "classes": names, "test_only": parts.test_only_classes(known)}

        stamps = {part: self.stamp(path) for part, path in self.description.known_paths().items()}
        identity = "classes", stamps, self.hints.model_dump(mode="json")
        return CacheEntry.of_data(self.root, identity, fill).notes

    def assembled(self) -> CacheEntry:
        """Return the cache entry that holds the parts. It is made again when a file changes."""
        if not (self.description.unknown or self.request.holdout or self.request.closed):
            test_only = self._classes["test_only"]
            raise checks.no_unknown_set(self.description.name, self.classes(), test_only)
        description = self._with_classes_filled_in()
        extra_paths = {
            f"unknown/{name}": path for name, path in description.unknown_paths().items()
        }
        for name, path in shifted_sets.paths_by_name(self.request).items():
            extra_paths[f"shifted/{name}"] = path

        def fill(writer: EntryWriter) -> dict[str, Any]:
            known = self._read_known()
            reader, features = self.reader.like(known[0]), known[0].features
            extra = {
                name: reader.read_extra(name.partition("/")[0], path, self.stamp(path), features)
                for name, path in extra_paths.items()
            }
            return part_rows.assemble(writer, self.root, description, self.request, known, extra)

        paths = [*description.known_paths().values(), *extra_paths.values()]
        stamps = [self.stamp(path) for path in paths]
        used_options = {"fit", "as_is", "known_share", "zero_shot"}
        options = self.request.model_dump(mode="json", include=used_options)
        identity = (
            description.model_dump(mode="json"),
            (options, self.hints.given, [*extra_paths]),
            stamps,
        )
        return CacheEntry.of_data(self.root, identity, fill)

    def _with_classes_filled_in(self) -> Description:
        """Return the description with the classes that `test-only` and --known-share stand for."""
        sets = dict(self.description.unknown)
        for name, members in self.description.unknown_classes().items():
            if TEST_ONLY in members and TEST_ONLY not in self.classes():
                if not (test_only := self._classes["test_only"]):
                    raise UsageError(f"{self.description.name} has no class that is only tested.")
                sets[name] = (*(member for member in members if member != TEST_ONLY), *test_only)
        description = self.description.model_copy(update={"unknown": sets})
        if not self.request.known_share:
            return description
        held_out = {
            choose("class", member, self.classes())
            for members in description.unknown_classes().values()
            for member in members
        }
        remaining = set(self.classes()) - held_out
        never_known = remaining & {*self._classes["test_only"], *filter(means_unknown, remaining)}
        others = sorted([*known_share.undrawn(remaining - never_known, self.request), *never_known])
        return description.model_copy(update={"unknown": sets | {OTHER_CLASSES: tuple(others)}})

    def _read_known(self) -> list[Collection]:
        """Read the known data. Its first file decides what the columns of a table are."""
        known: list[Collection] = []
        for part, path in self.description.known_paths().items():
            reader = self.reader.like(known[0]) if known else self.reader
            collection = reader.read(path, self.stamp(path))
            if part:
                parts_in_file = set(collection.splits)
                collection.splits = splits.within(part, collection.splits)
                if len(parts_in_file) > len(set(collection.splits)):
                    collection.doubts.append(
                        f"{path} has a split of its own, which is not used, since the description "
                        f"makes all of it the {part} part. Give it as `known` to use its split."
                    )
            known.append(collection)
        return known


class UserDataset(Dataset):
    """This data set is made of a user's files. Its parts are views of what the cache holds.

    Attributes:
        notes: What `part_rows.assemble` noted about the data.
        fitted: Whether the photographs were cut as the backbone wants them.
        shrunk_from: The images' median shorter side if they were shrunk to the default size, or 0.
        head_file: The file of the head that came with a network's outputs, if a head came.
    """

    def __init__(self, request: DataRequest, root: Path, *, offline: bool = False) -> None:
        files = UserFiles(request, root, offline=offline)
        self.request = request
        self.description = files.description
        self.name = files.description.name
        self.unknown_sets = files.requested_sets
        self._entry = files.assembled()
        self.notes = self._entry.notes
        self.fitted = bool(self.notes["fitted"])
        self.shrunk_from = int(self.notes["shrunk_from"])
        self.head_file = self._entry.file("head") if "head" in self._entry else None

    @cached_property
    def parts(self) -> dict[str, Part]:
        return {name: self._part(name) for name in self.notes["parts"]}

    def known(self, store: Store) -> Known:
        return Known(
            tuple(self.notes["classes"]),
            tuple(self.notes["shape"]),
            self.parts["train"],
            self.parts["test"],
            self.description.mirror,
            tuple(self.notes["features"]),
            self.parts.get("train" if self.notes["trains_on_nothing"] else "validation"),
            kind=KINDS[self.notes["kind"]],
            categories=tuple(self.notes["categories"]),
        )

    def words(self) -> list[str]:
        """Return every spelling of a category in the known data."""
        return self._entry.texts("words")

    def unknown(self, name: str, store: Store) -> Part:
        return self.parts[f"unknown/{name}"]

    def shifted(self, name: str, store: Store) -> Part:
        """Return the user's files of a shifted set. The part names its samples' classes."""
        return self.parts[f"shifted/{name}"]

    @property
    def all_classes(self) -> tuple[str, ...]:
        """Return the classes of the known data's files, including those that are held out."""
        return tuple(self.notes["all_classes"])

    def _part(self, name: str) -> Part:
        entry = self._entry
        part_notes = self.notes["parts"][name]
        pool_keys = self.notes[part_rows.POOL_KEYS_NOTE][part_notes[part_rows.POOL_NOTE]]
        pool = [entry.needs[key] for key in pool_keys]
        rows = entry[f"rows/{name}"]
        labels = entry.get(f"labels/{name}")
        kind, rescaled = KINDS[self.notes["kind"]], self.notes["rescaled"]
        load = Lazy(lambda: stored_parts.view(pool, rows, rescaled, kind), lambda: labels)
        family = part_notes["family"]
        if self.request.known_share and part_notes[part_rows.POOL_NOTE] == 0:
            family = known_share.family_of(digest_of([self.notes["whole"], name]), self.request)
        part = Part(part_notes["digest"], len(rows), load, self.notes["preprocessing"], family)
        if f"groups/{name}" in entry:
            part = replace(part, groups=lambda: entry[f"groups/{name}"])
        return stored_parts.with_classes(part, entry, name)
