"""The leaderboard works for a visitor in a real browser."""

import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest

import osr_bench
from osr_bench.api.reports import run_groups_in
from osr_bench.report.options import Options
from osr_bench.report.tables.comparison import differences

REFERENCE = Path(__file__).parents[2] / "results/reference"

pytestmark = pytest.mark.slow
DEFAULT_SETS = "imagenet-crop,imagenet-resize,lsun-resize"


@pytest.fixture(scope="module")
def expected_ranking(cells):
    def expected_ranking(results=REFERENCE / "cifar10", unknown=DEFAULT_SETS, sign=1, **options):
        table_cells = cells(results, unknown=unknown, mean=True, **options)
        means = {
            c["name"]: c["mean"]
            for c in table_cells
            if c["unknown"] == "mean" and not c["auxiliary"]
        }
        return sorted(means, key=lambda name: -sign * means[name])

    return expected_ranking


def test_the_view_survives_a_reload_a_shared_link_and_back(
    expected_ranking, page, visitor, reference_site
):
    visitor.open_table(reference_site, "cifar10, fast preset")
    page.select_option("#decision", "calibrated")
    assert visitor.methods() == expected_ranking(decision="calibrated") != expected_ranking()
    assert "calibrated decision at 95%" in page.locator("section:visible h2").first.inner_text()
    page.select_option("#metric", "auroc")
    assert page.is_disabled("#decision")
    page.get_by_role("button", name="Method").click()
    page.get_by_role("button", name="Method").click()
    address, backwards = page.url, sorted(expected_ranking(), reverse=True)
    assert visitor.methods() == backwards
    page.reload()
    assert (page.input_value("#metric"), visitor.methods()) == ("auroc", backwards)
    visitor.follow(page.get_by_role("link", name="knn", exact=True))
    page.go_back()
    assert visitor.methods() == backwards
    page.go_back()
    page.go_back()
    page.wait_for_function(
        "document.querySelector('section:not([hidden]) [data-key=rank]').ariaSort"
    )
    assert visitor.methods() == expected_ranking(metric="auroc")
    page.goto("about:blank")
    page.goto(address)
    assert visitor.methods() == backwards
    page.goto("about:blank")
    page.goto(address.partition("#")[0] + "#metric=nonsense&sort=x")
    assert visitor.methods() == expected_ranking()


def test_it_opens_on_an_overview_with_the_caveats_a_guide_downloads_and_docs(
    page, visitor, reference_site
):
    page.goto(reference_site)
    assert page.locator(".overview tbody th a").first.inner_text() == "cifar10, fast preset"
    text = page.inner_text("main")
    assert "has not run on a real GPU" in text
    assert re.search(r"\d+ of the \d+ methods here have no rule of their own", text)
    with page.expect_download():
        page.get_by_role("link", name="CSV").click()
    visitor.follow(page.get_by_role("link", name="Guide", exact=True))
    guide = page.inner_text("main")
    assert all(words in guide for words in ("black frame", "trains in minutes", "F1 floor"))
    assert "no description" not in guide
    visitor.follow(page.get_by_role("link", name="Docs"))
    visitor.follow(page.get_by_role("link", name="Metrics and records", exact=True))
    assert page.inner_text("h1") == "Results"


