import shutil
from pathlib import Path

import pytest

import osr_bench
from tests.helpers import cells, run
from tests.report.test_tables import NASTY, REFERENCE, nasty_results


@pytest.fixture
def page():
    """Headless Chromium. A test fails if a page errs, opens a dialog or asks the network."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True)
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda fault: faults.append(fault))
        yield page
        browser.close()
    assert not faults


def methods(page):
    return page.locator("table.ranking:visible").first.locator("tbody th").all_inner_texts()


def ranked(**options):
    found = cells(REFERENCE, dataset="mnist", **options)
    names = sorted({cell["method"] for cell in found})
    return sorted(
        names, key=lambda name: -sum(cell["mean"] for cell in found if cell["method"] == name)
    )


@pytest.mark.slow
def test_the_ranking_switches_sorts_and_fits_a_phone(page):
    page.goto(osr_bench.leaderboard("site", REFERENCE, dataset="mnist").absolute().as_uri())
    assert methods(page) == ranked()
    page.select_option("#decision", "calibrated")
    assert methods(page) == ranked(decision="calibrated")
    page.select_option("#metric", "auroc")
    assert methods(page) == ranked(metric="auroc")
    assert page.is_disabled("#decision")
    page.get_by_role("button", name="Method").click()
    assert methods(page) == sorted(ranked())
    assert "0.825" in page.locator("details").text_content()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_a_runs_page_has_its_figures_and_a_command_that_repeats_it(page, cli):
    import shlex

    run("openmax", "digits", set={"openmax.tail": 9})
    osr_bench.leaderboard("plain")
    assert not list(Path("plain").rglob("*.png"))
    page.goto(osr_bench.leaderboard("site", images=True).absolute().as_uri())
    page.locator(".seeds a:visible").click()
    page.wait_for_load_state()
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 7 + 2 * 12
    assert all(widths)
    assert "Nothing to do" in cli(*shlex.split(page.inner_text("pre"))[1:]).stderr
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_names_stay_text(page):
    nasty_results()
    page.goto(osr_bench.leaderboard("site").absolute().as_uri())
    assert sorted(methods(page)) == sorted(f"Named (note={name})" for name in NASTY)
    assert page.locator("script").count() == 1
    page.locator(".seeds a:visible").first.click()
    page.wait_for_load_state()
    assert "<script>" in page.inner_text("h1")
    assert page.locator("script").count() == 0
    assert str(Path.cwd()) not in page.content()


def test_a_method_with_a_missing_cell_gets_no_mean_or_rank(monkeypatch):
    monkeypatch.setattr("osr_bench.report.figures.draw", lambda *_: {})
    run("softmax", "digits"), run("openmax", "digits", unknown="noise")
    osr_bench.leaderboard("site")
    lines = Path("site/leaderboard.md").read_text().splitlines()
    row = [
        cell.strip()
        for cell in next(line for line in lines if line.startswith("| openmax")).split("|")
    ]
    assert (row[2], row[3], row[-3]) == ("", "not run", "incomplete")


def test_runs_without_predictions_are_marked_as_unchecked(monkeypatch):
    monkeypatch.setattr("osr_bench.report.figures.draw", lambda *_: {})
    run("softmax,mls,energy", seeds="0-1")
    for path in [*Path().rglob("mls-*.npz"), *Path().rglob("energy-seed1*.npz")]:
        path.unlink()
    html = osr_bench.leaderboard("site").read_text()
    lines = Path("site/leaderboard.md").read_text().splitlines()
    counts = {
        name: next(line for line in lines if line.startswith(f"| {name}")).split("|")[-4].strip()
        for name in ("softmax", "mls", "energy")
    }
    assert counts == {"softmax": "2", "mls": "2 (unchecked)", "energy": "2 (1 unchecked)"}
    assert ">unchecked<" in html
    assert ">1 unchecked<" in html
    assert sum("An unchecked run" in p.read_text() for p in Path("site/runs").glob("*.html")) == 3


def test_a_folder_of_other_files_is_left_alone(cli):
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    cli("leaderboard", "--results", REFERENCE, "--out", "site", code=2)
    assert Path("site/index.html").read_text() == "mine"
