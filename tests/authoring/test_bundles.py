"""A bundle repeats its runs on another machine, tells nothing private, and runs no code unasked."""

import json
import shlex
import shutil
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench.authoring.bundles import agreement, references
from osr_bench.authoring.bundles.privacy import Privacy
from osr_bench.data.spec import DataRequest
from osr_bench.evaluation.statistics import Summary
from osr_bench.results.spec import Request

INLINE = {"executor": "inline", "device": "cpu"}
INLINE_FLAGS = "--executor", "inline", "--device", "cpu"
FIXTURES = Path(__file__).parents[1] / "fixtures"

SCORE = """
import os, warnings
import osr_bench
from lab.signs import sign

if os.environ.get("IMPORT_LOG"):
    open(os.environ["IMPORT_LOG"], "a").close()

class Score(osr_bench.Method):
    class Params(osr_bench.Params):
        power: int = 1
    def predict(self, inputs):
        warnings.warn(f"scored by {__file__}")
        score = sign() * inputs.logits.max(1) ** self.params.power
        return osr_bench.Prediction(inputs.logits.argmax(1), score)
"""
SIGNS = "import os\ndef sign():\n    return 1 if os.environ.get('FLIP') else -1\n"
LOSS = """
import os
import torch.nn.functional as F
import osr_bench
from osr_bench.networks import Classifier

class Loss(osr_bench.NetworkMethod):
    def build(self, recipe):
        return Classifier(recipe, self.task.shape, self.task.n_classes)
    def loss(self, network, x, y, progress):
        if os.environ.get("STOP_AT_SEED") == str(self.task.seed):
            raise KeyboardInterrupt
        if os.environ.get("STEP_LOG"):
            with open(os.environ["STEP_LOG"], "a") as log:
                print(self.task.seed, file=log)
        return F.cross_entropy(network(x)["logits"], y, label_smoothing=0.1)
    def predict(self, inputs):
        return osr_bench.Prediction(inputs.logits.argmax(1), -inputs.logits.max(1))
"""
NETWORK = """
from torch import nn

def net(num_classes):
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, num_classes))
"""


def write_blobs(path, classes=(0, 1, 2), seed=0):
    y = np.repeat(classes, 40)
    x = np.random.RandomState(seed).normal(size=(len(y), 4)) + 3 * np.eye(4)[y]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, x=x.astype(np.float32), y=y)


def all_bytes(folder):
    """Return the content of each file in a folder, with any archive unpacked."""
    contents = {}
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        contents[path.relative_to(folder).as_posix()] = path.read_bytes()
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                contents |= {f"{path.name}/{n}": archive.read(n) for n in archive.namelist()}
    return contents


@pytest.fixture
def thesis(tmp_path, monkeypatch):
    """Work as the user mwanjiru on the host kestrel, in a folder with a score and a loss."""
    folder = tmp_path / "home/mwanjiru/my thesis"
    (folder / "lab").mkdir(parents=True)
    for name, code in {"score.py": SCORE, "lab/signs.py": SIGNS, "loss.py": LOSS}.items():
        (folder / name).write_text(code)
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.setenv("LOGNAME", "mwanjiru")
    monkeypatch.setattr("socket.gethostname", lambda: "kestrel.example.org")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def hand_over(thesis, tmp_path, monkeypatch):
    """`hand_over()` bundles the results, deletes the author's files, and enters the moved copy."""

    def hand_over(**options):
        osr_bench.bundle("../bundle", **options)
        received = tmp_path / "reader/paper"
        shutil.copytree("../bundle", received)
        monkeypatch.chdir(received)
        shutil.rmtree(tmp_path / "home")
        shutil.rmtree(tmp_path / "cache")
        monkeypatch.setenv("HOME", str(received.parent))
        return received

    return hand_over


