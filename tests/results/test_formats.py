"""Files that a release wrote must open in every later one. Never edit the fixtures."""

import json
import shutil
from pathlib import Path

import pytest

import osr_bench
from osr_bench.evaluation.definitions import METRICS, Metric
from osr_bench.evaluation.ranking import Sweep
from osr_bench.results import record as records
from osr_bench.storage.entry import ArrayFolder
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
    then = osr_bench.load_results(FROZEN / "results").dropna(subset="macro_f1")
    assert frame.macro_f1.tolist() == pytest.approx(then.macro_f1.tolist(), abs=0.02)


def test_imported_data_opens():
    arrays = ArrayFolder(FROZEN / "data", "")
    samples = arrays.parts(arrays.manifest(thorough=True))["train"].load()
    assert (samples.x.ravel().tolist(), samples.y.tolist()) == (list(range(8)), [0, 1])


def test_a_metric_added_later_leaves_records_valid_and_is_computed_for_them(monkeypatch, capsys):
    run()
    shutil.copytree(FROZEN / "results", "results/local/older")
    before = cells()
    measured = Sweep.metrics
    monkeypatch.setattr(Sweep, "metrics", lambda *given: measured(*given) | {"later": 0.5})
    monkeypatch.setitem(METRICS, "later", Metric("Later", "added later"))
    assert list(osr_bench.verify().values()) == [[], []]
    assert cells() == before
    assert [cell["mean"] for cell in cells(metric="later") if not cell["failed"]] == [0.5] * 2
    osr_bench.leaderboard("site")
    assert "left out" not in capsys.readouterr().err


def test_a_newer_format_is_refused_by_name_and_never_overwritten(cli):
    path = Path(run().path[0])
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 99}))
    shutil.copytree(FROZEN / "results", "results/local/older")
    assert "record format 99" in cli("table").stderr
    with pytest.raises(osr_bench.UsageError, match="record format 99"):
        run()
    assert path.read_text() == newer
