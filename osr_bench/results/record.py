"""Define and read the file that a run leaves: a record if it finished, or else a failure."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_core import from_json

from osr_bench.core.convention import Convention
from osr_bench.core.files import digest_of
from osr_bench.core.schema import Frozen, describe
from osr_bench.errors import UsageError
from osr_bench.evaluation.definitions import METRICS
from osr_bench.results import migrate
from osr_bench.results.labels import method_label, without_folders
from osr_bench.results.passed_checks import PassedChecks
from osr_bench.results.spec import Request, Spec
from osr_bench.training.curve import Epoch

FORMAT = 3
MAX_BYTES = 256_000_000
_OPENING = b'{\n "format": %d,' % FORMAT  # how every file that `to_json` writes begins


class Decided(Frozen):
    """The results of one decision against one unknown set."""

    metrics: dict[str, float]
    confusion: list[list[int]]  # true classes by predicted classes; the unknown class is last
    # With many classes, the counts of true, predicted and correct samples replace `confusion`.
    margins: list[list[int]] = []  # noqa: RUF012


class Cell(Frozen):
    """The results against one unknown set."""

    digest: str
    family: str | None = None  # shared by the splits of one protocol
    count: int
    preprocessing: str
    metrics: dict[str, float]
    decisions: dict[str, Decided]
    # Each rule has the usual rates under "accept", and each decided metric at those rates.
    curves: dict[str, dict[str, list[float]]] = {}  # noqa: RUF012

    @property
    def identity(self) -> str:
        """Return a value that is equal for all cells that may stand in one column."""
        return self.family or self.digest

    def value(self, metric: str, decision: str) -> float | None:
        """Return a metric, or None if it or the decision was added after the record was made."""
        owner = self.decisions.get(decision) if METRICS[metric].needs_decision else self
        return owner.metrics.get(metric) if owner else None

    def on_curve(self, metric: str, decision: str, rate: float) -> float | None:
        """Return a metric at a rate of acceptance, or None if the cell does not hold that rate."""
        curve = self.curves.get(decision, {})
        pairs = zip(curve.get("accept", ()), curve.get(metric, ()), strict=False)
        return next((value for accept, value in pairs if accept == rate), None)


class ShiftedCell(Frozen):
    """The results on one set of known classes under other conditions."""

    digest: str
    family: str | None = None  # shared by the splits of one protocol
    count: int
    preprocessing: str
    accuracy: float  # with no sample rejected
    accepted: dict[str, float]  # the share that each decision accepts, at the usual rate

    @property
    def identity(self) -> str:
        """Return a value that is equal for all cells that may stand in one column."""
        return self.family or self.digest


class _Stored(Frozen):
    """The fields that records and failures have in common."""

    format: int = FORMAT
    checksum: str | None = None  # set as the file is written
    key: str
    spec: Spec
    request: Request
    created: str
    columns: tuple[str, ...]  # the unknown sets asked for
    offered: tuple[str, ...] = ()  # all unknown sets that the data set had, in its order
    defaults: tuple[str, ...] = ()  # the default unknown sets of an installed data set
    convention: Convention | None = None
    edits: tuple[str, ...] = Field((), exclude=True)  # signs that the file was changed by hand

    @property
    def label(self) -> str:
        return method_label(self.spec, self.request)

    def to_json(self) -> str:
        """Return the text of the file, with its checksum. Each list of numbers takes one line."""
        content = self.model_dump(mode="json")
        text = json.dumps(content | {"checksum": _checksum(content)}, indent=1, ensure_ascii=False)
        compact = re.sub(r"\[\n[-\d\s.,e]+\]", lambda numbers: "".join(numbers[0].split()), text)
        return compact + "\n"


def _checksum(content: dict[str, Any]) -> str:
    """Return the digest of a record without its paths, which a user may shorten before sharing."""
    request = content["request"] | {"method": None, "checkpoint": None}
    if request.get("auxiliary"):
        request["auxiliary"] = True
    request["data"] = request["data"] | {"reference": None}
    for paths in ("unknown_paths", "shift"):
        if request["data"].get(paths):
            request["data"][paths] = len(request["data"][paths])
    if request.get("backbone"):
        request["backbone"] = without_folders(request["backbone"])
    return digest_of(content | {"checksum": None, "request": request})


class Record(_Stored):
    """The results of a finished run."""

    status: Literal["done"] = "done"
    fingerprint: str  # the digest of the validation predictions, which tells fitted models apart
    threshold: float | None  # None if `evaluate` was given no validation samples
    threshold_rule: str
    validation_count: int | None = None
    threshold_doubts: tuple[str, ...] = ()  # why the threshold may accept too few known samples
    own_rule: bool  # If this is false, the native decision equals the calibrated decision.
    cells: dict[str, Cell]
    missing: dict[str, str]  # why the other columns have no cell
    shifted: dict[str, ShiftedCell] = {}  # noqa: RUF012
    # This digest is part of the name of the file of per-sample predictions.
    predictions: str = Field(pattern="^[0-9a-f]+$")
    seconds: dict[str, float]
    hardware: dict[str, Any]
    trained_on: dict[str, Any]
    backbone_facts: dict[str, Any] = {}  # noqa: RUF012  # the head, the layers and any probe
    curve: tuple[Epoch, ...] = ()  # the network's training curve
    exposed: tuple[str, ...] = ()  # the unknown sets that resemble the auxiliary outliers
    versions: dict[str, str]
    warnings: tuple[str, ...] = ()
    defects: tuple[str, ...] = ()  # what the release that made the record got wrong
    caveat: str | None = None  # the data set's note on its splits


class Failure(_Stored):
    """The note that a failed run leaves in place of a record."""

    status: Literal["failed"] = "failed"
    error: str
    traceback: str


def predictions_path(record_path: Path, digest: str) -> Path:
    return record_path.with_name(f"{record_path.stem}.{digest[:8]}.npz")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def read_bytes(path: Path, kind: str) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error}") from None


def parse_json(text: bytes, path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Return the content of the JSON `text` from `path`, whose "format" must not be above `newest`.

    `kind` says in messages what the text should be, such as "record".
    """
    try:
        content = _parse(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UsageError(f"{path} is not a {kind}.")
    if content["format"] > newest:
        raise NewerFormat(
            f"{path} has {kind} format {content['format']}, but this release reads formats up to "
            f"{newest}. Upgrade osr-bench."
        )
    return content


def _parse(text: bytes) -> Any:
    """Parse JSON. pydantic's parser is twice as fast as Python's, but takes only plain UTF-8."""
    try:
        return from_json(text)
    except ValueError:
        return json.loads(text)


class NewerFormat(UsageError):
    """A file was written by a later release, and must never be overwritten."""


def read(path: Path, passed: PassedChecks | None = None) -> Record | Failure:
    """Read a record or a failure in today's form. Its `edits` say whether the file is sound.

    A file that has `passed` is not compared with its key and its checksum again.
    """
    passed = passed or PassedChecks()
    text = read_bytes(path, "record")
    digest = hashlib.sha256(text).hexdigest()
    has_passed = digest in passed.earlier
    stored = _as_written(text) if has_passed else None
    edits: tuple[str, ...] = ()
    if stored is None:
        content = parse_json(text, path, "record", FORMAT)
        with damage_reported(f"The record {path}"):
            if not has_passed:
                edits = tuple(_edits(content))  # The file is checked before anything is filled in.
            stored = _in_todays_form(content)
    if not edits:
        passed.now.add(digest)
    return stored.model_copy(update={"format": FORMAT, "key": stored.spec.key(), "edits": edits})


def _as_written(text: bytes) -> Record | Failure | None:
    """Parse and validate a finished run of today's format in one step, or else return None."""
    if text.startswith(_OPENING):
        with suppress(ValidationError):
            return Record.model_validate_json(text)
    return None


def _in_todays_form(content: dict[str, Any]) -> Record | Failure:
    if content["format"] <= migrate.LAST_OLDER_FORMAT:
        content = migrate.record(content)
    cls = Failure if content.get("status") == "failed" else Record
    return cls.model_validate(content)


def _edits(content: dict[str, Any]) -> Iterator[str]:
    """Yield each sign that a file was changed by hand."""
    if content["key"] != digest_of(migrate.hashed_spec(content)):
        yield "the specification was edited: it does not hash to the key"
    if not migrate.has_checksum(content):
        yield from migrate.contradictions(content)
    elif content.get("checksum") != _checksum(content):
        yield "its content does not match its checksum"


@contextmanager
def damage_reported(title: str) -> Iterator[None]:
    """Turn the errors that a malformed JSON file causes into a message."""
    try:
        yield
    except ValidationError as error:
        raise UsageError(f"{title} is damaged: {describe(error)}") from None
    except KeyError as error:
        raise UsageError(f"{title} is damaged: it has no field {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"{title} is damaged: {error}") from None