def test_a_moved_bundle_repeats_the_runs_of_several_commands(
    thesis, hand_over, run, cli, records, tmp_path
):
    write_blobs("../data/blobs.npz")
    write_blobs("../data/far.npz", (3,))
    write_blobs("../other/far.npz", (3,), seed=1)
    description = f'known = "{thesis.parent}/data/blobs.npz"\n[unknown]\nfar = "../data/far.npz"\n'
    Path("mine.toml").write_text(f"# by mwanjiru\n{description}")
    Path("nets").mkdir()
    Path("nets/net.py").write_text(NETWORK)
    network = {}
    exec(NETWORK, network)
    trained = network["net"](3)  # Logit c is feature c, which is high in class c.
    for layer in (trained[0], trained[2]):
        torch.nn.init.eye_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    torch.save(trained.state_dict(), "../data/net.pt")
    run("score.py:Score", seeds="0-1", set={"Score.power": [1, 3]})
    run("loss.py:Loss", seeds=5)
    run("score.py", "mine.toml", backbone="nets/net.py:net", checkpoint="../data/net.pt")
    run("mls", "mine.toml", unknown=["../other/far.npz"])
    stored = {record.key: record.predictions for record in records()}
    table = osr_bench.table()
    shutil.copytree("../data", tmp_path / "downloads")

    bundle = hand_over(include="../other/far.npz")
    before = all_bytes(bundle)
    for private in (b"mwanjiru", b"thesis", b"kestrel", str(tmp_path).encode()):
        assert not [name for name, content in before.items() if private in content]
    assert {name for name in before if name.startswith(("code", "inputs"))} == {
        *("code/score.py", "code/lab/signs.py", "code/loss.py", "code-2/net.py"),
        *("inputs/mine.toml", "inputs/other/far.npz", "inputs/.keep"),
    }
    assert osr_bench.table("results") == table
    assert not any(osr_bench.verify("results").values())

    readme = Path("README.md").read_text()
    (command,) = (line for line in readme.splitlines() if line.startswith("osr-bench repeat"))
    words = *shlex.split(command)[1:], *INLINE_FLAGS
    refusal = cli(*words, code=2).stderr
    for name in ("blobs.npz", "far.npz", "net.pt"):
        assert f"inputs/{name}" in refusal
        assert f"`inputs/{name}`" in readme
        Path("inputs", name).symlink_to(tmp_path / "downloads" / name)
    figures = json.loads(cli(*words, "--format", "json").stdout)
    assert {figure["difference"] for figure in figures} == {0}
    repeated = records("../paper-repeated")
    assert {record.key: record.predictions for record in repeated} == stored
    assert all_bytes(bundle).items() >= before.items()


def test_networks_of_methods_and_shifted_sets_are_repeated(hand_over, run, records):
    write_blobs("blobs.npz")
    write_blobs("far.npz", (3,))
    write_blobs("foggy.npz", seed=1)
    sets = {"unknown": ["./far.npz"], "shift": ["./foggy.npz"]}
    run("score.py:Score", "blobs.npz", backbone="method:loss.py:Loss", **sets)
    run("mls", backbone="method:logitnorm", set={"logitnorm.recipe.epochs": 2})
    for corruption in ("noise", "dark"):  # The second command extends the record of the first.
        run("mls", "digits", shift=corruption, set={"backbone.epochs": 1})
    stored = {record.key: record.cells for record in records()}
    hand_over(include=["blobs.npz", "far.npz", "foggy.npz"])
    figures = osr_bench.repeat(".", trust_code=True, **INLINE)
    assert {"shifted: foggy", "shifted: noise", "shifted: dark"} < set(figures.set)
    assert not figures.difference.any()
    assert {record.key: record.cells for record in records("../paper-repeated")} == stored


def test_a_repeat_trains_again_and_continues_after_a_stop(thesis, run, monkeypatch, tmp_path):
    run("loss.py:Loss", seeds="0-1")
    osr_bench.bundle("bundle")  # The author's cache still holds both networks.
    log = tmp_path / "steps"
    monkeypatch.setenv("STEP_LOG", str(log))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("STOP_AT_SEED", "1")
        osr_bench.repeat("bundle", trust_code=True, **INLINE)
    assert Path.cwd() == thesis
    assert set(log.read_text().split()) == {"0"}
    log.unlink()
    assert osr_bench.repeat("bundle", trust_code=True, **INLINE).agrees.all()
    assert set(log.read_text().split()) == {"1"}
    for out, refusal in {"results/local": "neither empty", "bundle/new": "within"}.items():
        with pytest.raises(osr_bench.UsageError, match=refusal):
            osr_bench.repeat("bundle", out=out, trust_code=True, **INLINE)


def test_other_figures_fail_the_repeat(thesis, run, cli, monkeypatch):
    stored = run("score.py:Score").auroc[0]
    cli("bundle", "--out", "bundle")
    monkeypatch.setenv("FLIP", "1")
    words = "repeat", "bundle", "--trust-code", "--metric", "auroc", *INLINE_FLAGS
    done = cli(*words, code=1)
    assert "figures disagree" in done.stderr
    line = next(line for line in done.stdout.splitlines() if "DISAGREES" in line)
    assert line.split()[4:6] == [f"{stored:.4f}", f"{1 - stored:.4f}"]
    assert "DISAGREES" not in cli(*words, "--tolerance", "1").stdout


