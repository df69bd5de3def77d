"""Tables and comparisons hold the right numbers, and show any name as plain text."""

import csv
import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

import osr_bench
from osr_bench.planning.paper import AOSR_BETA
from osr_bench.report import escaping

ROOT = Path(__file__).parents[2]

REFERENCE = ROOT / "results/reference"


def test_json_has_the_mean_and_sample_deviation_of_the_seeds(cells, digits):
    frame = osr_bench.load_results(digits).query("decision == 'calibrated'")
    expected = frame.groupby(["method", "unknown"]).macro_f1.agg(["mean", "std", "count"])
    table_cells = cells(digits, decision="calibrated")
    assert len(table_cells) == 10
    for cell in table_cells:
        assert [cell["mean"], cell["sd"], cell["n"]] == pytest.approx(
            expected.loc[cell["method"], cell["unknown"]].tolist()
        )


def test_every_f1_can_be_recomputed_from_the_saved_predictions(digits):
    for row in osr_bench.load_results(digits).itertuples():
        saved = np.load(next(Path(row.path).parent.glob(f"{Path(row.path).stem}.*.npz")))
        label, score, reject = (
            np.r_[saved[f"known/{k}"], saved[f"unknown/{row.unknown}/{k}"]]
            for k in ("label", "score", "reject")
        )
        truth = np.r_[saved["y"], [6] * (len(label) - len(saved["y"]))]
        predicted = np.where(
            reject if row.decision == "native" else score > row.threshold, 6, label
        )
        assert row.macro_f1 == pytest.approx(f1_score(truth, predicted, average="macro"))


def test_the_best_is_bold_and_the_floor_stands_beside_it(cells, digits):
    text = osr_bench.table(digits)
    best = max(
        (cell for cell in cells(digits) if cell["unknown"] == "noise"),
        key=lambda cell: cell["mean"],
    )
    assert f"**{best['mean']:.3f} ± {best['sd']:.3f}**" in text
    assert "Never-reject floor" in text
    assert "unknown positive" in osr_bench.table(digits, metric="fpr95_unknown_positive")


def test_presets_and_parameters_are_never_pooled_and_one_seed_has_no_spread(cells, run):
    run()
    run(seeds=1, set={"softmax.threshold": 0.9})
    run(seeds=2, preset="fast", set={"backbone.epochs": 2})
    assert [cell["n"] for cell in cells()] == [1, 1, 1]
    assert "±" not in osr_bench.table()


def test_without_the_default_beta_the_published_figure_meets_that_of_reproduce(cells):
    label = f"aosr (beta={AOSR_BETA['cifar10']})"
    table_cells = cells(REFERENCE / "cifar10", method=label, unknown="lsun-resize", published=True)
    by_method = {cell["method"]: cell for cell in table_cells}
    difference = by_method["AOSR (quoted)"]["difference"]
    assert difference == pytest.approx(by_method[label]["mean"] - 0.838)


def test_published_figures_are_marked_and_never_bold(cells):
    lines = osr_bench.table(REFERENCE, dataset="mnist", published=True).partition(
        "Published (quoted)"
    )[2]
    assert "0.825 (" in lines
    assert "**" not in lines
    table_cells = {
        (c["method"], c["unknown"]): c for c in cells(REFERENCE, dataset="mnist", published=True)
    }
    quoted = table_cells["AOSR (quoted)", "omniglot"]
    assert quoted["quoted"]
    assert quoted["difference"] == pytest.approx(table_cells["aosr", "omniglot"]["mean"] - 0.825)


def test_compare_equals_a_paired_t_interval(run):
    frame = run("softmax,openmax", seeds="0-3").query("decision == 'native'")
    a, b = (frame[frame.method == name].macro_f1.to_numpy() for name in ("openmax", "softmax"))
    (row,) = osr_bench.compare("openmax", "softmax").itertuples()
    assert (row.low, row.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval())
    assert ("cannot tell" in row.verdict) == (stats.ttest_rel(a, b).pvalue > 0.05)


def test_compare_tests_one_seed_on_the_test_samples(inline_flags, cli):
    cli("run", "--method", "softmax,openmax", "--dataset", "moons", *inline_flags)
    assert "covers the test samples" in cli("compare", "softmax", "openmax").stdout
    assert "Did you mean 'openmax'" in cli("compare", "softmax", "openmx", code=2).stderr


def test_names_stay_text_in_csv_markdown_and_the_terminal(nasty_names, nasty_results):
    nasty_results()
    rows = list(csv.DictReader(io.StringIO(osr_bench.table(format="csv"))))
    assert {row["unknown"] for row in rows} == {*nasty_names, "'=1+1"} - {"=1+1"}
    assert "<script>" not in osr_bench.table(format="markdown")
    assert all(name in osr_bench.table(format="rich") for name in nasty_names)
    assert {path.name for path in Path("results/local").glob("[!.]*")} == {"script"}


@pytest.mark.skipif(
    not shutil.which("pdflatex") or not shutil.which("pdftotext"),
    reason="needs pdflatex and pdftotext",
)
@pytest.mark.slow
def test_latex_compiles_and_keeps_names_as_text(nasty_results):
    nasty_results()
    body = osr_bench.table(format="latex") + osr_bench.table(
        REFERENCE, format="latex", published=True
    )
    start = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=50cm\begin{document}"
    Path("t.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"], check=True)
    text = subprocess.check_output(["pdftotext", "t.pdf", "-"], text=True)
    assert all(words in text for words in ("<script>", "=1+1", "b&c%", "Published (quoted)"))


@given(st.text())
def test_no_text_can_break_out_of_a_cell(text):
    assert "|" not in escaping.markdown(text).replace("\\\\", "").replace("\\|", "")
    assert not set("&%#\n") & set(
        escaping.latex(text).replace("\\&", "").replace("\\%", "").replace("\\#", "")
    )
