"""Results folders merge when they are copied together, and no run counts twice."""

import shutil
from pathlib import Path

import pytest

import osr_bench


def test_seeds_merge_and_none_counts_twice(cells, run):
    run(seeds="0-1")
    run(seeds="1-2", results="other")
    shutil.copytree("other", "results/local/from-the-cluster")
    assert cells()[0]["n"] == 3


@pytest.mark.parametrize("folders", [("merged", "merged"), ("merged/a", "merged/b")])
@pytest.mark.parametrize("user_data", [False, True])
def test_one_run_on_different_unknown_sets_keeps_them_all(
    cells, described_dataset, run, folders, user_data, capsys, monkeypatch
):
    monkeypatch.setattr(
        "osr_bench.report.figures.drawing.draw_run", lambda *_, **options: {"scores": b""}
    )
    dataset = described_dataset(near=2, far=9) if user_data else "digits"
    names = ("far", "near") if user_data else ("noise", "other-digits")
    for name, folder in zip(names, folders, strict=True):
        run(dataset=dataset, unknown=name, results=name)
        shutil.copytree(name, folder, dirs_exist_ok=True)
    run(dataset=dataset, results="whole")
    assert cells("merged") == cells("whole")
    merged, single_run = (
        osr_bench.load_results(n).drop(columns="path") for n in ("merged", "whole")
    )
    assert merged.equals(single_run)
    assert list(osr_bench.verify("merged").values()) == [[], []]
    assert len(osr_bench.plot(merged.key[0], "figures", "merged")) == 2
    osr_bench.leaderboard("site", "merged")
    assert len(list(Path("site/runs").glob("*.html"))) == 2
    run(dataset=dataset, results="merged")
    assert "Nothing to do" in capsys.readouterr().err
    run(dataset=dataset, results="merged", force=True)
    assert cells("merged") == cells("whole")


def test_two_sets_of_one_name_get_a_column_each(cells, described_dataset, run):
    for centre in (2, 9):
        run(dataset=described_dataset(near=centre), results=str(centre))
        shutil.copytree(str(centre), "merged", dirs_exist_ok=True)
    assert {cell["mean"] for cell in cells("merged")} == {cells(n)[0]["mean"] for n in "29"}
    assert all(cell["unknown"].startswith("near [") for cell in cells("merged"))


def test_a_run_on_the_default_sets_has_the_plain_file_name(run):
    frame = run(seeds=3)
    assert Path(frame.path[0]).name == f"softmax-seed3-{frame.key[0][:12]}.json"
