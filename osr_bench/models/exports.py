"""A fitted model in a folder of its own, which needs neither the cache nor the data."""

import shutil
from pathlib import Path

from osr_bench import registry, settings
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.files import publish, publishing
from osr_bench.models import cached
from osr_bench.models.files import CARD, STATE, Card, ModelFiles
from osr_bench.results.folder import ResultsFolder

NETWORK, CODE = "network.safetensors", "method.py"


def locate(run: str | Path, results: Path, *, trust_code: bool = False) -> ModelFiles:
    """The model in an exported folder, or else the cached one of a run."""
    if (folder := Path(run)).is_dir() and (folder / CARD).exists():
        return _read(folder, trust_code)
    files = ResultsFolder(results).find(str(run))
    for file in files:
        if found := cached.find(settings.cache_dir(), file.content):
            return found
    raise OsrBenchError(
        f"The fitted model of {files[0].path} is not in the cache, or is damaged. Make it again "
        f"with `osr-bench run --from {files[0].path} --results {results} --force`."
    )


def write(files: ModelFiles, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder.")
    copies, card = {STATE: files.state, NETWORK: files.network}, files.card
    if in_file := registry.split_file_reference(files.method):
        files.method_class()  # refuses a file that was edited after the fit
        copies[CODE] = in_file[0]
        card = card.model_copy(update={"method": f"{CODE}:{card.spec.method}"})
    for name, source in copies.items():
        with publishing(out / name) as partial:
            shutil.copyfile(source, partial)
    publish(out / CARD, card.to_json())


def _read(folder: Path, trust_code: bool) -> ModelFiles:
    card = Card.read(folder)
    method = card.method
    if registry.split_file_reference(method):
        if not trust_code:
            raise UsageError(
                f"Loading this model runs {folder / CODE}. If you trust that file, add "
                "--trust-code (in Python, trust_code=True)."
            )
        method = f"{folder / CODE}:{card.spec.method}"
    files = ModelFiles(card, folder / STATE, folder / NETWORK, method)
    if damaged := files.damaged():
        raise UsageError(f"{damaged} is missing or damaged. Export the model again.")
    return files
