"""A grid's rows can be read, named, compared, drawn and set against their backbones."""

from pathlib import Path

import pytest

import osr_bench
from osr_bench.api.reports import run_groups_in
from osr_bench.errors import UsageError
from osr_bench.report.figures import parameters
from osr_bench.report.options import Options
from osr_bench.results import labels, row_labels
from osr_bench.results.row_labels import Variant

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def grid(tmp_path_factory, run):
    """Return results of knn with four values of k, and of mls, on two backbones and two seeds."""
    folder = tmp_path_factory.mktemp("grid")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OSR_BENCH_CACHE", str(folder / "cache"))
        for backbone in ("convnet", "plain"):
            settings = {"knn.k": [100, 5, 50, 10], "backbone.epochs": 1}
            run("knn,mls", "digits", backbone=backbone, seeds="0-1", set=settings, results=folder)
    return folder


def test_rows_sort_by_value_and_show_the_default(grid, markdown_rows):
    expected = [
        f"knn (backbone={name}, k={k})" for name in ("convnet", "plain") for k in (5, 10, 50, 100)
    ]
    assert list(markdown_rows(osr_bench.table(grid, metric="auroc", method="knn"))) == expected
    renamed = markdown_rows(osr_bench.table(grid, name={"knn": "KNN", "mls ()": "Base"}))
    assert {"KNN (backbone=convnet, k=50)", "Base"} < set(renamed)


def test_a_default_is_not_shown_if_the_label_would_be_another_rows():
    variants = [
        Variant("knn", {}, {"k": "50"}),
        Variant("knn", {"k": "50"}, {"k": "50"}),  # from before the default became 50
        Variant("knn", {"k": "1e-3"}, {"k": "1e-3"}),
    ]
    assert row_labels.with_defaults(variants)[0] == {}
    values = ["none", "10", "-1", "1e-3", "[4,16]", "[4,8]"]
    assert sorted(values, key=row_labels.value_order) == [
        *("-1", "1e-3", "[4,8]", "[4,16]", "10", "none")
    ]


def test_compare_takes_every_label_that_a_table_prints(grid, markdown_rows):
    rows = markdown_rows(osr_bench.table(grid, metric="auroc", digits=9, select="oracle"))
    means = {
        name: float(row["noise"].strip("*").split()[0])
        for name, row in rows.items()
        if row["noise"]
    }
    other = "knn (backbone=plain, k=100)"
    for label in means:
        if not label.endswith(other):
            frame = osr_bench.compare(label, other, grid, metric="auroc", unknown="noise")
            assert frame.difference.item() == pytest.approx(means[label] - means[other], abs=1e-8)
    renamed = osr_bench.compare("KNN (k=5, backbone=plain)", "mls", grid, name="knn=KNN")
    assert len(renamed) == 3
    with pytest.raises(UsageError, match="several rows"):
        osr_bench.compare("knn (backbone=plain, backbone.epochs=1, k=5)", "knn (k=5, k=5)", grid)


def test_compare_takes_tags_and_labels_without_the_shared_settings(run, markdown_rows):
    assert osr_bench.compare("mls", "softmax", ROOT / "results/openood").difference.notna().all()
    for version in (1, 2):
        Path(f"v{version}.py").write_text(
            "from osr_bench_methods.softmax import Softmax\n"
            f"class Mine(Softmax):\n    version = {version}\n"
        )
        run(f"v{version}.py", set={"backbone.epochs": 1})
    printed = [name.replace("\\", "") for name in markdown_rows(osr_bench.table(metric="auroc"))]
    assert printed == ["Mine [v1]", "Mine [v2]"]
    assert osr_bench.compare(*printed).verdict.item() == "the test samples cannot tell"


