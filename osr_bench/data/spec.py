"""Describe a data set as the user asked for it, and as its content identifies it."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from osr_bench.core.files import digest_of
from osr_bench.core.options.declarations import DataOptions
from osr_bench.core.schema import Frozen
from osr_bench.errors import choose
from osr_bench.samples import KINDS
from osr_bench.samples.crops import Fit
from osr_bench.samples.kind import SampleKind

HUB = "hf:"  # the prefix of the name of a data set on Hugging Face
Rescaled = tuple[tuple[int, float, float], ...]  # each rescaled feature's index, offset and unit

OTHER_CLASSES = "other-classes"  # the unknown set that `--known-share` makes
TEST_ONLY = "test-only"  # the unknown set of the classes that only a user's test part has
HOLDOUT, FOLDS = "~holdout", "~folds"  # the suffixes of a data set's name in a tuning task


class DataRequest(DataOptions):
    """A data set as the user asked for it.

    Attributes:
        reference: A registered name, `file.py:Class` or a path.
        unknown_classes: The classes to hold out, or the names of unknown sets in a description.
        holdout: Whether some known classes play the unknowns, for choosing settings.
        split: The split of a class-split protocol, or with `folds` the number of the fold.
        fit: How the backbone wants the user's own photographs to be scaled and cut.
        logits: Whether the logits in the user's files are taken as given, or refused. With None,
            they are plain features.
        as_is: Whether features keep their scale, because the backbone is trained already.
        unknown_paths: The user's files that are added as unknown sets.
        allow_duplicates: Whether duplicate samples are let through, for the audit to count.
        outliers: Whether the validation samples are tested against the validation outliers, for
            choosing settings.
        folds: With `holdout`, whether `split` says which classes are held out.
        trained_elsewhere: Whether the network may have learnt every training sample.
        closed: Whether the data may lack unknown sets, because only the model is wanted.
        known_share: The share of the classes that are drawn as the known classes.
        draw: The seed of that draw: `class_seed`, or else the run's own seed.
        zero_shot: Whether nothing is trained, so that a user's files need no training part.
    """

    reference: str
    unknown_classes: tuple[str, ...] = ()
    holdout: bool = False
    split: int | None = None
    fit: Fit | None = None
    logits: Literal["given", "refused"] | None = None
    as_is: bool = False
    unknown_paths: tuple[str, ...] = ()
    allow_duplicates: bool = False
    outliers: bool = False
    folds: bool = False
    trained_elsewhere: bool = False
    closed: bool = False
    known_share: float | None = None
    zero_shot: bool = False
    draw: int = 0

    @property
    def suffix(self) -> str:
        """Return the text that follows the data set's name if known classes are held out."""
        if self.folds:
            return FOLDS
        return HOLDOUT if self.holdout else ""


class AuxiliarySpec(Frozen):
    name: str
    digest: str


def _known_kind(name: str) -> str:
    return choose("kind of sample", name, KINDS)


class DataSpec(Frozen):
    """The known classes of a run, identified by their content.

    Attributes:
        train: The digest of the training part.
        test: The digest of the test part.
        categories: The features that are categories. Their values stay out of a record.
        holdout_of: The identity of the data set whose classes are held out.
        family: A digest that is shared by a protocol's splits, and by the fits of one set of files.
        validation: The digest of the validation part, unless it is taken from the training part.
        fit: How a benchmark scales and cuts its photographs.
        window: The 16-bit values that are black and white.
        rescaled: The features that were rescaled.
        known_share: The share of the classes that were drawn as the known classes.
        class_seed: The seed of that draw, unless each run draws by its own seed.
        full_spectrum: The shifted sets that count among the known test samples.
    """

    name: str
    classes: tuple[str, ...]
    kind: Annotated[str, AfterValidator(_known_kind)]
    shape: tuple[int, ...]
    train: str
    test: str
    preprocessing: str
    features: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    holdout_of: str | None = None
    split: int | None = None
    family: str | None = None
    validation: str | None = None
    fit: Fit | None = None
    window: tuple[int, int] | None = None
    rescaled: Rescaled = ()
    known_share: float | None = None
    class_seed: int | None = None
    full_spectrum: tuple[str, ...] = ()

    @property
    def varies_by_seed(self) -> bool:
        """Return whether each seed has its own known classes."""
        return self.split is not None or bool(self.known_share and self.class_seed is None)

    @property
    def share_title(self) -> str:
        """Return the share of known classes in words, or "" if the classes were not drawn."""
        if not self.known_share:
            return ""
        draw = "" if self.class_seed is None else f" by seed {self.class_seed}"
        return f"{100 * self.known_share:.10g}% known{draw}"

    @property
    def title(self) -> str:
        """Return the data set's name, followed by any share of known classes and shifted sets."""
        parts = [self.name]
        if self.known_share:
            parts.append(self.share_title)
        if self.full_spectrum:
            parts.append(f"full spectrum with {' + '.join(self.full_spectrum)}")
        return ", ".join(parts)

    @property
    def sample_kind(self) -> SampleKind:
        return KINDS[self.kind]

    def identity(self) -> str:
        """Return a digest that is equal for the data of runs that may stand in one table."""
        if self.family:
            return self.family
        content = [self.train, self.test, self.classes, self.preprocessing]
        if self.validation:
            content.append(self.validation)
        return digest_of(content)
