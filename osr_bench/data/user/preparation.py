"""Hash a user's samples so that they can be divided, and then bring them to their final form.

The samples come in pools of collections: first the known data, then a pool for each unknown set.
Whatever is measured on the samples, a range of pixels or a scale of features, waits for the
division, so that only training samples decide it.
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
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.samples import VECTORS
from osr_bench.samples.crops import Fit
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows


@dataclass(frozen=True)
class Prepared:
    """This says where the cache holds the prepared samples, and what is done to them.

    Attributes:
        pool_keys: For each pool, the keys of the cache entries that hold its samples.
        preprocessing: What is done to the samples, in words.
        window: The 16-bit values that become black and white, unless the whole range is used.
        rescaled: The features that are standardised, each with its mean and its deviation.
        fitted: Whether the photographs are cut as the backbone wants them.
        shrunk_from: The images' median shorter side if they are shrunk to the default size, or 0.
    """

    pool_keys: list[list[str]]
    preprocessing: str = "none"
    window: tuple[int, int] | None = None
    rescaled: Rescaled = ()
    fitted: bool = False
    shrunk_from: int = 0


class ImageFilePools:
    """These pools hold image files.

    Attributes:
        content: A hash of each sample of all pools. It orders the samples, whatever their names.
        fingerprints: Arrays like `content`. Two samples are copies if they agree in any array.
        hashes: A hash of each sample that does not depend on how the samples are prepared.
    """

    def __init__(
        self,
        root: Path,
        pools: Sequence[Sequence[pixels.Surveyed]],
        may_train: Array,
        description: Description,
        fit: Fit | None,
    ) -> None:
        """Choose the images' shape from the known images that `may_train` marks, and hash all."""
        self.root = root
        self.pools = pools
        self.user_window = description.pixel_range
        self.known_facts = np.concatenate([surveyed.facts for surveyed in pools[0]])
        facts = self.known_facts[may_train]
        self.decoding, self.shrunk_from = pixels.decoding_for(facts, description.size, fit)
        self.needs_window = bool(self.user_window or pixels.narrow_range(facts))
        file_hashes, pixel_hashes, content = zip(*map(self._hashes, pools), strict=True)
        self.content = np.concatenate(content)
        self.hashes = np.concatenate(file_hashes)
        self.fingerprints = [self.hashes, np.concatenate(pixel_hashes)]

    def _hashes(self, pool: Sequence[pixels.Surveyed]) -> tuple[Array, Array, Array]:
        """Return the hashes of a pool's files, those of its pixels, and those that order it.

        The files' hashes stand for all three if the pixels are not decoded before the division.
        """
        file_hashes = np.concatenate([surveyed.facts["hash"] for surveyed in pool])
        if self.needs_window or pixels.is_large(pool, self.decoding):
            return file_hashes, file_hashes, file_hashes
        entries = (
            pixels.cache_images(self.root, surveyed, self.decoding, stream=False)
            for surveyed in pool
        )
        pixel_hashes = np.concatenate([entry["content"] for entry in entries])
        if self.decoding.fit:
            return file_hashes, pixel_hashes, _first_file_among_equals(pixel_hashes, file_hashes)
        return file_hashes, pixel_hashes, pixel_hashes

    def prepare(self, train: Array) -> Prepared:
        """Choose the range of 16-bit values from the `train` images, and cache every pool."""
        window = self.user_window
        if self.needs_window and not window:
            window = pixels.narrow_range(self.known_facts[train])
        decoding = self.decoding.model_copy(update={"window": window})
        pool_keys = []
        for pool in self.pools:
            for surveyed in pool:
                pixels.check_depth(surveyed, window)
            stream = pixels.is_large(pool, decoding)
            entries = (
                pixels.cache_images(self.root, surveyed, decoding, stream=stream)
                for surveyed in pool
            )
            pool_keys.append([entry.key for entry in entries])
        return Prepared(
            pool_keys,
            preprocessing=str(decoding),
            window=window,
            fitted=bool(decoding.fit),
            shrunk_from=self.shrunk_from,
        )


