"""A figure of the leaderboard leads to its run, whose page keeps the visitor's view."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

import osr_bench
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder

pytestmark = pytest.mark.slow


def test_a_runs_page_has_its_figures_its_mistakes_and_a_command_that_repeats_it(
    run, page, visitor, cli
):
    run("openmax", "digits", set={"openmax.tail": 9}, seeds="0-1", shift="noise")
    osr_bench.leaderboard("plain")
    assert not list(Path("plain/runs").rglob("*.png"))
    site = osr_bench.leaderboard("site", images=True).absolute().as_uri()
    visitor.open_table(site, "digits, smoke preset")
    visitor.follow(page.get_by_role("link", name="openmax (tail=9)"))
    visitor.follow(page.get_by_role("link", name="Seed 1"))
    assert page.locator("svg").count() == 6
    assert "calibrated" not in page.locator(".figures").inner_text()

    (file,) = ResultsFolder(Path("results/local")).find("digits/openmax/1")
    saved = predictions.load(file.content, file.path)
    sets = list(saved.unknown.values())

    def shown_images():
        images = page.locator("img:visible")
        return images.evaluate_all("all => all.map(image => [image.src, image.naturalWidth])")

    images = shown_images()
    assert len(images) == sum(min((~unknown.reject).sum(), 12) for unknown in sets) > 0
    for source, width in images:
        set_index, sample = map(int, source.removesuffix(".png").split("-")[-2:])
        assert width
        assert not sets[set_index].reject[sample]
    assert re.match(
        r"taken for \d\s+true class \d\s+score", page.inner_text(".mistakes figcaption")
    )
    page.select_option("#decision", "calibrated")
    page.select_option("#accept", "0.8")
    threshold = np.quantile(saved.validation.score, 0.8, method="inverted_cdf")
    accepted = [(unknown.score <= threshold).sum() for unknown in sets]
    assert len(shown_images()) == sum(min(count, 12) for count in accepted)
    assert f": {accepted[0]} of " in page.inner_text("main")
    share = (saved.shifted["noise"][1].score <= threshold).mean()
    assert visitor.column("Accepted", "shifted") == {"noise": [f"{share:.3f}"]}

    page.get_by_role("link", name="Seed 1").focus()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "command"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "Nothing to do" in cli(*shlex.split(copied)[1:]).stderr


def test_a_figure_leads_to_its_run_at_the_chosen_rate_and_back_to_the_view(
    made_up_records, page, visitor
):
    made_up_records("a", 1, seeds=2)
    made_up_records("b", 2, seeds=2)
    visitor.build_and_open()
    page.select_option("#decision", "calibrated")
    page.select_option("#accept", "0.8")
    page.get_by_role("button", name="Method").click()
    near = visitor.column("near")
    visitor.follow(page.locator("section:visible").get_by_role("link", name=near["a"][0]))
    visitor.follow(page.get_by_role("link", name="Seed 1"))

    (file,) = ResultsFolder(Path("results/local")).find("own/a/1")
    saved = predictions.load(file.content, file.path)
    known, unknown = saved.known, saved.unknown["near"]
    threshold = np.quantile(saved.validation.score, 0.8, method="inverted_cdf")
    true = np.r_[saved.y, [3] * len(unknown.label)]
    is_rejected = np.r_[known.score, unknown.score] > threshold
    predicted = np.where(is_rejected, 3, np.r_[known.label, unknown.label])
    assert visitor.text(".chosen") == f"{f1_score(true, predicted, average='macro'):.3f}"
    counts = (
        page.locator(".confusion:visible", has_text="near").locator("td[class]").all_inner_texts()
    )
    assert [int(count or 0) for count in counts] == list(confusion_matrix(true, predicted).flat)
    assert set(re.findall(r"at \d+%", page.inner_text("main"))) == {"at 80%"}
    roc = page.locator(".chart", has_text="ROC")
    height = float(roc.locator("circle:visible").first.get_attribute("cy"))
    assert (208 - height) / 200 == pytest.approx((known.score <= threshold).mean(), abs=1e-3)

    visitor.follow(page.get_by_role("link", name="own, given scores"))
    assert list(visitor.column("near").items()) == list(near.items())
    assert page.input_value("#accept") == "0.8"


def test_a_run_without_predictions_has_each_rate_and_says_what_it_lacks(
    cells, made_up_records, page, visitor
):
    made_up_records("a", 1, seeds=1)
    expected = cells(accept=0.9, unknown="far")[0]["mean"]
    next(Path().rglob("*.npz")).unlink()
    visitor.build_and_open()
    visitor.follow(page.get_by_role("link", name="a", exact=True))
    assert page.locator(".confusion:visible").count() == 2
    page.select_option("#decision", "calibrated")
    page.select_option("#accept", "0.9")
    assert visitor.column("far", "metrics")["Macro-F1"] == [f"{expected:.3f}"]
    assert page.locator(".confusion:visible").count() == 0
    assert "stored its confusion matrices only" in page.inner_text("main")
