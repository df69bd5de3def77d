"""The leaderboard works for a visitor in a real browser."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import osr_bench
from osr_bench.api.reports import run_groups_in
from osr_bench.report.options import Options
from osr_bench.report.tables.comparison import differences
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder

REFERENCE = Path(__file__).parents[2] / "results/reference"

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium")]
DEFAULT_SETS = "imagenet-crop,imagenet-resize,lsun-resize"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Yield a page that fails the test if it errs, opens a dialog or uses the network."""
    page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
    faults = []
    for event in ("pageerror", "dialog", "requestfailed"):
        page.on(event, lambda fault: faults.append(fault))
    yield page
    page.close()
    # The browser reports a download as a failed request.
    assert not [fault for fault in faults if "leaderboard.csv" not in str(fault)]


@pytest.fixture(scope="module")
def reference_site(tmp_path_factory):
    out = tmp_path_factory.mktemp("site")
    return osr_bench.leaderboard(out, REFERENCE, dataset="cifar+10,cifar10").as_uri()


def follow(page, link):
    with page.expect_navigation():
        link.first.click()


def open_table(page, site, name):
    page.goto(site)
    follow(page, page.get_by_role("link", name=name, exact=True))


def column(page, title, body="measured"):
    """Return the lines of each visible cell under a heading, by the row's name."""
    table = page.locator("table.ranking:visible")
    index = [text.split("\n")[0] for text in table.locator("thead th").all_inner_texts()].index(
        title
    )
    texts = table.locator(f"tbody.{body} tr:has([scope])").evaluate_all(
        "(rows, i) => rows.map(row => [row.cells[0].innerText, row.cells[i].innerText])", index
    )
    return {name: text.strip().split("\n") for name, text in texts}


def listed_methods(page):
    return list(column(page, "Rank"))


@pytest.fixture(scope="module")
def expected_ranking(cells):
    def expected_ranking(results=REFERENCE / "cifar10", unknown=DEFAULT_SETS, sign=1, **options):
        table_cells = cells(results, unknown=unknown, mean=True, **options)
        means = {
            c["method"]: c["mean"]
            for c in table_cells
            if c["unknown"] == "mean" and not c["auxiliary"]
        }
        return sorted(means, key=lambda name: -sign * means[name])

    return expected_ranking


def test_the_view_survives_a_reload_a_shared_link_and_back(expected_ranking, page, reference_site):
    open_table(page, reference_site, "cifar10, fast preset")
    page.select_option("#decision", "calibrated")
    assert listed_methods(page) == expected_ranking(decision="calibrated") != expected_ranking()
    assert "calibrated decision at 95%" in page.locator("section:visible h2").inner_text()
    page.select_option("#metric", "auroc")
    assert page.is_disabled("#decision")
    page.get_by_role("button", name="Method").click()
    page.get_by_role("button", name="Method").click()
    address, backwards = page.url, sorted(expected_ranking(), reverse=True)
    assert listed_methods(page) == backwards
    page.reload()
    assert (page.input_value("#metric"), listed_methods(page)) == ("auroc", backwards)
    follow(page, page.get_by_role("link", name="knn", exact=True))
    page.go_back()
    assert listed_methods(page) == backwards
    page.go_back()
    page.go_back()
    page.wait_for_function(
        "document.querySelector('section:not([hidden]) [data-key=rank]').ariaSort"
    )
    assert listed_methods(page) == expected_ranking(metric="auroc")
    page.goto("about:blank")
    page.goto(address)
    assert listed_methods(page) == backwards
    page.goto("about:blank")
    page.goto(address.partition("#")[0] + "#metric=nonsense&sort=x")
    assert listed_methods(page) == expected_ranking()


def test_it_opens_on_an_overview_with_the_caveats_a_guide_downloads_and_docs(page, reference_site):
    page.goto(reference_site)
    assert page.locator(".overview tbody th a").first.inner_text() == "cifar10, fast preset"
    text = page.inner_text("main")
    assert "has not run on a real GPU" in text
    assert re.search(r"\d+ of the \d+ methods here have no rule of their own", text)
    with page.expect_download():
        page.get_by_role("link", name="CSV").click()
    follow(page, page.get_by_role("link", name="Guide", exact=True))
    guide = page.inner_text("main")
    assert all(words in guide for words in ("black frame", "trains in minutes", "F1 floor"))
    assert "no description" not in guide
    follow(page, page.get_by_role("link", name="Docs"))
    follow(page, page.get_by_role("link", name="Metrics and records", exact=True))
    assert page.inner_text("h1") == "Results"


