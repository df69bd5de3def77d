"""Time the default text encoder against sentence-transformers, and TEXTOIR's whole protocol."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.measure import OSR_BENCH, Figure, command, ratios, side_by_side
from osr_bench.backbones import sources
from osr_bench.backbones.text_encoder import TextEncoder
from osr_bench.backbones.text_model import DEFAULT_ENCODER, TextModel
from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.data.published.store import DataStore
from osr_bench.training.hardware import Hardware
from osr_bench_datasets.intents import Banking77

TEXTS = 2000
METHODS = "mls,knn,mahalanobis++,rmds,adb,aosr-tails"


def embedding(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    from sentence_transformers import SentenceTransformer

    source = sources.find(DEFAULT_ENCODER, offline=False)
    model, folder = TextModel.model_validate(source.config), source.published.path
    assert folder is not None
    encoder = TextEncoder(model, folder).to(hardware.device)
    tokenizer = TextTokenizer.of_folder(folder, model)
    theirs = SentenceTransformer(str(folder), device=str(hardware.device))
    texts = Banking77().known(DataStore()).train.rows()[:TEXTS].tolist()

    few = [*texts[:200], " ".join(texts[:100])]  # The last text is too long.
    difference = np.abs(encoder.embed(tokenizer.ids(few)) - theirs.encode(few)).max()
    seconds, baseline = side_by_side(
        lambda: encoder.embed(tokenizer.ids(texts)), lambda: theirs.encode(texts), rounds=3
    )
    yield Figure(
        f"The speed of embedding {TEXTS:,} texts of `banking77`",
        "sentence-transformers",
        ratios(baseline, seconds),
        at_least=1,
        detail=(
            f"{TEXTS / median(seconds):.0f} against {TEXTS / median(baseline):.0f} texts/s, equal "
            f"to {difference:.0e}"
        ),
    )


def intents(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    seconds, memory = command(
        *(*OSR_BENCH, "run", "--method", METHODS, "--dataset", "banking77,clinc150,stackoverflow"),
        *("--known-share", "0.25,0.5,0.75", "--seeds", "0-9", "--device", hardware.device),
        *("--results", scratch / "intents"),
        cache=scratch / "intents-cache",
    )
    work = "Three data sets, three shares, ten seeds and six post-hoc methods, from an empty cache"
    yield Figure(
        work, "", [seconds / 60], " min", at_most=30, detail=f"540 runs in {memory:.1f} GB"
    )
