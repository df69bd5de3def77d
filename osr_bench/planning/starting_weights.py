"""Find and identify the weights that a backbone starts from."""

from functools import cache
from pathlib import Path

from osr_bench.backbones.sources import BackboneSource
from osr_bench.core.files import digest_of, file_digest
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import UsageError
from osr_bench.method import Task
from osr_bench.planning import designs
from osr_bench.results.spec import Request

IMAGENET_CLASSES = 1000


def has_weights(request: Request, source: BackboneSource) -> bool:
    """Return whether the backbone starts from trained weights, and not from random values."""
    return bool(request.pretrained or request.checkpoint or source.is_trained)


def is_trained_elsewhere(request: Request, source: BackboneSource | None) -> bool:
    """Return whether the backbone's weights may have been fitted to the data's training samples.

    General-purpose weights from a library are the exception, when we give them a new head. They
    come with no head, or with a head for ImageNet's classes.
    """
    if request.checkpoint:
        return True
    if source is None:
        return False
    if source.is_given or source.is_trained:
        return True
    if not request.pretrained:
        return False
    published = source.published
    keeps_its_head = not request.frozen and request.recipe.get("epochs") == 0
    return keeps_its_head or published.path is None or 0 < published.n_classes < IMAGENET_CLASSES


def find_file(request: Request, source: BackboneSource, data: OpenedDataset) -> Path | None:
    """Return the file of starting weights, if any. For given outputs, that file holds the head."""
    if source.is_given:
        return data.user_data.head_file if data.user_data else None
    if request.pretrained:
        return source.published.path
    return Path(request.checkpoint) if request.checkpoint else None


def identify(
    request: Request, source: BackboneSource, task: Task, start_file: Path | None
) -> tuple[str | None, bool]:
    """Return the starting weights' digest, and whether they have a head for the task's classes."""
    if start_file:
        head_fits = not request.pretrained or source.published.n_classes == task.n_classes
        return start_digest(start_file), head_fits
    if request.pretrained or source.is_trained:
        return designs.trained_weights_digest(source, task)
    return None, source.is_given


def start_digest(path: Path) -> str:
    """Return the digest of a file of weights, or of a folder of such files."""
    if path.is_dir() and (files := _weight_files(path)):
        return digest_of([start_digest(file) for file in files])
    if not path.is_file():
        raise UsageError(f"There is no checkpoint {path}.")
    return _remembered_digest(path, path.stat().st_size, path.stat().st_ctime_ns)


def _weight_files(folder: Path) -> list[Path]:
    """Return a folder's safetensors files, and torch's files if transformers would load those."""
    files = sorted(folder.glob("*.safetensors"))
    if not any(folder.glob("model*.safetensors")):
        files += sorted(folder.glob("pytorch_model*.bin"))
    return files


@cache
def _remembered_digest(path: Path, size: int, changed_at: int) -> str:
    """Hash a file once. The size and the time are arguments so that an edit misses the cache."""
    return file_digest(path)[:24]
