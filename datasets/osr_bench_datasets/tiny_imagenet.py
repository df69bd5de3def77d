"""Tiny ImageNet. Its validation set is the test set, and classes go by sorted WordNet id."""

import hashlib
from collections.abc import Mapping

import numpy as np

from osr_bench.dataset import Download, Samples, Source

SHAPE = (64, 64, 3)
_ROOT = "tiny-imagenet-200"


def decode(files: Mapping[str, bytes]) -> dict[str, Samples]:
    from osr_bench.images import read_image

    train = {name: name.split("/")[2] for name in files if name.split("/")[1] == "train"}
    # The validation folder is flat: only this file knows its classes.
    annotations = files[f"{_ROOT}/val/val_annotations.txt"].decode()
    rows = (line.split() for line in annotations.splitlines())
    test = {f"{_ROOT}/val/images/{row[0]}": row[1] for row in rows if row}
    index = {wnid: label for label, wnid in enumerate(sorted(set(train.values())))}

    def read(classes: dict[str, str]) -> Samples:
        names = sorted(classes)
        x = np.empty((len(names), *SHAPE), np.uint8)
        y = np.array([index[classes[name]] for name in names], "<i8")
        # The files' bytes are hashed, because JPEG decoders differ by a grey level.
        identity = hashlib.sha256(y.tobytes())
        for row, name in enumerate(names):
            x[row] = np.asarray(read_image(files[name], name))
            identity.update(files[name])
        return Samples(x, y, identity.hexdigest()[:24])

    return {"train": read(train), "test": read(test)}


TINY_IMAGENET = Source(
    name="tinyimagenet",
    credit="Stanford's CS231n, from ImageNet",
    licence="ImageNet's terms: research use",
    downloads=(
        Download(
            f"{_ROOT}.zip",
            (f"https://cs231n.stanford.edu/{_ROOT}.zip", f"http://cs231n.stanford.edu/{_ROOT}.zip"),
            "md5:90528d7ca1a48142e341f4ef8d21d0de",
        ),
    ),
    members=rf"{_ROOT}/(?:(?:train/n\d+|val)/images/[^/]+\.jpeg|val/val_annotations\.txt)",
    decode=decode,
    counts={"train": 100_000, "test": 10_000},
)