def test_the_mean_is_of_the_default_sets_and_marks_say_what_the_seeds_support(
    expected_ranking, page, visitor, reference_site
):
    visitor.open_table(reference_site, "cifar10, fast preset")
    assert visitor.methods() == expected_ranking()
    assert page.locator("th.apart:visible button").all_inner_texts() == [
        "cifar100",
        "imagenet-crop-frameless",
    ]
    assert page.locator("td.mean.best:visible").count() == 1
    weights = page.locator(".measured td.mean:visible").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell).fontWeight)"
    )
    assert weights[:2] == ["700", "400"]
    seeds, means, ranks = (visitor.column(title) for title in ("Seeds", "Mean", "Rank"))
    assert all((seeds[name][0] == "1") == (means[name][1] == "one seed") for name in seeds)
    run_groups = run_groups_in(REFERENCE / "cifar10", (), DEFAULT_SETS)
    first, *others = (name for name in seeds if seeds[name][0] != "1")
    for name in (first, others[3]):
        rest = (other for other in (first, *others) if other != name)
        gaps = (differences(run_groups, name, other, Options(("macro_f1",)))[-1] for other in rest)
        tied = any("cannot tell" in mean.verdict for mean in gaps)
        assert any(mark.startswith("≈") for mark in ranks[name]) == tied
    page.select_option("#metric", "fpr95_known_positive")
    assert visitor.methods() == expected_ranking(metric="fpr95_known_positive", sign=-1)
    page.get_by_role("button", name="lsun-resize").click()
    figures = [float(lines[0]) for lines in visitor.column("lsun-resize").values()]
    assert figures == sorted(figures)
    ends = re.findall(r"<small>(\S+) to (\S+?)[,<]", page.content())
    assert (min(map(float, np.ravel(ends))), max(map(float, np.ravel(ends)))) == (0, 1)


def test_published_figures_have_their_own_headings_and_never_vanish_without_a_word(
    cells, page, visitor, reference_site
):
    visitor.open_table(reference_site, "cifar10, fast preset")
    measured = next(c for c in cells(REFERENCE / "cifar10", method="aosr", unknown="lsun-resize"))
    quoted = visitor.column("lsun-resize", "published")
    assert quoted["AOSR"] == ["0.838", f"here {measured['mean'] - 0.838:+.3f}"]
    table = page.locator(".published:visible")
    assert table.bounding_box()["height"] < page.viewport_size["height"]
    assert table.locator("a").first.get_attribute("href").startswith("https://arxiv")
    for menu, choice, words in (
        ("#decision", "calibrated", "under each method's own rule"),
        ("#metric", "auroc", "No published figure is quoted for AUROC"),
    ):
        page.select_option(menu, choice)
        assert table.count() == 0
        assert words in visitor.text(".elsewhere")
        page.click(".elsewhere:visible a")
        assert visitor.column("lsun-resize", "published") == quoted


def test_our_methods_are_marked_and_a_visitor_gets_no_orders_or_empty_views(
    page, visitor, reference_site
):
    page.goto(reference_site)
    assert page.locator(".leader").first.inner_text().startswith("aosr-deep 0.894 ours")
    visitor.open_table(reference_site, "cifar10, fast preset")
    names = visitor.column("Method")
    assert {name for name, lines in names.items() if "ours" in lines} == {"aosr-deep", "aosr-tails"}
    assert not any("known fault" in lines for lines in names.values())
    assert "no figures for lsun-crop" in page.inner_text("main")
    offered = page.locator("#metric option").all_inner_texts()
    assert "AUROC" in offered
    assert page.locator("section:not(:has(.measured .mean a))").count() == 0
    site = Path(url2pathname(urlsplit(reference_site).path)).parent
    for pattern in ("*.*", "tables/*", "runs/*"):
        for path in site.glob(pattern):
            text = path.read_text(encoding="utf-8")
            for words in ("run --force", "Do not report", "not imported", "--metric"):
                assert words not in text, path


def test_a_rate_that_has_no_figures_cannot_be_chosen(made_up_records, page, visitor):
    made_up_records("a", 1, validation=0)
    visitor.build_and_open()
    assert "macro_f1" not in page.inner_html("#metric")
    osr_bench.evaluate(
        [0, 1, "unknown"], [0, 1, 0], [0, 0, 1], reject=[False, False, True], dataset="b"
    )
    visitor.build_and_open("b, given scores")
    page.goto(f"{page.url}#decision=calibrated&accept=0.9")
    assert page.locator("#decision :disabled").get_attribute("value") == "calibrated"
    assert visitor.column("Rank") == {"mine": ["1"]}


