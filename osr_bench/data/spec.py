"""A data set as the user asked for it (`DataRequest`), and resolved to content (`DataSpec`)."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from osr_bench.core.files import digest_of
from osr_bench.core.options.declarations import DataOptions
from osr_bench.core.schema import Frozen
from osr_bench.errors import choose
from osr_bench.samples import KINDS
from osr_bench.samples.crops import Fit
from osr_bench.samples.kind import SampleKind

HUB = "hf:"  # before the name of one of Hugging Face's data sets
Rescaled = tuple[tuple[int, float, float], ...]  # a feature, its offset and its unit

HOLDOUT, FOLDS = "~holdout", "~folds"  # after the name of a data set


class DataRequest(DataOptions):
    reference: str  # a registered name, `file.py:Class` or a path
    unknown_classes: tuple[str, ...] = ()  # to hold out; or the sets of a description
    holdout: bool = False  # known classes play the unknowns, for choosing settings
    split: int | None = None  # of a class-split protocol
    fit: Fit | None = None  # the backbone's, for the user's own photographs
    logits: Literal["given", "refused"] | None = None  # in the user's files; None: plain features
    as_is: bool = False  # the backbone is trained already, so features must keep their scale
    unknown_paths: tuple[str, ...] = ()  # the user's files, as further unknown sets
    allow_duplicates: bool = False  # for the audit, which counts them
    outliers: bool = False  # validation samples against validation outliers, for choosing settings
    folds: bool = False  # with `holdout`: `split` says which classes are held out
    trained_elsewhere: bool = False  # the network may have learnt every training sample
    closed: bool = False  # a user's data needs no unknown set, as only the model is wanted

    @property
    def suffix(self) -> str:
        if self.folds:
            return FOLDS
        return HOLDOUT if self.holdout else ""


class AuxiliarySpec(Frozen):
    name: str
    digest: str


def _known_kind(name: str) -> str:
    return choose("kind of sample", name, KINDS)


class DataSpec(Frozen):
    """The known classes of a run, identified by their content."""

    name: str
    classes: tuple[str, ...]
    kind: Annotated[str, AfterValidator(_known_kind)]
    shape: tuple[int, ...]
    train: str
    test: str
    preprocessing: str
    features: tuple[str, ...] = ()
    holdout_of: str | None = None  # the identity of the data set whose classes are held out
    split: int | None = None
    family: str | None = None  # shared by a protocol's splits, and by the fits of one set of files
    validation: str | None = None  # if it is not taken from the training part
    fit: Fit | None = None  # a benchmark's
    window: tuple[int, int] | None = None  # the 16-bit values that are black and white
    rescaled: Rescaled = ()

    @property
    def sample_kind(self) -> SampleKind:
        return KINDS[self.kind]

    def identity(self) -> str:
        """Equal for the data of runs that may stand in one table."""
        content = [self.train, self.test, self.classes, self.preprocessing]
        return self.family or digest_of([*content, self.validation] if self.validation else content)
