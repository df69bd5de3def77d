"""The leaderboard writes the right files. The `test_browser` modules open them."""

import csv
import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
from scipy import stats

import osr_bench
from osr_bench.report.site import manual_files

ROOT = Path(__file__).parents[2]

REFERENCE = ROOT / "results/reference"


def ranking_text():
    return Path("site/leaderboard.md").read_text(encoding="utf-8").partition("\n\n")[2]


def page_times():
    return {path.name: path.stat().st_mtime_ns for path in Path("site").rglob("*.html")}


def test_a_method_with_a_missing_cell_gets_no_mean_or_rank(made_up_records, markdown_rows):
    made_up_records("whole", 1)
    made_up_records("partial", 9, sets=("near",))
    osr_bench.leaderboard("site")
    row = markdown_rows(ranking_text())["partial"]
    assert (row["rank"], row["far"], row["mean (95% interval)"]) == ("", "not run", "incomplete")


def test_runs_without_predictions_are_marked_as_unchecked_and_keep_their_confusion(
    made_up_records, markdown_rows
):
    for name in "abc":
        made_up_records(name, 1, seeds=2)
    for path in [*Path().rglob("b-*.npz"), *Path().rglob("c-seed1*.npz")]:
        path.unlink()
    osr_bench.leaderboard("site")
    assert [markdown_rows(ranking_text())[name]["n"] for name in "abc"] == [
        "2",
        "2 (unchecked)",
        "2 (1 unchecked)",
    ]
    assert ">1 unchecked<" in next(Path("site/tables").iterdir()).read_text(encoding="utf-8")
    pages = [path.read_text(encoding="utf-8") for path in Path("site/runs").iterdir()]
    assert sum("An unchecked run" in page for page in pages) == 3
    assert all("F1 against" in page for page in pages)
    # Both sets have a matrix at each of five rates, or without predictions only at the usual rate.
    assert sorted(page.count('class="confusion"') for page in pages) == [2] * 3 + [10] * 3


def test_only_what_changed_is_checked_and_drawn_again(edit_json, made_up_records, capsys):
    made_up_records("a", 1)
    made_up_records("b", 2)
    osr_bench.leaderboard("site")
    first = page_times()
    osr_bench.leaderboard("site")
    assert page_times() == first

    made_up_records("c", 3, seeds=1)
    next(Path().rglob("b-seed2*.json")).unlink()
    osr_bench.leaderboard("site")
    keys = osr_bench.load_results().groupby("method").key.unique()
    assert {path.stem for path in Path("site/runs").iterdir()} == set(keys.explode())
    unchanged = {name.removesuffix(".html") for name, _ in page_times().items() & first.items()}
    assert unchanged == set(keys["a"])  # The pages of b now link to one seed fewer.

    Path(f"site/runs/{keys['a'][0]}.html").unlink()
    osr_bench.leaderboard("site")
    assert Path(f"site/runs/{keys['a'][0]}.html").exists()

    next(Path().rglob("a-seed1*.npz")).write_bytes(b"damaged")
    edit_json(next(Path().rglob("c-seed0*.json")), lambda record: record.update(threshold=0))
    for _ in range(2):
        capsys.readouterr()
        assert "edited or damaged: 2" in osr_bench.leaderboard("site").read_text(encoding="utf-8")
        assert capsys.readouterr().err.count("left out") == 2


def downloads():
    return json.loads(Path("site/leaderboard.json").read_text(encoding="utf-8"))


def test_the_downloads_hold_the_tables_figures_at_every_rate(cells, made_up_records):
    made_up_records("=a", 1)
    osr_bench.leaderboard("site")
    downloaded = downloads()
    expected = cells(metric="auroc,macro_f1")
    for rate in (0.8, 0.9, 0.95, 0.98, 0.99):
        expected += cells(metric="macro_f1,unknown_recall", accept=rate)
    assert all(any(cell.items() <= entry.items() for entry in downloaded) for cell in expected)
    rows = list(
        csv.DictReader(Path("site/leaderboard.csv").read_text(encoding="utf-8").splitlines())
    )
    assert [(r["method"], float(r["mean"])) for r in rows] == [
        ("'=a", c["mean"]) for c in downloaded
    ]
    assert list(rows[0]) == list(downloaded[0])


def test_the_downloads_have_ranks_and_intervals_and_give_papers_none_of_our_facts():
    osr_bench.leaderboard("site", REFERENCE / "cifar+10")
    measured = [
        entry
        for entry in downloads()
        if entry["metric"] == "fpr95_known_positive" and not entry["quoted"]
    ]
    assert [entry["rank"] for entry in measured] == list(
        stats.rankdata([entry["mean"] for entry in measured])
    )
    for entry in measured:
        error = entry["sd"] / entry["n"] ** 0.5
        interval = stats.t.interval(0.95, entry["n"] - 1, entry["mean"], error)
        assert (entry["interval_low"], entry["interval_high"]) == pytest.approx(interval)
        assert (entry["tests_cover"], entry["untested_ranks"]) == ("seeds", [])
        assert entry["data"] and entry["caveat"]
    quoted = [entry for entry in downloads() if entry["quoted"]]
    fields = "data", "weights", "caveat", "rank", "interval_low", "tied_ranks", "ours"
    assert {entry[field] for entry in quoted for field in fields} == {None}


@pytest.mark.slow
def test_every_link_leads_somewhere_and_no_path_of_this_machine_shows(run, class_folders):
    shutil.copytree(REFERENCE / "cifar+10", "results/local/more")
    run("mahalanobis++", "digits")
    class_folders("pets", ("cat", "dog", "owl"))
    class_folders("foggy", ("cat", "dog"), first=10)
    run("softmax", "./pets", unknown="owl", shift=str(Path("foggy").absolute()))
    osr_bench.leaderboard("site")
    pages = {p.resolve(): p.read_text(encoding="utf-8") for p in Path("site").rglob("*.html")}
    for path, html in pages.items():
        assert str(Path.cwd()) not in html
        assert str(ROOT) not in html
        assert "<a>" not in html, path
        for target, place in re.findall(r'(?:href|src)="(?!https?:|data:)([^"#]*)#?([^"]*)"', html):
            file = (path.parent / unquote(target)).resolve() if target else path
            assert file.is_file(), (path, target)
            assert not place or "=" in place or f'id="{place}"' in pages[file], (path, place)


def test_the_manual_finds_its_files_where_a_wheel_puts_them(monkeypatch):
    in_checkout = manual_files.by_path()
    for path, file in in_checkout.items():
        if path.suffix == ".py":
            place = Path(re.sub("^(methods|datasets)/", "", str(path)))
        else:
            place = Path("osr_bench_manual", path)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file.place, place)
    monkeypatch.setattr(osr_bench, "__file__", str(Path("osr_bench/__init__.py").absolute()))
    in_wheel = manual_files.by_path.__wrapped__()
    assert in_wheel.keys() == in_checkout.keys()
    assert all(file.place.is_relative_to(Path.cwd()) for file in in_wheel.values())
    assert len({file.site_name for file in in_wheel.values()}) == len(in_wheel)


def test_a_folder_of_other_files_is_left_alone(cli):
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    cli("leaderboard", "--results", REFERENCE, "--out", "site", code=2)
    assert Path("site/index.html").read_text() == "mine"
