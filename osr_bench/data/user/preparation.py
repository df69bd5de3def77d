"""A user's samples between reading and splitting: image files, or else arrays.

Both take groups of collections: the known ones first, then one group for each unknown set. What is
measured on the samples, a range of pixels or a scale of features, waits for the split.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from osr_bench.data.spec import Rescaled
from osr_bench.data.user import pixels, scaling
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.description import Description
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, some
from osr_bench.samples import VECTORS
from osr_bench.samples.crops import Fit
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows

Groups = Sequence[Sequence[Collection]]


@dataclass(frozen=True)
class Settled:
    stocks: list[list[str]]  # for each group, the keys of the cache entries with its samples
    preprocessing: str = "none"
    window: tuple[int, int] | None = None
    rescaled: Rescaled = ()
    fitted: bool = False  # as the backbone wants its photographs
    shrunk_from: int = 0


class Pictures:
    """Image files.

    Attributes:
        content: Orders the samples of all groups, whatever their names.
        marks: Two samples are copies if they agree in one of these.
    """

    def __init__(
        self,
        root: Path,
        groups: Sequence[Sequence[pixels.Surveyed]],
        deciding: Array,
        description: Description,
        fit: Fit | None,
    ) -> None:
        """`deciding` marks the known images whose sizes and colours choose the shape."""
        self.root, self.groups, self.given = root, groups, description.pixel_range
        self.facts = np.concatenate([source.facts for source in groups[0]])
        facts = self.facts[deciding]
        self.decoding, self.shrunk_from = pixels.decoding_for(facts, description.size, fit)
        self.deep = self.given or pixels.narrow_range(facts)
        files = [np.concatenate([source.facts["hash"] for source in group]) for group in groups]
        drawn, content = list(files), list(files)
        for at, group in enumerate(groups):
            if not (self.deep or pixels.is_large(group, self.decoding)):
                stocks = (pixels.stock(root, s, self.decoding, stream=False) for s in group)
                drawn[at] = np.concatenate([stock["content"] for stock in stocks])
                content[at] = _by_file(drawn[at], files[at]) if self.decoding.fit else drawn[at]
        self.content = np.concatenate(content)
        self.marks = [np.concatenate(files), np.concatenate(drawn)]

    def settle(self, train: Array) -> Settled:
        window = self.given or (self.deep and pixels.narrow_range(self.facts[train]))
        decoding, stocks = self.decoding.model_copy(update={"window": window}), []
        for group in self.groups:
            for source in group:
                pixels.check_depth(source, window)
            stream = pixels.is_large(group, decoding)
            stocks.append([pixels.stock(self.root, s, decoding, stream=stream).key for s in group])
        return Settled(stocks, str(decoding), window, (), bool(decoding.fit), self.shrunk_from)


def _by_file(content: Array, files: Array) -> Array:
    """Names that do not depend on the crop, so that all backbones get one split and one table."""
    order = np.lexsort((files, content))
    distinct, first = np.unique(content[order], return_index=True)
    return np.asarray(files[order][first][np.searchsorted(distinct, content)])


class Numbers:
    """Vectors, or images that came as arrays. It has the attributes of `Pictures`."""

    def __init__(
        self,
        groups: Groups,
        deciding: Array,
        size: int | None,
        kind: SampleKind,
        *,
        keep_scale: bool,
    ) -> None:
        """With `keep_scale` no feature is rescaled, since the network is trained already."""
        self.groups = groups
        self.rows = [Rows.joined([c.vectors for c in g if c.vectors is not None]) for g in groups]
        if size and kind.is_image:
            raise UsageError("Arrays of images keep their size. Set backbone.input_size instead.")
        lost = scaling.needed(self.rows[0].take(deciding)) if kind is VECTORS else ()
        self.lost = bool(lost) and not keep_scale
        if lost and keep_scale:
            groups[0][0].doubts.append(
                f"Single precision keeps little of the features {self._named(lost)}, which a "
                "trained network must get as they are."
            )
        exact = (x.converted(lambda batch: batch.astype(np.float64)) for x in self.rows)
        single = (scaling.view(x, ()) for x in self.rows)
        self.content = np.concatenate(list(map(pixels.content_of, exact if self.lost else single)))
        self.marks = [self.content]

    def settle(self, train: Array) -> Settled:
        stocks = [[str(found.cache_key) for found in group] for group in self.groups]
        order = np.flatnonzero(train)[np.argsort(self.content[: len(train)][train])]
        if not (rescaled := scaling.needed(self.rows[0].take(order)) if self.lost else ()):
            return Settled(stocks)
        words = f"{self._named(rescaled)} standardised in double precision"
        return Settled(stocks, words, rescaled=rescaled)

    def _named(self, rescaled: Rescaled) -> str:
        features = self.groups[0][0].features
        return some([features[at] if features else f"feature {at + 1}" for at, *_ in rescaled])
