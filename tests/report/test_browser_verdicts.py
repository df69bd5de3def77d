"""A table's page says which methods a test tells apart, which it cannot, and which had no test."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_rel

import osr_bench
from osr_bench.report.site import ranking

REFERENCE = Path(__file__).parents[2] / "results/reference"
DEFAULT_SETS = ["imagenet-crop", "imagenet-resize", "lsun-resize"]
pytestmark = pytest.mark.slow


def rivals_of(page, name):
    """Click on a method's rank, and return the names that the page lists under each verdict."""
    page.locator(f"tr:visible:has([data-text='{name}']) .rank button").click()
    lines = page.locator("dialog :is(dt, dd):visible").all_inner_texts()
    page.keyboard.press("Escape")
    return dict(zip(lines[::2], lines[1::2], strict=True))


def ranks_after(sign, marks):
    """Return the ranks in the marks "≈ 2–4, 9" and "? 5" that follow one of those signs."""
    listed = re.search(rf"{re.escape(sign)}([^≈?]*)|$", " ".join(marks))[1] or ""
    spans = re.findall(r"(\d+)(?:–(\d+))?", listed)
    return {rank for first, last in spans for rank in range(int(first), int(last or first) + 1)}


def test_every_mark_follows_scipys_test_and_an_untested_pair_is_marked(
    page, visitor, reference_site
):
    frame = osr_bench.load_results(REFERENCE / "cifar10")
    frame = frame[frame.unknown.isin(DEFAULT_SETS) & frame.auxiliary.isna()]
    by_seed = frame[frame.decision == "native"].pivot_table("macro_f1", "seed", "label")
    by_seed = by_seed.rename(columns={"aosr": "aosr (beta=0.01)"})  # A grid shows its default.
    names = list(by_seed.mean().sort_values(ascending=False).index)

    def verdict(first, second):
        shared = by_seed[[first, second]].dropna()
        if len(shared) < 2:
            return "? Not tested against"
        test = ttest_rel(shared[first], shared[second])
        if test.pvalue >= 0.05:
            return "≈ Tied with"
        return "Beats" if test.statistic > 0 else "Loses to"

    visitor.open_table(reference_site, "cifar10, fast preset")
    marks = visitor.column("Rank")
    assert list(marks) == names
    lone = {name for name in names if by_seed[name].count() == 1}
    assert {name for name in names if marks[name][1:] == ["untested"]} == lone != set()
    for name in set(names) - lone:
        others = {rank: other for rank, other in enumerate(names, 1) if other not in {name, *lone}}
        for sign in "≈?":
            expected = {rank for rank, other in others.items() if verdict(name, other)[0] == sign}
            assert ranks_after(sign, marks[name]) == expected

    expected = {}
    for rank, other in enumerate(names, 1):
        if other != "crosr":
            expected.setdefault(verdict("crosr", other), []).append(f"{other} (rank {rank})")
    assert len(expected) == 4
    assert rivals_of(page, "crosr") == {key: ", ".join(some) for key, some in expected.items()}

    assert verdict(*names[:2]) == "Beats"
    assert visitor.text(".lead").startswith(f"{names[0]} beats the runner-up, {names[1]}, by 0.023")
    assert "After ≈ stand the ranks" in visitor.text(".key")
    key, table = (page.locator(f"{part}:visible").bounding_box() for part in (".key", ".ranking"))
    assert key["y"] < table["y"]


def store(method, seed, apart):
    """Store a run whose unknown scores lie `apart` above the known scores."""
    random = np.random.RandomState(seed)
    scores = random.normal(size=500) + np.repeat([0, apart], [300, 200])
    split = ["validation"] * 100 + ["test"] * 400
    labels = [0, 1] * 150 + ["unknown"] * 200
    osr_bench.evaluate(
        labels, [0, 1] * 250, scores, split=split, method=method, dataset="own", seed=seed
    )


def test_the_sentence_tells_a_tie_at_the_top_from_a_tie_far_down(page, visitor):
    for seed, wild in enumerate((2.5, -1, 0)):
        for method, apart in ("best", 2), ("second", 1.5), ("wild", wild):
            store(method, seed, apart)
    visitor.build_and_open()
    page.select_option("#metric", "auroc")
    sentence = visitor.text(".lead")
    assert sentence.startswith("best beats the runner-up, second,")
    assert sentence.endswith("Further down, the leader is tied with wild (rank 3).")
    for seed, apart in enumerate((2.3, 1.7, 1.9)):
        store("close", seed, apart)
    visitor.build_and_open()
    assert "runner-up, close, by" in visitor.text(".lead")
    assert "cannot tell the two apart" in visitor.text(".lead")
    page.go_back()
    assert "tied with close" in page.locator(".leader").last.inner_text()


def test_one_network_is_tested_on_its_samples_and_no_other_pair_looks_tested(
    monkeypatch, page, visitor
):
    monkeypatch.setattr(ranking, "BOOTSTRAPPED_ROWS", 4)
    for method, apart in ("best", 3), ("second", 1.5), ("twin", 1.5), ("bare", 1), ("last", 0.5):
        store(method, 0, apart)
    next(Path().rglob("bare-*.npz")).unlink()
    visitor.build_and_open()
    page.select_option("#metric", "auroc")
    assert "best beats the runner-up, second" in visitor.text(".lead")
    assert "covers the test samples and not the training" in visitor.text(".key")
    assert visitor.column("Rank") == {
        "best": ["1"],
        "second": ["2", "≈ 2"],
        "twin": ["2", "≈ 2"],
        "bare": ["4", "untested"],
        "last": ["5", "untested"],
    }
    page.select_option("#metric", "oscr")
    assert "were not tested against each other" in visitor.text(".lead")
    assert "runs its bootstrap only" in visitor.text(".key")
    assert {marks[1] for marks in visitor.column("Rank").values()} == {"untested"}
