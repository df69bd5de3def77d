"""The outliers of `--auxiliary`: an installed set's training samples, or a user's files."""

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
    reference: str  # in a form that holds in any working folder
    spec: AuxiliarySpec
    part: Part  # shaped as the known samples are
    doubts: tuple[str, ...] = ()


def opened(reference: str, data: OpenedDataset) -> Auxiliary:
    """An installed name wins over a folder of that name, which is then `./name`."""
    sources = {s.name: s for s in catalogue.all_sources() if isinstance(s, Source)}
    names = {*sources, *registry.datasets.names()}
    if reference.casefold() not in map(str.casefold, names):
        if reference.startswith(HUB) or Path(reference).expanduser().exists():
            return _of_files(reference, data)
        if "/" in reference:
            raise UsageError(f"--auxiliary: there is no file or folder {reference}.")
    name = choose("auxiliary data", reference, names)
    if name in sources and not registry.datasets.has(name):
        parts = data.store.get(sources[name])
        part = parts.get("train") or next(iter(parts.values()))
    else:
        part = OpenedDataset.open(DataRequest(reference=name), data.store).known.train
    part = _shaped(name, part, data.known)
    return Auxiliary(name, AuxiliarySpec(name=name, digest=part.digest), part)


def _of_files(reference: str, data: OpenedDataset) -> Auxiliary:
    """They are read as one more unknown set would be."""
    from osr_bench.data.user.description import absolute, plain_name

    path = absolute(reference)
    plain: dict[str, object] = {"unknown_paths": (path,), "holdout": False, "outliers": False}
    plain |= {"folds": False, "split": None} if data.request.folds else {}
    try:
        beside = OpenedDataset.open(data.request.model_copy(update=plain), data.store)
        part = beside.unknown(beside.offered[-1])
    except UsageError as error:
        raise UsageError(f"--auxiliary is read as an unknown set is. {error}") from None
    doubts = tuple(doubt for doubt in beside.doubts if doubt not in data.doubts)
    return Auxiliary(path, AuxiliarySpec(name=plain_name(path), digest=part.digest), part, doubts)


def _shaped(name: str, part: Part, known: Known) -> Part:
    shape, kind = part.rows().sample_shape, part.rows().kind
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
        images = (Image.fromarray(one.squeeze(2) if shape[2] == 1 else one) for one in x)
        return np.stack([decoding.fitted(image.convert("RGB")) for image in images])

    load = Lazy(lambda: part.rows().converted(resized))
    digest = digest_of([part.digest, str(decoding)])
    return replace(part, digest=digest, load=load, preprocessing=str(decoding))