@pytest.mark.parametrize("is_extended", [False, True])
def test_a_run_whose_unknown_sets_came_from_two_commands_repeats_both(
    hand_over, run, tmp_path, is_extended
):
    write_blobs("blobs.npz")
    for seed, name in enumerate(("near", "far")):
        if not is_extended:  # Without the cached model, each set gets its own record.
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        write_blobs(f"{name}.npz", (3,), seed)
        run("mls", "blobs.npz", unknown=[f"./{name}.npz"])
    hand_over(include=".")
    figures = osr_bench.repeat(".", metric="auroc", **INLINE)
    assert dict(zip(figures.set, figures.difference, strict=True)) == {"near": 0, "far": 0}


def test_an_unknown_set_whose_path_is_lost_is_refused(run, rewrite_record):
    np.save("far.npy", np.full((30, 2), 9.0))
    path = Path(run(unknown=["./far.npy"]).path[0])
    content = json.loads(path.read_text())
    content["request"]["data"]["unknown_paths"] = []
    content["offered"].remove("far")
    rewrite_record(path, content)
    with pytest.raises(osr_bench.UsageError, match="far of moons came from an earlier"):
        osr_bench.bundle("bundle")


def test_other_inputs_and_edited_code_are_named_before_any_training(thesis, hand_over, run):
    write_blobs("blobs.npz")
    write_blobs("far.npz", (3,))
    run("score.py:Score", "blobs.npz", unknown=["./far.npz"])
    hand_over()
    write_blobs("inputs/blobs.npz", seed=1)
    write_blobs("inputs/far.npz", (3,), seed=1)
    with pytest.raises(osr_bench.UsageError, match=r"(?s)blobs.npz does not hold.*set far of"):
        osr_bench.repeat(".", trust_code=True, **INLINE)
    Path("code/lab/signs.py").write_text(SIGNS.replace("-1", "-2"))
    with pytest.raises(osr_bench.UsageError, match=r"signs.py is not the code"):
        osr_bench.repeat(".", trust_code=True, **INLINE)
    assert not list(Path("../paper-repeated").glob("blobs/*"))
    assert len(osr_bench.repeat(".", trust_code=True, anyway=True, tolerance=1, **INLINE)) == 3


def test_no_code_of_a_bundle_runs_without_trust(thesis, hand_over, run, cli, monkeypatch, tmp_path):
    run("score.py:Score")
    hand_over()
    monkeypatch.setenv("IMPORT_LOG", str(tmp_path / "imported"))
    assert "Score" in cli("table", "--results", "results").stdout
    (record,) = Path("results").rglob("*.json")
    for words in (("repeat", "."), ("run", "--config", "matrix.toml"), ("run", "--from", record)):
        assert "--trust-code" in cli(*words, code=2).stderr
    assert "--trust-code" in cli("bundle", "--results", "results", "--out", "../b", code=2).stderr
    lines = Path("matrix.toml").read_text().splitlines()
    Path("matrix.toml").write_text("\n".join(line for line in lines if line[:6] != '"code/'))
    assert "--trust-code" in cli("repeat", ".", code=2).stderr
    assert not (tmp_path / "imported").exists()
    cli("repeat", ".", "--trust-code", "--dry-run")
    assert (tmp_path / "imported").exists()


@pytest.mark.slow
def test_a_worker_imports_nothing_from_the_folder_of_an_untrusted_bundle(run, cli, monkeypatch):
    run()
    monkeypatch.chdir(osr_bench.bundle("bundle"))
    Path("numpy.py").write_text("raise SystemExit('the bundle ran')")
    assert "DISAGREES" not in cli("repeat", ".", "--device", "cpu").stdout


@pytest.mark.parametrize("edited", ["score.py", "lab/signs.py", "net.py", "late.py"])
def test_code_that_has_changed_is_refused_by_name(thesis, run, late_dataset_code, edited):
    Path("net.py").write_text(NETWORK)
    Path("late.py").write_text(late_dataset_code)
    run("score.py:Score", "late.py", backbone="net.py:net")
    code = Path(edited).read_text()
    Path(edited).write_text(f"# A comment changes nothing.\n{code}")
    osr_bench.bundle("commented")
    Path(edited).write_text(code.replace("part(0", "part(9") + "\nchanged = True\n")
    with pytest.raises(osr_bench.UsageError, match=edited):
        osr_bench.bundle("edited")
    assert not Path("edited").exists()


def test_a_file_that_the_code_reads_must_be_included(thesis, run):
    Path("sign.txt").write_text("-1")
    Path("lab/signs.py").write_text(
        "from pathlib import Path\n"
        "SIGN = int((Path(__file__).parents[1] / 'sign.txt').read_text())\n"
        "def sign():\n    return SIGN\n"
    )
    run("score.py:Score")
    with pytest.raises(osr_bench.UsageError, match=r"(?s)sign.txt.*--include"):
        osr_bench.bundle("bundle")
    assert (osr_bench.bundle("bundle", include="sign.txt") / "code/sign.txt").read_text() == "-1"


