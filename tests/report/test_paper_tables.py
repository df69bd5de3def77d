"""Tables can be laid out for a paper, with chosen rows, names, marks and captions."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from rich.console import Console
from scipy import stats

import osr_bench

ROOT = Path(__file__).parents[2]

REFERENCE = ROOT / "results/reference"


def test_metrics_and_data_sets_stand_side_by_side_with_chosen_rows_and_names(
    cells, made_up_records, markdown_rows, cli
):
    for name, apart in (("a", 0.5), ("b", 2), ("c", 1), ("d", 3)):
        made_up_records(name, apart, seeds=2)
    made_up_records("a", 1, seeds=1, dataset="other", sets=("odd",))
    words = "--metric", "macro_f1", "--metric", "AUROC", "--method", "c,a", "--method", "b"
    names = "--name", "b=Ours (β=1)", "--name", "near=Near", "--name", "own=Birds"
    marks = "--side-by-side", "--percent", "--second", "--mean", "--format", "markdown"
    rows = markdown_rows(cli("table", *words, *names, *marks).stdout)
    assert list(rows)[:3] == ["c", "a", "Ours (β=1)"]
    by_method = {c["method"]: c for c in cells(metric="auroc", dataset="own", unknown="near")}
    shown = {name: f"{100 * c['mean']:.1f} ± {100 * c['sd']:.1f}" for name, c in by_method.items()}
    column = [row["Birds, AUROC: Near"] for row in rows.values()]
    assert column[:3] == [f"*{shown['c']}*", shown["a"], f"**{shown['b']}**"]
    assert [bool(row["other, Macro-F1: odd"]) for row in rows.values()][:3] == [False, True, False]
    assert "Birds, Macro-F1: mean" in rows["a"]
    assert {cell["metric"] for cell in cells(metric="oscr,auroc")} == {"oscr", "auroc"}
    for wrong in (("--method", "e"), ("--name", "e=E"), ("--name", "a"), ("--digits", "99")):
        cli("table", *wrong, code=2)


def test_a_grids_rows_can_be_picked_and_named_by_their_labels(cells, markdown_rows):
    folder = ROOT / "results/ablations/mnist"
    labels = [cell["method"] for cell in cells(folder, unknown="noise")]
    label = next(label for label in labels if ", " in label)
    text = osr_bench.table(folder, method=f"{label},cgdl ()", name=f"{label}=Both")
    assert list(markdown_rows(text))[:2] == ["Both", "cgdl"]
    assert len(cells(folder, unknown="noise", method="cgdl")) == len(labels) > 2


def test_marks_are_those_of_a_paired_test_with_holms_correction(made_up_records, markdown_rows):
    for name, apart in (("best", 1), ("close", 0.98), ("poor", 0.2)):
        made_up_records(name, apart, seeds=4, sets=("near",))
    seeds = (
        osr_bench.load_results()
        .query("decision == 'native'")
        .pivot_table("auroc", "seed", "method")
    )
    pairs = ("best", "poor"), ("close", "poor"), ("best", "close")
    p = {pair: stats.ttest_rel(*(seeds[name] for name in pair)).pvalue for pair in pairs}
    order = sorted(pairs, key=p.get)
    holds = [p[pair] * (3 - position) < 0.05 for position, pair in enumerate(order)]
    supported = {
        pair[1]: all(holds[: position + 1])
        for position, pair in enumerate(order)
        if pair[0] == "best"
    }
    assert supported["poor"]
    rows = markdown_rows(osr_bench.table(metric="auroc", significance=True))
    assert {name: "†" in row["near"] for name, row in rows.items()} == {"best": False} | supported


def test_a_terminal_gets_every_figure_within_its_width(cli, monkeypatch):
    folder = REFERENCE / "cifar10"
    wide = osr_bench.table(folder, format="rich", published=True)
    for width in (60, 80):
        text = osr_bench.table(folder, format="rich", published=True, terminal=Console(width=width))
        assert max(map(len, text.splitlines())) <= width
        assert text.count(" ± ") == wide.count(" ± ")
        assert "…" not in text
    assert " more" not in wide
    assert "Unknown recall" not in wide
    assert wide.count("Never-reject floor") == 2  # Each table has one such line.
    monkeypatch.setenv("COLUMNS", "70")
    detailed = cli("table", "--results", folder, "--details").stdout
    assert "Unknown recall" in detailed
    assert max(map(len, detailed.splitlines())) <= 70


def test_what_all_rows_share_stands_once_in_the_title():
    text = osr_bench.table(ROOT / "results/openood", format="rich", metric="auroc")
    assert text.count("tiny_resnet.py") == 1
    assert "backbone=tiny_resnet.py:ResNet20" in text.splitlines()[0]


def test_a_caption_has_facts_and_no_advice():
    text = osr_bench.table(ROOT / "results/ablations/mnist", format="latex")
    caption = next(line for line in text.splitlines() if line.startswith("\\caption"))
    assert "Best of each column in bold" in caption
    assert "oracle choice" not in caption
    assert "% To pick one" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.slow
def test_a_wide_table_fits_the_page_as_it_is():
    body = osr_bench.table(
        REFERENCE,
        dataset="mnist,cifar10",
        method="aosr,mls,knn",
        metric="macro_f1,auroc",
        name={"aosr": "AOSR (β ≥ 0)"},
        format="latex",
        **dict.fromkeys(("side_by_side", "second", "significance", "published"), True),
    )
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("t.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"], check=True)
    assert "Overfull" not in Path("t.log").read_text(errors="replace")


def test_every_published_figure_has_a_source_that_can_be_traced(cells):
    quoted = [c for c in cells(REFERENCE, metric="macro_f1,auroc", published=True) if c["quoted"]]
    assert len(quoted) > 100
    assert all(c["url"].startswith("https://") and "third-party" not in c["source"] for c in quoted)
    assert not any(
        c["quoted"] for c in cells(REFERENCE / "mnist", published=True, unknown_share=0.1)
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_caption_takes_three_lines_and_the_rest_are_comments():
    folder = ROOT / "results/openood"
    body = osr_bench.table(folder, format="latex", significance=True)
    assert "preset" not in body
    assert "% Do not report" in body
    body += osr_bench.table(folder, format="latex", metric="auroc,fpr95_unknown_positive")
    body += osr_bench.table(
        REFERENCE / "cifar+10", format="latex", significance=True, published=True
    )
    body += osr_bench.table(REFERENCE / "mnist", format="latex", name={"macro_f1": "WIDE F1 " * 40})
    captions = [line for line in body.splitlines() if line.startswith("\\caption")]
    assert not any("backbone.mean" in caption for caption in captions)
    start = r"\documentclass{article}\renewcommand\caption[1]{\noindent Table 10: #1\par"
    start += r"\edef\lines{\the\prevgraf}\typeout{LINES \lines}}\begin{document}"
    Path("t.tex").write_text("\n".join([start, *captions, r"\end{document}"]), encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"], check=True)
    counts = re.findall(r"^LINES (\d+)", Path("t.log").read_text(errors="replace"), re.MULTILINE)
    assert len(counts) == 5
    assert set(counts) <= {"1", "2", "3"}


def test_only_a_name_that_is_given_as_latex_is_left_unescaped(made_up_records, cli):
    made_up_records("a", 1, seeds=2)
    made_up_records("b", 2, seeds=2)
    names = "--latex-name", r"a=\textsc{Ours}$_\beta$", "--name", "b=$x_1$", "--name", "a=Ours"
    for command in (("table",), ("compare", "Ours", "b")):
        latex = cli(*command, *names, "--format", "latex").stdout
        assert r"{\textsc{Ours}$_\beta$}" in latex
        assert r"\$x\_1\$" in latex
        for format in ("rich", "markdown", "csv"):
            text = cli(*command, *names, "--format", format).stdout
            assert "Ours" in text
            assert "textsc" not in text
    for slip in (r"\textsc{Ours", "$x", "50%", "a & b", "\textsc{Ours}"):
        assert "LaTeX name" in cli("table", "--latex-name", f"a={slip}", code=2).stderr
