"""A user's own data: class folders, lists of images, tables, arrays, or a library's data set."""

from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from osr_bench.data.spec import DataRequest
from osr_bench.data.user import checks, part_rows
from osr_bench.data.user.collection import Collection, natural
from osr_bench.data.user.description import describe
from osr_bench.data.user.readers import sources, splits
from osr_bench.dataset import Dataset, Known, Lazy, Part, Store
from osr_bench.samples import KINDS
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter


class OwnFiles:
    """The files behind a request, of which nothing is read until it is needed."""

    def __init__(self, request: DataRequest, root: Path, *, offline: bool) -> None:
        self.request, self.root = request, root
        self.description, self.asked = describe(request)
        self.hints = self.description.hints(given=request.logits == "given")
        self.reader = sources.SourceReader(root, self.hints, offline=offline)
        self.stamp = cache(partial(sources.stamp, hints=self.hints))
        for path in self.description.known_paths().values() if request.logits == "refused" else ():
            sources.refuse_logits(path, self.hints)

    def classes(self) -> list[str]:
        """Those that are to be held out too."""

        def fill(writer: EntryWriter) -> dict[str, Any]:
            names = natural({label for found in self._known() for label in found.labels})
            return {"label": f"the classes of {self.description.name}", "classes": names}

        stamps = list(map(self.stamp, self.description.known_paths().values()))
        about = "classes", stamps, self.hints.model_dump(mode="json")
        return list(CacheEntry.of_data(self.root, about, fill).notes["classes"])

    def assembled(self) -> CacheEntry:
        """Made again whenever one of the files changes."""
        description, paths = self.description, self.description.unknown_paths()
        if not (description.unknown or self.request.holdout or self.request.closed):
            raise checks.no_unknown_set(description.name, self.classes())

        def fill(writer: EntryWriter) -> dict[str, Any]:
            known = self._known()
            like = known[0].features
            extra = {name: self.reader.read(p, self.stamp(p), like) for name, p in paths.items()}
            return part_rows.assemble(writer, self.root, description, self.request, known, extra)

        stamps = list(map(self.stamp, (*description.known_paths().values(), *paths.values())))
        asked = self.request.model_dump(mode="json", include={"fit", "as_is"}), self.hints.given
        about = description.model_dump(mode="json"), asked, stamps
        return CacheEntry.of_data(self.root, about, fill)

    def _known(self) -> list[Collection]:
        known = []
        for split, path in self.description.known_paths().items():
            known.append(found := self.reader.read(path, self.stamp(path)))
            if split:
                inner, found.splits = found.splits, splits.within(split, found.splits)
                if len(set(inner)) > len(set(found.splits)):
                    found.doubts.append(
                        f"{path} has a split of its own, which is not used, since the description "
                        f"makes all of it the {split} part. Give it as `known` to use its split."
                    )
        return known


class OwnData(Dataset):
    """Its parts are views of what the cache holds of its files.

    Attributes:
        fitted: Whether its photographs were cut as the backbone wants them.
        shrunk_from: Their usual shorter side, if they were shrunk to the default size; else 0.
        head_file: Holds the head that came with a network's outputs, if one did.
    """

    def __init__(self, request: DataRequest, root: Path, *, offline: bool = False) -> None:
        files = OwnFiles(request, root, offline=offline)
        self.description, self.unknown_sets = files.description, files.asked
        self.name, self._entry = files.description.name, files.assembled()
        self.notes = self._entry.notes
        self.fitted, self.shrunk_from = bool(self.notes["fitted"]), int(self.notes["shrunk_from"])
        self.head_file = self._entry.file("head") if "head" in self._entry else None

    @cached_property
    def parts(self) -> dict[str, Part]:
        return {name: self._part(name, **about) for name, about in self.notes["parts"].items()}

    def known(self, store: Store) -> Known:
        classes, shape, features = (tuple(self.notes[k]) for k in ("classes", "shape", "features"))
        train, test = self.parts["train"], self.parts["test"]
        validation = self.parts.get("validation")
        mirror, kind = self.description.mirror, KINDS[self.notes["kind"]]
        return Known(classes, shape, train, test, mirror, features, validation, kind=kind)

    def unknown(self, name: str, store: Store) -> Part:
        return self.parts[f"unknown/{name}"]

    def _part(self, name: str, group: int, digest: str, family: str | None) -> Part:
        entry, rows = self._entry, self._entry[f"rows/{name}"]
        stocks = [entry.needs[key] for key in self.notes["stocks"][group]]
        labels = entry.get(f"labels/{name}")
        load = Lazy(lambda: part_rows.view(stocks, rows, self.notes["rescaled"]), lambda: labels)
        part = Part(digest, len(rows), load, self.notes["preprocessing"], family)
        if labels is not None:
            part = replace(part, groups=lambda: entry[f"groups/{name}"])
        return part_rows.with_classes(part, entry, name)