def test_private_texts_in_the_code_and_in_the_data_are_refused(thesis, run):
    names = np.repeat(["a", "b", "mwanjiru"], 30)
    np.savez("people.npz", x=np.random.RandomState(0).normal(size=(90, 4)), y=names)
    run("score.py:Score", "people.npz", unknown=["mwanjiru"])
    Path("lab/signs.py").write_text(f"{SIGNS}# Tuned on Kestrel.\n# See /scratch/lab/notes.txt\n")
    with pytest.raises(osr_bench.UsageError) as refusal:
        osr_bench.bundle("bundle")
    for leak in (
        "signs.py:4 holds the host name kestrel",
        "signs.py:5 holds the path /scratch/lab/notes.txt",
        "in classes of the unknown sets, holds the user name mwanjiru",
    ):
        assert leak in str(refusal.value)
    assert not Path("bundle").exists()
    osr_bench.bundle("bundle", allow=["kestrel", "mwanjiru", "/scratch/lab/notes.txt"])


@pytest.mark.parametrize(
    ("text", "is_private"),
    [
        ("open('/home/someone/data.npy')", True),
        (r"ROOT = 'C:\\Users\\someone\\data'", True),
        ("file:///mnt/lab/x", True),
        ("class MwanjiruLoss:", True),
        ("mwanjiru_2024", True),
        ("kestrels = a /b/c + total / count", False),
        ("https://example.org/data/set and ./data/x and f'{root}/data/x'", False),
        ("#!/usr/bin/env python >/dev/null", False),
    ],
)
def test_what_counts_as_private(thesis, text, is_private):
    assert bool(Privacy([], ()).leaks_in_text(text)) == is_private


def test_paths_are_found_in_any_option_and_never_in_names_of_classes():
    request = Request(
        method="/a/score.py:Score",
        backbone="method:/a/b c/loss.py:Loss",
        auxiliary="hf:/a/outliers",
        checkpoint="C:\\a\\net.pt",
        class_order=("/m/01", "/m/02"),
        data=DataRequest(reference="hf:lab/set", unknown_paths=("/a/far",)),
    )
    moved = references.with_paths(request, lambda named: "X")
    assert (moved.method, moved.backbone, moved.auxiliary) == ("X:Score", "method:X:Loss", "hf:X")
    assert (moved.checkpoint, moved.data.unknown_paths) == ("X", ("X",))
    assert (moved.class_order, moved.data.reference) == (request.class_order, "hf:lab/set")


def test_the_tolerance_follows_the_spread_of_the_stored_seeds(run, records):
    run()
    spec = records()[0].spec
    assert agreement.usual_tolerance(Summary.of([0.8]), spec) == 0.05
    assert agreement.usual_tolerance(Summary.of([0.8, 0.801]), spec) == 0.03
    # The deviation is 0.1, so the difference of two means of three has the error 0.1 √(2/3).
    wide = agreement.usual_tolerance(Summary.of([0.7, 0.8, 0.9]), spec)
    assert wide == pytest.approx(0.244949)
    checkpoint = spec.model_copy(update={"recipe": spec.recipe.changed(epochs=0, weights="ab")})
    assert agreement.usual_tolerance(Summary.of([0.8]), checkpoint) == 0.01


def test_an_existing_folder_loses_nothing(run, cli):
    run()
    Path("paper").mkdir()
    Path("paper/README.md").write_text("mine")
    assert "not an empty" in cli("bundle", "--out", "paper", code=2).stderr
    assert all_bytes("paper") == {"README.md": b"mine"}


def test_a_method_of_a_notebook_is_refused(run):
    class Mine(osr_bench.Method):
        def predict(self, inputs):
            return osr_bench.Prediction(inputs.logits.argmax(1), -inputs.logits.max(1))

    run(Mine)
    with pytest.raises(osr_bench.UsageError, match="Mine, an object of a Python session"):
        osr_bench.bundle("bundle")


def test_given_scores_are_bundled_but_not_repeated(run, made_up_records, cli):
    run()
    made_up_records("theirs", 1)
    cli("bundle", "--out", "bundle")
    assert osr_bench.table("bundle/results") == osr_bench.table()
    done = cli("repeat", "bundle", *INLINE_FLAGS)
    assert "are not repeated" in done.stderr
    assert "theirs" not in done.stdout


def test_records_of_the_first_release_keep_their_figures_and_warnings(cells):
    osr_bench.bundle("bundle", FIXTURES / "release-0.1.0")
    assert cells("bundle/results") == cells(FIXTURES / "release-0.1.0")
    runs = tomllib.loads(Path("bundle/matrix.toml").read_text())["runs"]
    assert {Path("bundle", run["record"]) for run in runs} == {*Path("bundle").rglob("*.json")}
