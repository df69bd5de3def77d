"""A fitted model in a folder of its own, which needs neither the cache nor the data."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from osr_bench import live, registry, settings, source_code
from osr_bench.backbones.design import SCORES
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.evaluation.operating import RULES, OperatingPoint
from osr_bench.files import publish, publishing
from osr_bench.models import cached
from osr_bench.models.files import CARD, STATE, Card, ModelFiles
from osr_bench.results import measuring, predictions
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.labels import without_folders
from osr_bench.results.record import Record
from osr_bench.results.runs import File

NETWORK, CODE, BACKBONE = "network.safetensors", "method.py", "backbone"


def locate(run: str | Path, results: Path, *, trust_code: bool = False) -> ModelFiles:
    """The model in an exported folder, or else the cached one of a run."""
    if (folder := Path(run)).is_dir() and (folder / CARD).exists():
        return _read(folder, trust_code)
    files = ResultsFolder(results).find(str(run))
    if files[0].content.spec.recipe.network == SCORES:
        raise UsageError(f"{files[0].path} was made by `evaluate` from scores, and has no model.")
    for file in files:
        if found := cached.find(settings.cache_dir(), file.content):
            return replace(found, card=_with_validation(found.card, file))
    raise OsrBenchError(
        f"The fitted model of {files[0].path} is not in the cache, or is damaged. Make it again "
        f"with `osr-bench run --from {files[0].path} --results {results} --force`."
    )


def _with_validation(card: Card, file: File[Record]) -> Card:
    record, scores = file.content, []
    with suppress(UsageError):  # the usual threshold needs none
        scores = sorted(predictions.load(record, file.path).validation.score.tolist())
    doubts = {r: tuple(measuring.doubts(record, OperatingPoint(r), None)) for r in RULES}
    return card.model_copy(update={"validation_scores": tuple(scores), "doubts": doubts})


def check_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder.")


def write(files: ModelFiles, out: Path) -> None:
    check_empty(out)
    copies, card = {STATE: files.state, NETWORK: files.network}, files.card
    if in_file := registry.split_file_reference(files.method):
        files.method_class()  # refuses a file that was edited after the fit
        copies[CODE] = in_file[0]
        card = card.model_copy(update={"method": f"{CODE}:{card.spec.method}"})
    if (design := card.design) and not live.name_in(design.origin):
        origin = without_folders(design.origin)
        if in_file := registry.split_file_reference(design.origin):
            files.checked_design()  # likewise
            for source in source_code.files_of(in_file[0]):
                copies[f"{BACKBONE}/{source.relative_to(in_file[0].parent).as_posix()}"] = source
        card = card.model_copy(update={"design": design.model_copy(update={"origin": origin})})
    for name, source in copies.items():
        with publishing(out / name) as partial:
            shutil.copyfile(source, partial)
    publish(out / CARD, card.to_json())


def _read(folder: Path, trust_code: bool) -> ModelFiles:
    card = Card.read(folder)
    files, code = ModelFiles(card, folder / STATE, folder / NETWORK, card.method), []
    if registry.split_file_reference(card.method):
        code.append(str(folder / CODE))
        files = replace(files, method=f"{folder / CODE}:{card.spec.method}")
    if card.design and registry.split_file_reference(card.design.origin):
        code.append(f"the code in {folder / BACKBONE}")
        files = files.with_backbone(str(folder / BACKBONE / without_folders(card.design.origin)))
    if code and not trust_code:
        raise UsageError(
            f"Loading this model runs {' and '.join(code)}. If you trust that, add "
            "--trust-code (in Python, trust_code=True)."
        )
    if damaged := files.damaged():
        raise UsageError(f"{damaged} is missing or damaged. Export the model again.")
    return files