def test_a_metric_is_drawn_against_a_setting(grid, cells, cli):
    (group,) = run_groups_in(grid, (), "noise")
    options = Options(("auroc",))
    lines = parameters.lines(group, None, "k", options)
    ((_, _, chart),) = parameters.charts(group, lines, "k", options)
    table = {cell["name"]: cell for cell in cells(grid, metric="auroc", unknown="noise")}
    for trace, backbone in zip(chart.traces, ("convnet", "plain"), strict=True):
        points = [table[f"knn (backbone={backbone}, k={k})"] for k in (5, 10, 50, 100)]
        assert trace.label == f"knn (backbone={backbone})"
        assert trace.x.tolist() == [5, 10, 50, 100]
        assert trace.y.tolist() == [point["mean"] for point in points]
        assert trace.spread.tolist() == [point["sd"] for point in points]
        assert trace.dot == (50, points[2]["mean"])
    words = "plot", "--results", grid, "--unknown", "noise", "--format", "svg"
    (path,) = cli(*words, "--against", "knn.k", "--metric", "aurc").stdout.split()
    assert "AURC" in Path(path).read_text(encoding="utf-8")
    assert "knn.k" in cli(*words, "--against", "knn.kk", code=2).stderr
    assert "--against" in cli(*words, "--metric", "auroc", code=2).stderr


def test_scores_stand_against_backbones(grid, cells, markdown_rows):
    frame = osr_bench.load_results(grid).query("decision == 'native' and method == 'mls'")
    frame["backbone"] = ["plain" if "plain" in label else "convnet" for label in frame.label]
    for unknown, runs in (((), frame), ("noise", frame.query("unknown == 'noise'"))):
        seeds = runs.groupby(["backbone", "seed"]).auroc.mean().groupby("backbone")
        options = {"metric": "auroc", "unknown": unknown, "by_backbone": True}
        rows = markdown_rows(osr_bench.table(grid, **options))
        assert list(rows)[:5] == [*(f"knn (k={k})" for k in (5, 10, 50, 100)), "mls"]
        assert {name: cell.strip("*") for name, cell in rows["mls"].items()} == {
            name: f"{values.mean():.3f} ± {values.std():.3f}" for name, values in seeds
        }
        flat = {c["backbone"]: c["mean"] for c in cells(grid, **options) if c["score"] == "mls"}
        assert flat == pytest.approx(seeds.mean().to_dict())


def test_a_table_by_backbone_takes_the_names_that_it_prints(grid, markdown_rows):
    names = {"plain": "Plain", "knn (k=5)": "Near"}
    text = osr_bench.table(grid, by_backbone=True, method="mls,knn (k=5)", name=names)
    rows = markdown_rows(text)
    assert list(rows)[:2] == ["mls", "Near"]
    assert list(rows["Near"]) == ["convnet", "Plain"]
    assert all(rows["Near"].values())
    with pytest.raises(UsageError, match="--published"):
        osr_bench.table(grid, by_backbone=True, published=True)
    with pytest.raises(UsageError, match="method:NAME"):
        osr_bench.table(ROOT / "results/ablations", by_backbone=True)


def test_a_methods_network_is_a_backbone_with_its_own_settings(run, records, markdown_rows):
    settings = {"logitnorm.temperature": [0.5, 0.04], "logitnorm.recipe.epochs": 2}
    run("mls,logitnorm", backbone="method:logitnorm", set=settings)
    run("mls")
    rows = markdown_rows(osr_bench.table(by_backbone=True))
    assert list(rows["mls"]) == [
        *(f"method:logitnorm (temperature={t}, recipe.epochs=2)" for t in (0.04, 0.5)),
        "mlp",
    ]
    warm = "mls (logitnorm.temperature=0.5)"
    assert osr_bench.compare(warm, "logitnorm (temperature=0.5)").covers.item() == "test samples"
    assert osr_bench.compare(warm, "mls").verdict.item() == "not tested"
    commands = [labels.command(record.spec, record.request) for record in records()]
    assert sum("--set logitnorm.temperature=0.5" in command for command in commands) == 2
