"""Add unknown or shifted sets to an earlier record, with its model. Nothing is fitted again."""

from dataclasses import replace

from osr_bench.dataset import Part
from osr_bench.errors import UsageError
from osr_bench.models import cached
from osr_bench.pipeline import stages
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.network import cached_network
from osr_bench.pipeline.recording import new_record
from osr_bench.results import predictions
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Cell, Record
from osr_bench.results.runs import File, Run


def extend(context: JobContext, earlier: Run) -> tuple[Record, Predictions] | None:
    """Return an earlier record and its predictions, with the job's new sets added.

    Return None if no earlier record's model can be restored exactly. The run must then start anew.
    """
    for file in earlier.files:
        if extended := _extend_record(context, earlier, file):
            return extended
    return None


def _extend_record(
    context: JobContext, earlier: Run, file: File[Record]
) -> tuple[Record, Predictions] | None:
    job, old = context.job, file.content
    model = cached.find(context.workspace.cache, old)
    if model is None:
        return None
    network = cached_network(context, model.card.network_key)
    if network is None:
        return None
    try:
        saved = predictions.load(old, file.path)
    except UsageError:
        return None
    method = stages.restore(network, model.state.read_bytes())
    halved = len(saved.validation.score) < len(context.validation.labels())
    validation = stages.predict_for_threshold(method, network, halved=halved)
    if predictions.fingerprint(validation) != old.fingerprint:
        return None  # This machine computes other scores than the record's machine did.

    sets: dict[str, Part | Cell] = {
        name: cell
        for name, cell in old.cells.items()
        if not job.unknown.is_former_name(name, cell.digest)
    }
    unknown = {name: saved.unknown[name] for name in sets}
    classes = {name: saved.classes[name] for name in sets if name in saved.classes}
    kept = {"validation", "known", *(f"unknown/{name}" for name in sets)}
    groups = {name: numbers for name, numbers in saved.groups.items() if name in kept}
    for name, digest in job.unknown.digests.items():
        if not earlier.has(name, digest):
            part = context.data.unknown(name)
            sets[name] = part
            unknown[name] = stages.predict(method, network, part, name)
            classes.pop(name, None)
            classes |= predictions.classes_of({name: part})
            groups.pop(f"unknown/{name}", None)
            groups |= predictions.groups_of({f"unknown/{name}": part})
    new_shifted = {
        name: part
        for name, part in context.data.shifted.items()
        if not earlier.has_shifted(name, part.digest)
    }
    shifted = {**saved.shifted, **stages.predict_shifted(method, network, new_shifted)}
    joined = replace(saved, unknown=unknown, classes=classes, shifted=shifted, groups=groups)
    new = new_record(network, joined, sets, {**old.shifted, **new_shifted})
    return _with_history(new, old), joined


def _with_history(new: Record, old: Record) -> Record:
    """Return the new record with the old record's times, warnings and paths added to its own."""
    seconds = dict(new.seconds)
    for stage, value in new.seconds.items():
        if stage != "training":  # Both records state the time of the same training.
            seconds[stage] = round(value + old.seconds.get(stage, 0), 3)
    warnings = tuple(dict.fromkeys([*old.warnings, *new.warnings]))
    # The request must go on saying where the sets of the earlier command are.
    data, earlier = new.request.data, old.request.data
    paths = {
        field: tuple(dict.fromkeys([*getattr(data, field), *getattr(earlier, field)]))
        for field in ("unknown_paths", "shift")
    }
    request = new.request.model_copy(update={"data": data.model_copy(update=paths)})
    return new.model_copy(update={"seconds": seconds, "warnings": warnings, "request": request})
