"""Files that a release wrote must open in every later one. Never edit the fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import osr_bench
from osr_bench.data.shelf import Shelf
from osr_bench.runs import model_files
from osr_bench.runs import record as records
from tests.helpers import ROOT, cells, run

FROZEN = ROOT / "tests/fixtures/format-1"


def test_records_open_whole_keep_their_keys_and_verify():
    paths = list(FROZEN.glob("results/*/*.json"))
    assert len(paths) == 2
    for path in paths:
        stored = records.read(path)
        assert stored.key == stored.spec.key()
        assert stored.model_dump(mode="json", exclude_unset=True) == json.loads(
            path.read_text("utf-8")
        )
    assert list(osr_bench.verify(FROZEN / "results").values()) == [[]]
    for now, then in zip(
        cells(FROZEN / "results"), json.loads((FROZEN / "table.json").read_text()), strict=True
    ):
        assert then.items() <= now.items()


def test_a_frozen_record_repeats_its_run():
    (path,) = FROZEN.glob("results/*/*-????????????.json")
    frame = osr_bench.run(record=path, executor="inline", device="cpu")
    assert set(frame.key) == {records.read(path).key}
    then = osr_bench.load_results(FROZEN / "results").dropna(subset="macro_f1")
    assert frame.macro_f1.tolist() == pytest.approx(then.macro_f1.tolist(), abs=0.02)


def test_an_exported_model_keeps_its_card_and_the_names_and_shapes_of_its_tensors():
    from safetensors.numpy import load_file

    run("openmax")
    folder = osr_bench.export_model("moons/openmax", "model")
    shapes = {
        p.name: {k: list(v.shape) for k, v in load_file(p).items()}
        for p in folder.glob("*.safetensors")
    }
    assert shapes == json.loads((FROZEN / "tensors.json").read_text())
    digests = {
        k: v for k, v in json.loads((folder / "model.json").read_text()).items() if "sha256" in k
    }
    (folder / "model.json").write_text(
        json.dumps(json.loads((FROZEN / "model.json").read_text()) | digests)
    )
    assert model_files.locate(folder, Path()).card.format == 1
    assert osr_bench.load_model(folder).predict(
        np.array([[0, 1.0], [1, -0.5]])
    ).nearest.tolist() == ["upper", "lower"]


def test_imported_data_opens():
    shelf = Shelf(FROZEN / "data", "")
    samples = shelf.parts(shelf.manifest(thorough=True))["train"].load()
    assert (samples.x.ravel().tolist(), samples.y.tolist()) == (list(range(8)), [0, 1])


def test_a_newer_format_is_refused_by_name_and_never_overwritten(cli):
    path = Path(run().path[0])
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 99}))
    shutil.copytree(FROZEN / "results", "results/local/older")
    assert "record format 99" in cli("table").stderr
    with pytest.raises(osr_bench.UsageError, match="record format 99"):
        run()
    assert path.read_text() == newer
