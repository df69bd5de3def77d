"""The outlier sets of Liang, Li and Srikant (ODIN)."""

import hashlib
from collections.abc import Mapping

import numpy as np

from osr_bench.dataset import Download, Samples, Source


def decode(files: Mapping[str, bytes]) -> dict[str, Samples]:
    from osr_bench.images import read_image

    names = sorted(files, key=lambda name: (len(name), name))  # 9.png before 10.png
    x = np.stack([np.asarray(read_image(files[name], name)) for name in names])
    identity = None
    if not names[0].lower().endswith(".png"):  # JPEG decoders differ by a grey level
        identity = hashlib.sha256(b"".join(files[name] for name in names)).hexdigest()[:24]
    return {"images": Samples(x, identity=identity)}


def resize(samples: Samples) -> Samples:
    """Resize images to 32×32, as AOSR's authors do. The crop sets keep a blurred black frame."""
    from PIL import Image

    from osr_bench.images import fit_image

    return Samples(np.stack([fit_image(Image.fromarray(x), (32, 32, 3)) for x in samples.x]))


def cut_frame(samples: Samples) -> Samples:
    """Return the 32×32 centre of each image, which is the picture without its frame."""
    top, left = ((side - 32) // 2 for side in samples.x.shape[1:3])
    return Samples(np.ascontiguousarray(samples.x[:, top : top + 32, left : left + 32]))


def _source(
    name: str, archive: str, dropbox_id: str, md5: str, folder: str, digest: str = ""
) -> Source:
    urls = (
        f"https://www.dropbox.com/s/raw/{dropbox_id}/{archive}.tar.gz",
        f"https://www.dropbox.com/s/{dropbox_id}/{archive}.tar.gz?dl=1",
    )
    return Source(
        name=name,
        credit="Liang, Li and Srikant (ODIN)",
        licence="none stated; do not redistribute",
        downloads=(Download(f"{archive}.tar.gz", urls, f"md5:{md5}"),),
        members=rf"{folder}/[^/]+\.(?:png|jpe?g)",
        decode=decode,
        counts={"images": 8925 if name == "isun" else 10_000},
        digests={"images": digest} if digest else {},
    )


SOURCES = {
    source.name: source
    for source in (
        _source(
            "imagenet-crop",
            "Imagenet",
            "avgm2u562itwpkl",
            "7c0827e4246c3718a5ee076e999e52e5",
            "Imagenet/test",
            "f571606108161780a67748d3",
        ),
        _source(
            "imagenet-resize",
            "Imagenet_resize",
            "kp3my3412u5k9rl",
            "0f9ff11d45babf2eff5fe12281d1ac31",
            "Imagenet_resize",
            "0dd1561bb1a16bff526180a8",
        ),
        _source(
            "isun", "iSUN", "ssz7qxfqae0cca5", "be77b0f2c26fda898afac5f99645ee70", "iSUN_patches"
        ),
        _source(
            "lsun-crop", "LSUN", "fhtsw1m3qxlwj6h", "458a0a0ab8e5f1cb4516d7400568e460", "LSUN/test"
        ),
        _source(
            "lsun-resize",
            "LSUN_resize",
            "moqh2wh8696c3yl",
            "278b7b31c8cb7e804a1465a8ce03a2dc",
            "LSUN_resize",
            "bf41d6e55a9e88bcaf0af55b",
        ),
    )
}
