"""What a release stored opens in every later one. Never edit the fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import osr_bench
from osr_bench.core import registry
from osr_bench.core.files import digest_of
from osr_bench.evaluation.definitions import METRICS, Metric
from osr_bench.results import migrate, record
from osr_bench.results.labels import command
from osr_bench.storage.entry import Entry

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1, FIRST, SECOND = (FIXTURES / n for n in ("format-1", "release-0.1.0", "release-0.2.0"))
THIRD = FIXTURES / "release-0.3.0"
HERE = {"executor": "inline", "device": "cpu"}


def read_json(path):
    return json.loads(path.read_text("utf-8"))


EXPORTS = {
    f"{title}/{name}": (folder / name, answers)
    for title, folder, listed in (
        ("0.1.0", FIRST / "exports", FIRST / "answers.json"),
        ("0.1.0-timm", FIRST / "timm/exports", FIRST / "timm/exports/answers.json"),
        ("0.2.0", SECOND / "exports", SECOND / "answers.json"),
        ("0.3.0", THIRD / "exports", THIRD / "answers.json"),
    )
    for name, answers in read_json(listed).items()
}


@pytest.fixture(autouse=True)
def as_the_releases_ran(monkeypatch):
    """Install their plugins, and import their data."""
    monkeypatch.syspath_prepend(FIRST / "site")
    shutil.copytree(FIRST / "data", "store")
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()


def assert_same_answers(folder, answers):
    model = osr_bench.load_model(folder, device="cpu", trust_code=True)
    samples = np.load(SECOND / "vectors.npy" if len(model.shape) == 1 else FIRST / "samples.npy")
    for decision in ("native", "calibrated"):
        now = model.predict(samples, decision)
        assert now.label.tolist() == answers[decision]
    assert now.nearest.tolist() == answers["nearest"]
    np.testing.assert_allclose(now.score, answers["score"], 1e-3, 1e-4 * np.ptp(answers["score"]))


@pytest.fixture(scope="module")
def resigned(edit_json):
    def resigned(path, change):
        """Edit a record of format 1 and give it the key that its release would have given it."""
        edit_json(path, change)
        edit_json(
            path, lambda content: content.update(key=digest_of(migrate._keyed(content["spec"])))
        )

    return resigned


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_answers_that_it_gave(name):
    folder, answers = EXPORTS[name]
    if name == "0.1.0/loose-file":  # its own code takes the upgrade step in the changelog
        code = Path(shutil.copytree(folder, folder := Path("model")), "method.py")
        code.write_text(code.read_text().replace("airy", "airbench"))
    assert_same_answers(folder, answers)


@pytest.mark.parametrize("name", ["0.1.0/aosr", "0.1.0-timm/react", "0.2.0/proser", "0.2.0/ash"])
def test_an_export_of_an_older_export_has_todays_format_and_the_same_answers(name):
    folder, answers = EXPORTS[name]
    assert read_json(osr_bench.export_model(folder, "again") / "model.json")["format"] == 3
    assert_same_answers("again", answers)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("0.1.0/cssr", "takes noise for known images"),
        ("0.2.0/arpl", "radius"),
        ("0.2.0/aosr", "disagrees with its own rule"),
        ("0.1.0-timm/react", "convolutional head"),
        ("0.2.0/cssr", None),
        ("0.2.0/ghost", None),
    ],
)
def test_an_export_that_is_known_to_be_wrong_warns_as_it_loads(name, words, capsys):
    osr_bench.load_model(EXPORTS[name][0], device="cpu")
    said = capsys.readouterr().err
    assert (words in said) if words else not said


@pytest.mark.parametrize("name", ["ash", "scale"])
def test_an_older_state_shapes_signed_embeddings_by_value(name):
    from osr_bench.models import fitted_state

    signed, cls = torch.tensor([[-3.0, 1.0, 2.0]]), registry.methods.load(name).cls
    method = cls(cls.Params(), None)
    current = fitted_state.encode(method)
    fitted_state.load(method, current)
    assert method._sizes(signed).tolist() == [[3, 1, 2]]
    fitted_state.load(method, safetensors.numpy.save({}))
    assert method._sizes(signed).tolist() == signed.tolist()


@pytest.mark.parametrize(
    ("folder", "table", "options"),
    [
        (FORMAT_1, "table.json", {}),
        (FIRST, "table.json", {}),
        (SECOND, "table.json", {}),
        (SECOND, "table-folds.json", {"dataset": "trees~folds"}),
        (THIRD, "table.json", {}),
    ],
    ids=["format-1", "0.1.0", "0.2.0", "0.2.0-folds", "0.3.0"],
)
def test_records_verify_make_the_same_table_and_stay_as_they_are(
    cells, folder, table, options, capsys
):
    results = Path(shutil.copytree(folder / "results", "older"))
    files = {path: path.read_bytes() for path in results.rglob("*.*")}
    assert set(map(tuple, osr_bench.verify(results).values())) == {()}
    tables = cells(results, **options), read_json(folder / table)
    by_label = (sorted(entries, key=lambda entry: entry["method"]) for entries in tables)
    for new, old in zip(*by_label, strict=True):
        old.pop("name", None)  # A grid's rows now sort by value, and show their default.
        assert old.items() <= new.items()
    assert "warning" not in capsys.readouterr().err
    assert files == {path: path.read_bytes() for path in results.rglob("*.*")}


def test_records_keep_their_labels_and_every_value():
    def values(content):
        if isinstance(content, dict | list):
            items = content.values() if isinstance(content, dict) else content
            return {value for item in items for value in values(item)}
        return {content}

    for name, label in read_json(SECOND / "labels.json").items():
        old, new = read_json(path := SECOND / "results" / name), record.read(path)
        assert (new.label, new.key) == (label, new.spec.key())
        assert values(old) - values(new.model_dump(mode="json")) <= {old["key"], 2, "", None}


def test_the_key_in_an_older_files_name_still_finds_its_run():
    (path,) = FIRST.glob("results/tiles/energy*.json")
    by_key = osr_bench.per_class(path.stem[-12:-4], FIRST / "results")
    assert by_key.equals(osr_bench.per_class(path))


def test_results_that_are_known_to_be_wrong_are_marked_in_every_output(cells):
    results = SECOND / "results"
    for format in ("markdown", "latex", "rich"):
        text = " ".join(osr_bench.table(results, method="arpl,cgdl", format=format).split())
        assert "Do not report arpl without a new run" in text
    assert "Do not report" not in osr_bench.table(results, method="cgdl")
    frame = osr_bench.load_results(results).set_index("method")
    assert frame.warnings["arpl"].str.contains("radius").all()
    assert all("radius" in cell["warnings"] for cell in cells(results, method="arpl"))
    osr_bench.leaderboard("site", results, dataset="tiles")
    marked = [page for page in Path("site").rglob("*.html") if "radius was" in page.read_text()]
    assert {page.parent.name for page in marked} >= {"runs", "tables"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: r["spec"].update(preset="paper"), "its preset"),
        (lambda r: r["spec"]["recipe"].update(lr=1.0), "does not hash to the key"),
        (lambda r: r.pop("source_hash"), "no field 'source_hash'"),
        (lambda r: r.update(spec=[]), "is damaged"),
        (
            lambda r: next(iter(r["cells"].values()))["decisions"]["native"]["metrics"].update(
                macro_f1=0.987
            ),
            "does not (follow from its confusion matrix|match its checksum)",
        ),
    ],
)
@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda folder: folder.name)
def test_an_edit_of_an_older_record_is_noticed(edit_json, release, change, words):
    path = shutil.copy(min(release.glob("results/tiles/aosr*.json")), "aosr.json")
    edit_json(path, change)
    with pytest.raises(osr_bench.UsageError, match=words):
        osr_bench.per_class(path)


def test_a_retired_setting_keeps_its_run_in_a_row_of_its_own(records, resigned):
    (source,) = FIRST.glob("results/tiles/energy*.json")
    shutil.copy(source, "plain.json")
    resigned(
        shutil.copy(source, "fused.json"),
        lambda r: [r[part]["recipe"].update(fused=True) for part in ("spec", "request")],
    )
    plain, fused = sorted(records("."), key=lambda one: len(one.label))
    assert fused.label == plain.label.replace(")", ", backbone.fused=true)")
    assert command(fused.spec, fused.request) == command(plain.spec, plain.request)


def test_records_of_one_file_with_different_helpers_are_not_pooled(cells, resigned):
    (source,) = FIRST.glob("results/tiles/energy*.json")
    for seed, helpers in enumerate("aab"):

        def change(content, seed=seed, helpers=helpers):
            content["spec"].update(seed=seed, code="f" * 16)
            content["request"].update(seed=seed)
            content.update(source_hash=helpers * 16)

        resigned(shutil.copy(source, f"{seed}.json"), change)
    assert {cell["method"][-13:]: cell["n"] for cell in cells(".")} == {
        "[code aaaaaa]": 2,
        "[code bbbbbb]": 1,
    }


@pytest.mark.parametrize(
    ("pattern", "moved"),
    [
        ("format-1/results/moons/*-????????????.json", {}),
        ("release-0.1.0/results/tiles/centroid*.json", {}),
        ("release-0.2.0/results/tiles/react*.json", {"backbone": f"{SECOND}/inputs/net.py:small"}),
        ("release-0.2.0/results/trees/mls*.json", {"dataset": SECOND / "inputs/trees.csv"}),
    ],
)
def test_an_older_record_repeats_its_settings_with_todays_code(records, pattern, moved):
    (path,) = FIXTURES.glob(pattern)
    now = osr_bench.run(record=path, **moved, **HERE)
    (new,), old = records(), record.read(path)
    assert (new.spec.recipe.epochs, new.spec.seed) == (old.spec.recipe.epochs, old.spec.seed)
    assert new.spec.params == old.spec.params
    then = [cell.metrics["accuracy"] for cell in old.cells.values()]
    assert now.accuracy.mean() == pytest.approx(np.mean(then), abs=0.1)


@pytest.mark.slow
def test_a_timm_record_of_the_first_release_is_repeated_with_todays_preprocessing(records, capsys):
    (path,) = FIRST.glob("timm/*.json")
    osr_bench.run(record=path, **HERE)
    (new,) = records()
    assert (new.spec.recipe.version, len(new.spec.recipe.mean)) == (1, 3)
    assert new.label == record.read(path).label
    assert "will not be the record's run" in capsys.readouterr().err


def test_a_new_run_stands_beside_the_releases_record_of_it(cells):
    shutil.copytree(FIRST / "results", "results/local")
    before = [cell["mean"] for cell in cells(method="centroid")]
    osr_bench.run("centroid", "tiles", preset="smoke", set={"backbone.widths": [4] * 3}, **HERE)
    after = cells(method="centroid")
    assert (len(after), max(cell["n"] for cell in after)) == (2 * len(before), 1)
    assert set(before) <= {cell["mean"] for cell in after}


def test_imported_data_is_whole(cli):
    lines = cli("data", "verify").stdout.splitlines()
    assert next(line for line in lines if line.startswith("tiles")).split()[1] == "ready"
    samples = Entry.open(FORMAT_1 / "data/manifest.json").parts()["train"].load()
    assert (samples.x.ravel().tolist(), samples.y.tolist()) == (list(range(8)), [0, 1])


def test_a_metric_added_later_leaves_records_valid_and_is_computed_for_them(
    cells, run, monkeypatch, capsys
):
    run()
    shutil.copytree(FORMAT_1 / "results", "results/local/older")
    before = cells()
    monkeypatch.setitem(METRICS, "later", Metric("Later", "added later", lambda sweep: 0.5))
    assert list(osr_bench.verify().values()) == [[], []]
    assert cells() == before
    assert [cell["mean"] for cell in cells(metric="later") if not cell["failed"]] == [0.5] * 2
    osr_bench.leaderboard("site")
    assert "left out" not in capsys.readouterr().err


def test_a_newer_format_is_refused_by_name_and_never_overwritten(run, cli):
    path = Path(run().path[0])
    path.write_text(newer := json.dumps(read_json(path) | {"format": 99}))
    shutil.copytree(FORMAT_1 / "results", "results/local/older")
    assert "record format 99" in cli("table").stderr
    with pytest.raises(osr_bench.UsageError, match="record format 99"):
        run()
    assert path.read_text() == newer


@pytest.mark.parametrize(
    "words",
    [
        ("compare", "arpl", "softmax", "--metric", "auroc"),
        ("plot", "--dataset", "tiles", "--method", "arpl,cgdl"),
        ("plot", "tiles/arpl"),
        ("per-class", "tiles/arpl"),
    ],
    ids=" ".join,
)
def test_other_commands_warn_of_a_result_that_is_known_to_be_wrong(cli, words):
    done = cli(*words, "--results", SECOND / "results")
    assert "its radius was trained wrongly" in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("network", "changes", "is_wrong"),
    [
        ("hf:microsoft/resnet-50", {}, False),
        ("hf:microsoft/resnet-50", {"mean": []}, True),
        ("hf:microsoft/resnet-50", {"mean": [], "weights": None}, False),
        ("hf:google/efficientnet-b0", {"std": [0.47, 0.47, 0.47]}, True),
        ("hf:facebook/levit-128S", {"crop": 1.0}, True),
        ("hf:facebook/levit-128S", {}, False),
        ("timm:volo_d5_448", {}, True),
    ],
)
def test_older_runs_with_misread_image_processors_are_marked(network, changes, is_wrong):
    recipe = {"network": network, "weights": "digest", "pretrained": True, "version": 1}
    recipe |= {"mean": [0.5] * 3, "std": [0.25] * 3, "crop": 0.875} | changes
    spec = {"method": "mls", "version": 1, "recipe": recipe}
    assert bool(list(migrate._defects(spec, "mls", 2))) == is_wrong
