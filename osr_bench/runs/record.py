"""The files that a run leaves: a record if it finished, a failure if it did not."""

import json
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError, model_validator

from osr_bench.errors import UsageError
from osr_bench.evaluation.definitions import DECISIONS, METRICS
from osr_bench.runs.spec import Request, Spec, method_label
from osr_bench.schema import Frozen, describe

FORMAT = 1
MAX_BYTES = 256_000_000


class Decided(Frozen):
    metrics: dict[str, float]
    confusion: list[list[int]]  # true classes by predicted ones; the unknown class is last


class Cell(Frozen):
    """The results against one unknown set."""

    digest: str
    family: str | None = None  # shared by the splits of one protocol
    count: int
    preprocessing: str
    metrics: dict[str, float]
    decisions: dict[str, Decided]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for decision in DECISIONS:
            decided = self.decisions[decision].metrics if decision in self.decisions else {}
            if "macro_f1" not in decided or "floor" not in self.metrics:
                raise ValueError(f"the metrics of the {decision} decision are incomplete")
        return self

    @property
    def identity(self) -> str:
        """Equal for cells that may stand in one column."""
        return self.family or self.digest

    def value(self, metric: str, decision: str) -> float | None:
        owner = self.decisions[decision] if METRICS[metric].needs_decision else self
        return owner.metrics.get(metric)


class _Stored(Frozen):
    format: int = FORMAT
    key: str
    spec: Spec
    request: Request
    created: str
    columns: tuple[str, ...]  # the unknown sets asked for, in order

    @property
    def label(self) -> str:
        return method_label(self.spec, self.request)

    def to_json(self) -> str:
        text = json.dumps(self.model_dump(mode="json"), indent=1, ensure_ascii=False)
        flat = re.sub(r"\[\n[-\d\s.,e]+\]", lambda found: "".join(found[0].split()), text)
        return flat + "\n"


class Record(_Stored):
    status: Literal["done"] = "done"
    source_hash: str
    fingerprint: str  # of the validation predictions: tells one fitted model from another
    threshold: float
    threshold_rule: str
    own_rule: bool  # if false, the native decision is the calibrated one
    cells: dict[str, Cell]
    missing: dict[str, str]  # why the other columns have no cell
    predictions: str  # the digest in the name of the file of per-sample predictions
    seconds: dict[str, float]
    hardware: dict[str, Any]
    trained_on: dict[str, Any]
    versions: dict[str, str]
    warnings: tuple[str, ...] = ()
    caveat: str | None = None  # of the data set's splits


class Failure(_Stored):
    status: Literal["failed"] = "failed"
    error: str
    traceback: str


def read_json(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """A file with a format version, which must not be newer than this release."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB")
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UsageError(f"{path} is not a {kind}.")
    if content["format"] > newest:
        raise NewerFormat(
            f"{path} has {kind} format {content['format']}, but this release reads formats up to "
            f"{newest}. Upgrade osr-bench."
        )
    return content


class NewerFormat(UsageError):
    """Written by a later release: never overwrite it."""


def read(path: Path) -> Record | Failure:
    content = read_json(path, "record", FORMAT)
    try:
        return (Failure if content.get("status") == "failed" else Record).model_validate(content)
    except ValidationError as error:
        raise UsageError(f"The record {path} is damaged: {describe(error)}") from None