def _first_file_among_equals(pixel_hashes: Array, file_hashes: Array) -> Array:
    """Return, for each image, the lowest file hash among the images that have the same pixels.

    These hashes do not depend on the crop, so all backbones get one split and one table.
    """
    order = np.lexsort((file_hashes, pixel_hashes))
    distinct, first = np.unique(pixel_hashes[order], return_index=True)
    return np.asarray(file_hashes[order][first][np.searchsorted(distinct, pixel_hashes)])


class ArrayPools:
    """These pools hold any samples but image files.

    The attributes mean the same as in `ImageFilePools`. `content` holds the hashes' ranks, which
    are far quicker to sort and to compare.
    """

    def __init__(
        self,
        pools: Sequence[Sequence[Collection]],
        may_train: Array,
        size: int | None,
        kind: SampleKind,
        *,
        keep_scale: bool,
    ) -> None:
        """Hash the samples, in double precision if the `may_train` samples need it.

        With `keep_scale` no feature is rescaled, since the network is trained already.
        """
        self.pools = pools
        self.kind = kind
        self.first_known = pools[0][0]
        samples_by_pool = [_joined_vectors(pool) for pool in pools]
        self.known_samples = samples_by_pool[0]
        if size and kind.is_image:
            raise UsageError("Arrays of images keep their size. Set backbone.input_size instead.")
        lost_features: Rescaled = ()
        if kind is VECTORS:
            lost_features = scaling.lost_features(self.known_samples.take(may_train))
        if lost_features and keep_scale:
            self.first_known.doubts.append(
                f"Single precision keeps little of the features {self._names_of(lost_features)}, "
                "which a trained network must get as they are."
            )
        self.needs_rescaling = bool(lost_features) and not keep_scale
        self.hashes = np.concatenate([self._hashes(samples) for samples in samples_by_pool])
        self.content = _ranks(self.hashes)
        self.fingerprints = [self.content]

    def _hashes(self, samples: Rows) -> Array:
        if self.needs_rescaling:
            return pixels.content_hashes(samples.converted(lambda batch: batch.astype(np.float64)))
        return pixels.content_hashes(scaling.view(samples, (), self.kind))

    def prepare(self, train: Array) -> Prepared:
        """Measure, on the `train` samples, the features that must be rescaled."""
        pool_keys = [[str(collection.cache_key) for collection in pool] for pool in self.pools]
        if not self.needs_rescaling:
            return Prepared(pool_keys)
        train_rows = np.flatnonzero(train)
        by_content = train_rows[np.argsort(self.content[train_rows])]
        rescaled = scaling.lost_features(self.known_samples.take(by_content))
        if not rescaled:
            return Prepared(pool_keys)
        preprocessing = f"{self._names_of(rescaled)} standardised in double precision"
        return Prepared(pool_keys, preprocessing, rescaled=rescaled)

    def _names_of(self, rescaled: Rescaled) -> str:
        """List the rescaled features for a message, by their names or else by their numbers."""
        indices = [index for index, _, _ in rescaled]
        if features := self.first_known.features:
            return abbreviated_list([features[index] for index in indices])
        return abbreviated_list([f"feature {index + 1}" for index in indices])


def _ranks(hashes: Array) -> Array:
    """Return each hash's place among the distinct ones. Its first 8 bytes nearly always decide."""
    starts, ends = hashes.view(">u8").reshape(-1, 2).astype(np.uint64).T
    _, first, ranks = np.unique(starts, return_index=True, return_inverse=True)
    if (ends == ends[first][ranks]).all():
        return ranks
    return np.unique(hashes, return_inverse=True)[1]


def _joined_vectors(pool: Sequence[Collection]) -> Rows:
    return Rows.joined([member.vectors for member in pool if member.vectors is not None])


Pools = ImageFilePools | ArrayPools
