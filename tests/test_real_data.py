import gzip
import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import process, run

DATA = os.environ.get("OSR_BENCH_TEST_DATA")
FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.mark.real_data
@pytest.mark.skipif(not DATA, reason="OSR_BENCH_TEST_DATA names no folder with the real data sets")
@pytest.mark.slow
def test_mnist_from_import_to_table_reaches_the_papers_figures():
    assert {"mnist", "omniglot", "cifar10"} <= set(process("data", "import", DATA).stdout.split())
    done = process("run", "--method", "aosr,softmax", "--dataset", "mnist", "--format", "json")
    aosr = {cell["unknown"]: cell for cell in json.loads(done.stdout) if cell["method"] == "aosr"}
    for name, published in {"omniglot": 0.825, "mnist-noise": 0.953, "noise": 0.953}.items():
        assert aosr[name]["mean"] >= published
        assert aosr[name]["accuracy"] > 0.99
    assert aosr["noise"]["floor"] == pytest.approx(0.83, abs=0.06)
    process("verify")


@pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
@pytest.mark.slow
def test_fashion_mnist_as_a_users_class_folders():
    x, y = (
        np.frombuffer(
            gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes()),
            np.uint8,
            offset=header,
        )
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    names = {0: "T-shirt", 1: "trouser", 7: "sneaker", 8: "bag", 5: "sandal"}
    for index in np.flatnonzero(np.isin(y, list(names)))[:2000]:
        (folder := Path("fashion", names[y[index]])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(x.reshape(-1, 28, 28)[index]).save(folder / f"{index}.png")
    frame = run("aosr", "fashion", unknown="bag", preset="fast")
    assert (frame.accuracy > 0.9).all()
    assert (frame.macro_f1 > frame.floor).all()
