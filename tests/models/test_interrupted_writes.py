"""An export or a leaderboard that is killed at any step is put right by the next one."""

import shutil
from itertools import count
from pathlib import Path

import pytest

import osr_bench


def killed_copies(write, folder, monkeypatch):
    """Return copies of the folder as a kill before each rename would leave it."""
    copies, numbers, rename = [], count(), Path.replace

    def copy_and_rename(partial, target):
        copies.append(shutil.copytree(folder, f"killed-{next(numbers)}"))
        return rename(partial, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_and_rename)
        write(folder)
    return copies


def paths_under(folder):
    return sorted(path.relative_to(folder) for path in Path(folder).rglob("*"))


def test_a_killed_export_can_be_repeated_with_any_model(method_file, run, monkeypatch):
    run([method_file(), "mls"])
    osr_bench.export_model("moons/mls", "clean")
    states = killed_copies(lambda out: osr_bench.export_model("moons/Mine", out), "m", monkeypatch)
    assert len(states) == 5
    shutil.copytree(states[-1], "mixed")
    for folder in states:
        osr_bench.export_model("moons/mls", folder)
        assert paths_under(folder) == paths_under("clean")

    Path("mixed/notes.txt").write_text("mine")
    for folder in ("mixed", "clean"):
        before = paths_under(folder)
        with pytest.raises(osr_bench.UsageError, match="not an empty folder"):
            osr_bench.export_model("moons/mls", folder)
        assert paths_under(folder) == before


def test_a_killed_leaderboard_leaves_no_page_of_a_withdrawn_record(made_up_records, monkeypatch):
    # The manual's pages would take most of the time.
    monkeypatch.setattr("osr_bench.report.site.manual.pages", dict)
    made_up_records("kept", 1, seeds=1)
    made_up_records("withdrawn", 1, seeds=1, dataset="other")
    states = killed_copies(osr_bench.leaderboard, "site", monkeypatch)
    shutil.rmtree("results/local/other")
    osr_bench.leaderboard("clean")
    for folder in states:
        osr_bench.leaderboard(folder)
        assert paths_under(folder) == paths_under("clean")
