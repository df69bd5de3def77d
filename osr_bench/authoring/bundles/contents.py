"""Define a bundle's matrix, which lists its runs, its code and the inputs that it needs."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from osr_bench.authoring.bundles import toml_text
from osr_bench.core.schema import Frozen, parse, read_toml
from osr_bench.errors import UsageError
from osr_bench.planning.matrix import BUNDLE_KEY

MATRIX, README = "matrix.toml", "README.md"
RESULTS, CODE, INPUTS = "results", "code", "inputs"  # the folders of a bundle
FORMAT = 1
_HEADING = "# These are the runs that `osr-bench repeat` repeats. README.md says how.\n"


def _within_the_bundle(place: str) -> str:
    if Path(place).anchor or ".." in Path(place).parts:
        raise ValueError("this path leads out of the bundle")
    return place


Place = Annotated[str, AfterValidator(_within_the_bundle)]  # a path from the bundle's folder


class ListedRun(Frozen):
    """One record of the bundle. The record holds the run's full settings."""

    label: str
    record: Place
    command: str  # It makes this run alone, and is there for people to read.


class BundleMatrix(Frozen):
    """The content of `matrix.toml`.

    Attributes:
        code: A hash of each Python file, which ignores comments and layout.
        inputs: What each file or folder of data or weights is.
        runs: The records.
    """

    bundle_format: int = FORMAT
    code: dict[Place, str] = {}  # noqa: RUF012
    inputs: dict[Place, str] = {}  # noqa: RUF012
    runs: tuple[ListedRun, ...]

    def to_toml(self) -> str:
        return _HEADING + toml_text.dumps(self.model_dump(mode="json"))


def read_matrix(bundle: Path) -> BundleMatrix:
    path = bundle / MATRIX
    content = read_toml(path) if path.is_file() else {}
    if BUNDLE_KEY not in content:
        raise UsageError(f"{bundle} is not a bundle. Name a folder that `osr-bench bundle` wrote.")
    if content[BUNDLE_KEY] != FORMAT:
        raise UsageError(f"{bundle} was written by a later release. Upgrade osr-bench.")
    return parse(BundleMatrix, content, f"key of {path}")
