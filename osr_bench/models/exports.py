"""Write and read exports. An export is a fitted model that needs neither the cache nor the data."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from osr_bench.core import registry, settings, source_code
from osr_bench.core.files import file_digest, publish, publishing
from osr_bench.core.user_code import held_objects
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.evaluation.operating import RULES, OperatingPoint
from osr_bench.models import cached, export_folder, replaced_heads, run_data
from osr_bench.models.card import Card
from osr_bench.models.files import CARD, STATE, EncoderFiles, ModelFiles
from osr_bench.models.graphs import formats, writing
from osr_bench.models.guards import check_exportable
from osr_bench.models.training_sketch import TrainingSketch
from osr_bench.recipe import SCORES
from osr_bench.results import measuring, predictions
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.labels import without_folders
from osr_bench.results.record import Record, read_bytes
from osr_bench.results.runs import File
from osr_bench.samples.rows import Rows

NETWORK_FILE = "network.safetensors"
ENCODER_FILE, TOKENIZER_FILE = "encoder.safetensors", "tokenizer.json"
METHOD_FILE = "method.py"  # a copy of the user's method
BACKBONE_FOLDER = "backbone"  # copies of the files of the user's backbone


def locate(run: str | Path, results: Path, *, trust_code: bool = False) -> ModelFiles:
    """Return the model in the export folder `run`, or else the cached model of that run."""
    if (folder := Path(run)).is_dir() and (folder / CARD).exists():
        return _read(folder, trust_code)
    files = ResultsFolder(results).find(str(run))
    if files[0].content.spec.recipe.network == SCORES:
        raise UsageError(f"{files[0].path} was made by `evaluate` from scores, and has no model.")
    for file in files:
        if model := cached.find(settings.cache_dir(), file.content):
            return replace(model, card=_with_validation(model.card, file))
    raise OsrBenchError(
        f"The fitted model of {files[0].path} is not in the cache, or is damaged. Make it again "
        f"with `osr-bench run --from {files[0].path} --results {results} --force`."
    )


def _with_validation(card: Card, file: File[Record]) -> Card:
    """Return the card with the run's validation scores, and with the doubts on its thresholds."""
    record = file.content
    with suppress(UsageError):  # The usual threshold works without the predictions.
        validation = predictions.load(record, file.path).validation
        card = card.with_validation(validation)
    doubts = {rule: tuple(measuring.doubts(record, OperatingPoint(rule), None)) for rule in RULES}
    return card.model_copy(update={"own_rule": record.own_rule, "doubts": doubts})


def check_destination(out: Path) -> None:
    """Refuse to replace anything, and refuse a format whose libraries are missing."""
    if not formats.names_a_graph(out):
        export_folder.check_empty(out)
    elif out.exists():
        raise UsageError(f"{out} exists. Name a new file.")
    else:
        formats.format_of(out).check_installed()


def check_method(files: ModelFiles, out: Path) -> None:
    """Refuse a graph of a method that cannot be one."""
    if formats.names_a_graph(out):
        with files.guarded():
            check_exportable(files.method_class(), files.card.spec.method)


def write(files: ModelFiles, out: Path) -> None:
    """Write the export. If that is cut short, the same call writes it again."""
    check_destination(out)
    check_method(files, out)
    samples = run_data.samples_of(files)
    validation = samples.validation if samples else None
    write_prepared(with_training_sketch(files, samples), validation, out)


def with_training_sketch(files: ModelFiles, samples: run_data.RunSamples | None) -> ModelFiles:
    """Return the model with a sketch of its training samples, if those are at hand."""
    if samples is None or files.card.spec.recipe.is_zero_shot:
        return files
    sketch = TrainingSketch.of(samples.train)
    return files.with_card(files.card.model_copy(update={"training_sketch": sketch}))


def write_prepared(files: ModelFiles, validation: Rows | None, out: Path) -> None:
    """Write a model whose card is complete. A graph is checked on the `validation` samples."""
    if formats.names_a_graph(out):
        writing.write(files, validation, out)
    else:
        _write_folder(files, out)
        files.card.announce(files.card.point)


def _write_folder(files: ModelFiles, out: Path) -> None:
    with files.guarded():
        card, code = _with_code(files)
    copies = {STATE: files.state, NETWORK_FILE: files.network} | code
    if files.encoder:
        copies |= {ENCODER_FILE: files.encoder.weights, TOKENIZER_FILE: files.encoder.tokenizer}
    with export_folder.filling(out, [*copies, CARD]):
        if card.backbone_recipe.probed and card.design and card.design.anatomy:
            content = replaced_heads.file_without(
                copies.pop(NETWORK_FILE), card.design.anatomy.heads
            )
            publish(out / NETWORK_FILE, content)
            card = card.model_copy(update={"network_sha256": hashlib.sha256(content).hexdigest()})
        for name, source in copies.items():
            with publishing(out / name) as partial:
                shutil.copyfile(source, partial)
        publish(out / CARD, card.to_json())


def _with_code(files: ModelFiles) -> tuple[Card, dict[str, Path]]:
    """Return the export's card, and the user's Python files by their paths in the export."""
    card = files.card
    code: dict[str, Path] = {}
    if not held_objects.name_in(files.method):
        files.method_class()  # This refuses a method that was edited after the fit.
    if file_reference := registry.split_file_reference(files.method):
        path = file_reference[0]
        code |= source_code.helpers_of(path) | {METHOD_FILE: path}
        card = card.model_copy(update={"method": f"{METHOD_FILE}:{card.spec.method}"})
    design = card.design
    if design and not held_objects.name_in(design.origin):
        if file_reference := registry.split_file_reference(design.origin):
            files.checked_design()  # This refuses a backbone that was edited after the fit.
            path = file_reference[0]
            sources = source_code.helpers_of(path) | {path.name: path}
            code |= {f"{BACKBONE_FOLDER}/{name}": source for name, source in sources.items()}
        portable_design = design.model_copy(update={"origin": without_folders(design.origin)})
        card = card.model_copy(update={"design": portable_design})
    digests = {name: file_digest(source) for name, source in code.items()}
    return card.model_copy(update={"code_sha256": digests}), code


def _read(folder: Path, trust_code: bool) -> ModelFiles:
    """Return an export's checked files. Its method and its backbone point to its own copies."""
    card = Card.parse(read_bytes(folder / CARD, "model"), folder / CARD)
    method = card.method
    if registry.split_file_reference(method):
        method = f"{folder / METHOD_FILE}:{card.spec.method}"
    files = ModelFiles(
        card, folder / STATE, folder / NETWORK_FILE, method, is_export=True, trust_code=trust_code
    )
    if card.encoder:
        files = replace(files, encoder=EncoderFiles(folder / ENCODER_FILE, folder / TOKENIZER_FILE))
    if card.design and registry.split_file_reference(card.design.origin):
        origin = folder / BACKBONE_FOLDER / without_folders(card.design.origin)
        files = files.with_backbone(str(origin))
    if damaged := files.damaged():
        raise UsageError(f"{damaged} is missing or damaged. Export the model again.")
    return files
