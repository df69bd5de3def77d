"""TEXTOIR's three data sets are imported, drawn and quoted as its protocol says."""

import os
from pathlib import Path

import pytest

import osr_bench
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.download import matches
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench_datasets.intents import BANKING77, CLINC150, STACKOVERFLOW

TEXTOIR = Path(os.environ.get("OSR_BENCH_TEST_DATA", ""), "textoir")
pytestmark = [
    pytest.mark.real_data,
    pytest.mark.skipif(not TEXTOIR.is_dir(), reason="OSR_BENCH_TEST_DATA has no folder textoir"),
]


def test_the_downloads_checksums_are_those_of_the_files():
    for source in (BANKING77, CLINC150, STACKOVERFLOW):
        for file in source.downloads:
            assert matches(TEXTOIR.joinpath(*file.urls[0].split("/")[-2:]), file)


def test_a_draw_tests_the_whole_test_set_and_trains_on_known_classes_alone():
    osr_bench.import_data(TEXTOIR)
    for name, tested in (("banking77", 3080), ("clinc150", 5700), ("stackoverflow", 6000)):
        data = OpenedDataset.open(DataRequest(reference=name, known_share=0.5, draw=7), DataStore())
        others = data.unknown("other-classes")
        assert data.sets_to_test(()) == ("other-classes",)
        assert len(data.rows(data.known.test)) + len(data.rows(others)) == tested
        assert set(others.class_names()).isdisjoint(data.known.classes)
        assert set(data.labels(data.known.train)) == set(range(len(data.known.classes)))


@pytest.mark.slow
def test_published_figures_stand_under_their_share(cells, run, monkeypatch, encoder):
    monkeypatch.setattr("osr_bench.pipeline.text_tuning.MAX_UNKNOWN_TOKENS", 1)
    osr_bench.import_data(TEXTOIR / "stackoverflow")
    run("mls", "stackoverflow", backbone=encoder, known_share="0.25,0.5")
    quoted = {
        (c["method"], c["known_share"]): c["mean"] for c in cells(published=True) if c["quoted"]
    }
    assert quoted["DA-ADB (quoted)", 0.25] == 0.828 and quoted["ADB (quoted)", 0.5] == 0.855
    osr_bench.leaderboard("site")
    assert "Titles of programming questions" in Path("site/index.html").read_text(encoding="utf-8")
