"""A data set as the user asked for it (`DataRequest`), and resolved to content (`DataSpec`)."""

from typing import Literal

from osr_bench.crops import Fit
from osr_bench.files import digest_of
from osr_bench.schema import Frozen, Keyed


class DataRequest(Frozen):
    reference: str  # a registered name, `file.py:Class` or a path
    unknown_classes: tuple[str, ...] = ()  # held out of the user's own data
    image_size: int | None = None
    holdout: bool = False  # known classes play the unknowns, for choosing settings
    split: int | None = None  # of a class-split protocol
    fit: Fit | None = None  # the backbone's, for the user's own photographs
    logits: Literal["given", "refused"] | None = None  # in the user's files; None: plain features


class DataSpec(Keyed):
    always_keyed = ("features", "holdout_of", "split", "family")

    name: str
    classes: tuple[str, ...]
    shape: tuple[int, ...]
    train: str
    test: str
    preprocessing: str
    features: tuple[str, ...] = ()
    holdout_of: str | None = None  # the identity of the data set whose classes are held out
    split: int | None = None
    family: str | None = None  # shared by a protocol's splits, and by the fits of one set of files

    def identity(self) -> str:
        """Equal for the data of runs that may stand in one table."""
        return self.family or digest_of([self.train, self.test, self.classes, self.preprocessing])