def test_the_manuals_links_and_pictures_work(page, visitor, reference_site):
    page.goto(reference_site)
    visitor.follow(page.get_by_role("link", name="Docs"))
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    visitor.follow(page.get_by_role("link", name="AOSR's theorem"))
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
    page.goto(reference_site.replace("index.html", "manual/plugins.html"))
    visitor.follow(page.get_by_role("link", name="gram.py"))
    source = REFERENCE.parents[1] / "methods/osr_bench_methods/gram.py"
    assert page.text_content("pre") == source.read_text(encoding="utf-8")


def test_every_column_fits_a_laptops_window(made_up_records, page, visitor, reference_site):
    overflows = """sections => sections.map(section => {
        section.hidden = false;
        const box = section.querySelector('.scroll');
        return box.scrollWidth - box.clientWidth;
    })"""
    page.set_viewport_size({"width": 1280 - 17, "height": 800})  # less a scroll bar
    visitor.open_table(reference_site, "cifar10, fast preset")
    assert set(page.locator("section").evaluate_all(overflows)) == {0}
    made_up_records("a", 1, seeds=2, sets=[f"set-{number}" for number in range(8)])
    visitor.build_and_open()
    assert set(page.locator("section").evaluate_all(overflows)) == {0}


def test_a_phone_never_hides_the_focus_behind_the_pinned_column(page, visitor, reference_site):
    page.set_viewport_size({"width": 390, "height": 800})
    visitor.open_table(reference_site, "cifar10, fast preset")
    buttons = page.locator(".ranking:visible thead button")
    pinned = page.locator(".ranking:visible thead .pinned")
    buttons.first.focus()
    count = buttons.count()
    for key in ["Tab"] * (count - 1) + ["Shift+Tab"] * (count - 2):
        page.keyboard.press(key)
        focused, cover = page.locator(":focus").bounding_box(), pinned.bounding_box()
        assert cover["x"] + cover["width"] <= focused["x"] <= 390 - focused["width"]
    assert page.inner_text(":focus") == "Rank"


def test_arrow_keys_in_a_menu_add_nothing_to_the_history(page, visitor, reference_site):
    visitor.open_table(reference_site, "cifar10, fast preset")
    before = page.evaluate("history.length")
    for menu in ("#decision", "#accept", "#metric", "#metric"):
        page.press(menu, "ArrowDown")
    assert "decision=calibrated&accept=0.98&metric=known_recall" in page.url
    assert page.evaluate("history.length") == before
    page.go_back()
    assert page.url == reference_site


def test_any_usual_rate_can_be_chosen(cells, made_up_records, page, visitor):
    made_up_records("a", 1)
    made_up_records("b", 2)
    visitor.build_and_open()
    page.select_option("#decision", "calibrated")
    page.select_option("#accept", "0.8")
    assert "accept=0.8" in page.url
    assert visitor.column("near")["a"][0] == f"{cells(accept=0.8, unknown='near')[0]['mean']:.3f}"


def test_a_phone_keeps_the_names_under_their_heading(page, visitor, reference_site):
    page.set_viewport_size({"width": 390, "height": 800})
    visitor.open_table(reference_site, "cifar10, fast preset")
    page.get_by_role("region", name="Ranking").evaluate("box => box.scrollLeft = 300")
    heading, name = (
        page.locator(f".ranking {part} .pinned:visible").first for part in ("thead", "tbody")
    )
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
        visitor.follow(link)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_names_stay_text(nasty_names, nasty_results, page, visitor):
    nasty_results()
    visitor.build_and_open("<script>, smoke preset")
    assert sorted(visitor.methods()) == sorted(f"Named (note={name})" for name in nasty_names)
    page.get_by_role("button", name=nasty_names[2]).click()
    page.reload()
    assert page.locator("[aria-sort]:visible").inner_text() == nasty_names[2]
    for link in (page.locator("tbody a:visible"), page.get_by_role("link", name="Guide")):
        assert page.locator("script").count() == 1
        visitor.follow(link)
        assert "<script>" in page.inner_text("main")
        assert str(Path.cwd()) not in page.content()
