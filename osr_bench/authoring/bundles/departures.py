"""Tell how a job that is planned now departs from the record whose run it is to repeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from osr_bench.planning.job import Job
from osr_bench.planning.repeating import Repeater
from osr_bench.results.record import Record
from osr_bench.results.spec import Request

_NAMES = "name", "network"  # These follow the name of a file, which the target of a link changes.


@dataclass(frozen=True)
class Departure:
    """One way in which a job is not the record's run.

    Attributes:
        kind: Whether an input, the code of a plugin, or a setting of the harness differs. An
            unnamed set is one whose path the record no longer holds.
        subject: The reference to what differs, or the name of the setting.
        text: A sentence that says what differs.
    """

    kind: Literal["input", "unnamed set", "code", "setting"]
    subject: str
    text: str


def planned_again(
    repeater: Repeater, record: Record, request: Request
) -> tuple[Job, list[Departure]]:
    """Plan a record's run on its measured sets. `request` says where the run's files are now."""
    job = repeater.job(record.spec, request, tuple(record.cells), tuple(record.shifted))
    return job, [*_in_spec(record, job, request), *_in_sets(record, job)]


def _in_spec(record: Record, job: Job, request: Request) -> Iterator[Departure]:
    stored, planned = (spec.model_dump(mode="json") for spec in (record.spec, job.spec))
    differing = [names for names in _differing(stored, planned) if names[-1] not in _NAMES]
    for names in differing:
        if names[0] == "dataset":
            yield _other_input(request.data.reference, "known samples")
        elif names[0] == "auxiliary":
            yield _other_input(str(request.auxiliary), "outliers")
        elif "params" in names:
            yield _other_setting(record, names)
        elif names[-1] == "weights":
            yield _other_input(request.checkpoint or _backbone(record, request), "weights")
        elif names[-1] == "code":
            subject = request.method if names == ("code",) else _backbone(record, request)
            yield Departure("code", subject, f"The code of {subject} is not that of the records.")
        else:
            yield _other_setting(record, names)


def _backbone(record: Record, request: Request) -> str:
    return request.backbone or record.spec.first_recipe.network


def _other_input(reference: str, content: str) -> Departure:
    text = f"{reference} does not hold the {content} that made the records."
    return Departure("input", reference, text)


def _other_setting(record: Record, names: tuple[str, ...]) -> Departure:
    name = ".".join(names)
    return Departure("setting", name, f"{name} of {record.spec.method} is not that of the records.")


def _in_sets(record: Record, job: Job) -> Iterator[Departure]:
    kinds = (
        ("unknown", record.cells, job.unknown.digests),
        ("shifted", record.shifted, job.unknown.shifted),
    )
    for kind, cells, digests in kinds:
        for name, cell in cells.items():
            title = f"The {kind} set {name} of {record.spec.dataset.name}"
            if name in digests:
                if digests[name] != cell.digest:
                    yield _other_input(title, "samples")
            elif name in job.unknown.offered:
                yield Departure("input", name, f"{title} is missing: {job.unknown.missing[name]}.")
            else:
                yield Departure("unnamed set", name, f"{title} came from an earlier command.")


def _differing(stored: Any, planned: Any, names: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the names that lead to each value in which two nested dicts differ."""
    if isinstance(stored, dict) and isinstance(planned, dict):
        for name in stored | planned:
            yield from _differing(stored.get(name), planned.get(name), (*names, name))
    elif stored != planned:
        yield names
