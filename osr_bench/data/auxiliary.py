"""Open the outliers of `--auxiliary`: an installed set's training samples, or a user's files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from osr_bench.core import registry
from osr_bench.core.files import digest_of
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published import catalogue
from osr_bench.data.spec import HUB, AuxiliarySpec, DataRequest
from osr_bench.dataset import Array, Known, Lazy, Part, Source
from osr_bench.errors import UsageError, choose


@dataclass(frozen=True)
class Auxiliary:
    """The auxiliary outliers of a run.

    Attributes:
        reference: The value of `--auxiliary`, in a form that holds in any working folder.
        spec: The name and the digest by which a record identifies the outliers.
        part: The outliers, in the shape of the known samples.
        doubts: The warnings that came of reading the user's files.
    """

    reference: str
    spec: AuxiliarySpec
    part: Part
    doubts: tuple[str, ...] = ()


def open_outliers(reference: str, data: OpenedDataset) -> Auxiliary:
    """Return the outliers that `reference` names, in the shape of the known samples of `data`.

    An installed name wins over a folder of that name, which must then be written as `./name`.
    """
    sources = {
        source.name: source for source in catalogue.all_sources() if isinstance(source, Source)
    }
    names = {*sources, *registry.datasets.names()}
    if reference.casefold() not in map(str.casefold, names):
        if reference.startswith(HUB) or Path(reference).expanduser().exists():
            return _from_files(reference, data)
        if "/" in reference:
            raise UsageError(f"--auxiliary: there is no file or folder {reference}.")
    name = choose("auxiliary data", reference, names)
    if name in sources and not registry.datasets.has(name):
        parts = data.store.get(sources[name])
        part = parts.get("train") or next(iter(parts.values()))
    else:
        part = OpenedDataset.open(DataRequest(reference=name), data.store).known.train
    part = _resized_like(name, part, data.known)
    return Auxiliary(name, AuxiliarySpec(name=name, digest=part.digest), part)


def _from_files(reference: str, data: OpenedDataset) -> Auxiliary:
    """Read a user's files as outliers, in the way that one more unknown set would be read."""
    from osr_bench.data.user.description import absolute_reference, display_name

    path = absolute_reference(reference)
    changes: dict[str, object] = {"unknown_paths": (path,), "holdout": False, "outliers": False}
    if data.request.folds:
        changes |= {"folds": False, "split": None}
    try:
        with_files = OpenedDataset.open(data.request.model_copy(update=changes), data.store)
        part = with_files.unknown(with_files.offered[-1])
    except UsageError as error:
        raise UsageError(f"--auxiliary is read as an unknown set is. {error}") from None
    doubts = tuple(doubt for doubt in with_files.doubts if doubt not in data.doubts)
    return Auxiliary(path, AuxiliarySpec(name=display_name(path), digest=part.digest), part, doubts)


def _resized_like(name: str, part: Part, known: Known) -> Part:
    """Return a part in the shape of the known samples. Only images can be resized."""
    rows = part.rows()
    shape, kind = rows.sample_shape, rows.kind
    if shape == known.shape:
        return part
    if not (kind.is_image and known.kind.is_image):
        raise UsageError(
            f"The samples of {name} have the shape {shape}, and the known ones {known.shape}. Only "
            "images can be resized."
        )
    from PIL import Image

    from osr_bench.data.image_files import Decoding

    decoding = Decoding(shape=known.shape, fit=known.fit, plain=True)

    def resized(x: Array) -> Array:
        if shape[2] == 1:
            x = x.squeeze(3)  # Pillow takes grey images without an axis of channels
        images = map(Image.fromarray, x)
        return np.stack([decoding.fitted(image.convert("RGB")) for image in images])

    load = Lazy(lambda: part.rows().converted(resized))
    digest = digest_of([part.digest, str(decoding)])
    return replace(part, digest=digest, load=load, preprocessing=str(decoding))