def test_the_mean_is_of_the_default_sets_and_marks_say_what_the_seeds_support(
    expected_ranking, page, reference_site
):
    open_table(page, reference_site, "cifar10, fast preset")
    assert listed_methods(page) == expected_ranking()
    assert page.locator("th.apart:visible button").all_inner_texts() == [
        "cifar100",
        "imagenet-crop-frameless",
    ]
    assert page.locator("td.mean.best:visible").count() == 1
    weights = page.locator(".measured td.mean:visible").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell).fontWeight)"
    )
    assert weights[:2] == ["700", "400"]
    seeds, means, ranks = (column(page, title) for title in ("Seeds", "Mean", "Rank"))
    assert all((seeds[name][0] == "1") == (means[name][1] == "one seed") for name in seeds)
    run_groups = run_groups_in(REFERENCE / "cifar10", (), DEFAULT_SETS)
    first, *others = (name for name in seeds if seeds[name][0] != "1")
    for name in (first, others[3]):
        rest = (other for other in (first, *others) if other != name)
        gaps = (differences(run_groups, name, other, Options(("macro_f1",)))[-1] for other in rest)
        tied = any("cannot tell" in mean.verdict for mean in gaps)
        assert ranks[name][-1].startswith("≈") == tied
    page.select_option("#metric", "fpr95_known_positive")
    assert listed_methods(page) == expected_ranking(metric="fpr95_known_positive", sign=-1)
    page.get_by_role("button", name="lsun-resize").click()
    figures = [float(lines[0]) for lines in column(page, "lsun-resize").values()]
    assert figures == sorted(figures)
    ends = re.findall(r"<small>(\S+) to (\S+?)[,<]", page.content())
    assert (min(map(float, np.ravel(ends))), max(map(float, np.ravel(ends)))) == (0, 1)


def test_published_figures_stand_under_their_like(cells, page, reference_site):
    open_table(page, reference_site, "cifar10, fast preset")
    measured = next(c for c in cells(REFERENCE / "cifar10", method="aosr", unknown="lsun-resize"))
    assert column(page, "lsun-resize", "quoted")["AOSR"] == [
        "0.838",
        f"ours {measured['mean'] - 0.838:+.3f}",
    ]
    assert page.locator(".quoted a:visible").first.get_attribute("href").startswith("https://arxiv")
    page.select_option("#metric", "auroc")
    assert page.locator(".quoted:visible").count() == 0


def test_any_usual_rate_can_be_chosen(cells, made_up_records, page):
    made_up_records("a", 1)
    made_up_records("b", 2)
    open_table(page, osr_bench.leaderboard("site").absolute().as_uri(), "own, given scores")
    page.select_option("#decision", "calibrated")
    page.select_option("#accept", "0.8")
    assert "accept=0.8" in page.url
    assert column(page, "near")["a"][0] == f"{cells(accept=0.8, unknown='near')[0]['mean']:.3f}"


def test_a_phone_keeps_the_names_under_their_heading(page, reference_site):
    page.set_viewport_size({"width": 390, "height": 800})
    open_table(page, reference_site, "cifar10, fast preset")
    page.locator(".scroll:visible").evaluate("box => box.scrollLeft = 300")
    heading, name = (page.locator(f"{part} .pinned:visible").first for part in ("thead", "tbody"))
    boxes = [cell.bounding_box() for cell in (heading, name)]
    assert heading.inner_text() == "Method"
    assert (boxes[0]["x"], boxes[0]["width"]) == (boxes[1]["x"], boxes[1]["width"])
    assert 0 <= boxes[0]["x"] < 20
    assert name.locator("a").bounding_box()["height"] >= 24
    for link in (
        name.locator("a"),
        *(page.get_by_role("link", name=n) for n in ("Guide", "Docs", "Open-set")),
    ):
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        follow(page, link)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_runs_page_has_its_figures_its_mistakes_and_a_command_that_repeats_it(run, page, cli):
    run("openmax", "digits", set={"openmax.tail": 9}, seeds="0-1")
    osr_bench.leaderboard("plain")
    assert not list(Path("plain").rglob("*.png"))
    site = osr_bench.leaderboard("site", images=True).absolute().as_uri()
    open_table(page, site, "digits, smoke preset")
    follow(page, page.get_by_role("link", name="openmax (tail=9)"))
    follow(page, page.get_by_role("link", name="Seed 1"))
    assert page.locator("svg").count() == 6
    assert "calibrated" not in page.locator(".figures").inner_text()

    (file,) = ResultsFolder(Path("results/local")).find("digits/openmax/1")
    sets = list(predictions.load(file.content, file.path).unknown.values())
    images = page.evaluate("[...document.images].map(image => [image.src, image.naturalWidth])")
    assert len(images) == sum(min((~unknown.reject).sum(), 12) for unknown in sets) > 0
    for source, width in images:
        set_index, sample = map(int, source.removesuffix(".png").split("-")[-2:])
        assert width
        assert not sets[set_index].reject[sample]
    assert re.match(
        r"taken for \d\s+true class \d\s+score", page.inner_text(".mistakes figcaption")
    )

    page.get_by_role("link", name="Seed 1").focus()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "command"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "Nothing to do" in cli(*shlex.split(copied)[1:]).stderr


def test_names_stay_text(nasty_names, nasty_results, page):
    nasty_results()
    open_table(page, osr_bench.leaderboard("site").absolute().as_uri(), "<script>, smoke preset")
    assert sorted(listed_methods(page)) == sorted(f"Named (note={name})" for name in nasty_names)
    page.get_by_role("button", name=nasty_names[2]).click()
    page.reload()
    assert page.locator("[aria-sort]:visible").inner_text() == nasty_names[2]
    for link in (page.locator("tbody a:visible"), page.get_by_role("link", name="Guide")):
        assert page.locator("script").count() == 1
        follow(page, link)
        assert "<script>" in page.inner_text("main")
        assert str(Path.cwd()) not in page.content()
