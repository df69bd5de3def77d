"""Three sets of short texts for open intent detection, in TEXTOIR's splits (Zhang et al., 2021)."""

import csv
import io
import json
from collections.abc import Mapping
from functools import cache, partial
from importlib.resources import files
from typing import ClassVar

import numpy as np

from osr_bench.dataset import Dataset, Download, Known, Part, Samples, Source, Store

OUT_OF_SCOPE = "oos"
_ADDRESS = (
    "https://raw.githubusercontent.com/thuiar/TEXTOIR/82212b003c8703c3eb7c293afde7e924240f819f/data"
)
_FILES = {
    "banking": {
        "train.tsv": (742997, "ed07418e59a34b76baad3dc697f3ede12139cd8f56e7a746fb38ab78d2b4d196"),
        "dev.tsv": (83422, "b808b9f0b01574ca30d233fa690f43b8c44899a0ce1a737be66b06e1132802a7"),
        "test.tsv": (236135, "684f0b9df082f50ae78243fd56b99d5c8f7debbbfb7086d6df9c5d08ced7d574"),
    },
    "oos": {
        "train.tsv": (805557, "118f91b1913102683ea3c6533b8cf9b7715a370c72916c6723fc113073db2724"),
        "dev.tsv": (160856, "1521dc5f6257aecc8f49fbbeba9d84183b9971d93643474773acce1b5db94433"),
        "test.tsv": (296534, "985b661390dde5b953d5a740a306cc17eeaaeebdcf2e52d1515e91e85d1904a3"),
    },
    "stackoverflow": {
        "train.tsv": (703807, "b3e51761676a93b71bd4572c6f5789693a885d2ea001601c014fdf3f3d85800b"),
        "dev.tsv": (117032, "5d254ef1e451ca1800002e9c8b6bcd5934346830f74a52f661c76d26ae84ede5"),
        "test.tsv": (351866, "cb32a79f7aa316c67742d3df534a45775961446eda09627081baa06099095a74"),
    },
}


@cache
def classes_of(name: str) -> tuple[str, ...]:
    """Return a data set's classes, in sorted order, from intents.json."""
    return tuple(json.loads(files(__package__).joinpath("intents.json").read_bytes())[name])


def _decode(name: str, contents: Mapping[str, bytes]) -> dict[str, Samples]:
    """Return the three parts, and the test part's out-of-scope texts as a part of their own."""
    index_of = {label: index for index, label in enumerate(classes_of(name))} | {OUT_OF_SCOPE: -1}
    parts = {}
    for part in ("train", "dev", "test"):
        text = io.StringIO(contents[f"{part}.tsv"].decode(), newline="")
        rows = list(csv.DictReader(text, delimiter="\t"))
        if others := {row["label"] for row in rows} - set(index_of):
            raise ValueError(f"{part}.tsv has the label {min(others)!r}, of another data set")
        x = np.array([row["text"].strip() for row in rows], object)
        y = np.array([index_of[row["label"]] for row in rows])
        parts[part] = Samples(x[y >= 0], y[y >= 0])
        if part == "test" and (y < 0).any():
            parts[OUT_OF_SCOPE] = Samples(x[y < 0])
    return parts


def _source(
    name: str, folder: str, credit: str, licence: str, parts: Mapping[str, tuple[int, str]]
) -> Source:
    """Describe one of the data sets. `parts` holds the size and the digest of each part."""
    return Source(
        name=name,
        credit=f"{credit}, in the splits of TEXTOIR",
        licence=licence,
        downloads=Download.each((f"{_ADDRESS}/{folder}/",), _FILES[folder]),
        members=r"(?:train|dev|test)\.tsv",
        decode=partial(_decode, name),
        counts={part: count for part, (count, _) in parts.items()},
        digests={part: digest for part, (_, digest) in parts.items()},
        exact=True,  # Many data sets use the same file names.
        aliases=("textoir", "textoir-main"),
    )


BANKING77 = _source(
    "banking77",
    "banking",
    "Casanueva et al.",
    "CC BY 4.0",
    {
        "train": (9003, "eb0713b27e68d1be50370036"),
        "dev": (1000, "6d6198437058e64494e4f0d7"),
        "test": (3080, "4b401061f07ac810415ff96b"),
    },
)
CLINC150 = _source(
    "clinc150",
    "oos",
    "Larson et al.",
    "CC BY 3.0",
    {
        "train": (15_000, "1ca27f01246ce108bfc13e31"),
        "dev": (3000, "fee6caa027ed03dcec1fd242"),
        "test": (4500, "fc7508d47ff3ecf97cd13e56"),
        OUT_OF_SCOPE: (1200, "87ebdfb36020d9c25ec37810"),
    },
)
STACKOVERFLOW = _source(
    "stackoverflow",
    "stackoverflow",
    "Xu et al.",
    "none stated",
    {
        "train": (12_000, "fc6bf7e85d9a20c79530909f"),
        "dev": (2000, "920b9405426665cec5591223"),
        "test": (6000, "bfd720382e907d5ae8d6833d"),
    },
)


class Intents(Dataset):
    """The base class of these data sets. `--known-share` draws their known classes."""

    sources: ClassVar[tuple[Source, ...]]
    about: ClassVar[Mapping[str, str]] = {
        "other-classes": "The test texts of the classes that a seed does not draw.",
        OUT_OF_SCOPE: "Requests that belong to none of the 150 intents.",
    }

    def known(self, store: Store) -> Known:
        (source,) = self.sources
        parts = store.get(source)
        return Known(
            classes_of(source.name), (), parts["train"], parts["test"], validation=parts["dev"]
        )

    def unknown(self, name: str, store: Store) -> Part:
        part = store.get(self.sources[0])[name]
        return part.named([name], np.zeros(part.count, int))


class Banking77(Intents):
    """77 intents of a bank's customers."""

    sources = (BANKING77,)


class Clinc150(Intents):
    """150 intents of a voice assistant's users, against requests that are out of its scope."""

    sources = (CLINC150,)
    unknown_sets = (OUT_OF_SCOPE,)
    among_other_classes = (OUT_OF_SCOPE,)


class StackOverflow(Intents):
    """Titles of programming questions, under 20 tags."""

    sources = (STACKOVERFLOW,)
