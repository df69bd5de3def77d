"""`--backbone given` runs methods on logits and embeddings that the user has saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from sklearn.metrics import roc_auc_score

import osr_bench
from osr_bench import RunFailed, UsageError

RANDOM = np.random.RandomState(0)
WEIGHT, BIAS = np.eye(3, 8) + RANDOM.normal(0, 0.1, (3, 8)), np.array([0.5, 0, -0.5])
HEAD = {"head_weight": WEIGHT, "head_bias": BIAS}


def random_outputs(count, distance):
    y = np.arange(count) % 3
    embeddings = RANDOM.normal(size=(count, 8)) + distance * np.eye(8)[y]
    return {"logits": embeddings @ WEIGHT.T + BIAS, "embeddings": embeddings, "labels": y}


TRAIN, TEST, UNKNOWN = random_outputs(300, 3), random_outputs(90, 3), random_outputs(60, 0)
VALIDATION = random_outputs(60, 3)
AUROC = roc_auc_score([0] * 90 + [1] * 60, -np.vstack([TEST["logits"], UNKNOWN["logits"]]).max(1))
ACCURACY = (TEST["logits"].argmax(1) == TEST["labels"]).mean()


def write_outputs(change=lambda arrays: arrays, head=HEAD):
    np.savez("train.npz", **change(TRAIN), **head)
    np.savez("test.npz", **change(TEST))
    np.savez("far.npz", **change(UNKNOWN))
    np.savez("val.npz", **change(VALIDATION))
    Path("mine.toml").write_text(
        "train = 'train.npz'\nvalidation = 'val.npz'\ntest = 'test.npz'\n[unknown]\nfar = 'far.npz'"
    )
    return "mine.toml"


def keep_only(*names):
    return lambda arrays: {name: arrays[name] for name in (*names, "labels")}


def assert_as_given(frame):
    assert frame.auroc.tolist() == pytest.approx([AUROC] * len(frame))
    assert frame.accuracy.tolist() == pytest.approx([ACCURACY] * len(frame))


def test_every_method_that_needs_only_outputs_runs_on_them_as_they_are(cells, records, run):
    methods = "softmax,mls,energy,openmax,knn,mahalanobis,react,vim,aosr"
    frame = run(methods, write_outputs(), backbone="given", set={"aosr.steps": 20, "aosr.trees": 5})
    assert_as_given(frame.query("method == 'mls'"))
    assert frame.auroc.notna().all()
    assert {record.seconds["training"] for record in records()} == {0}
    assert {cell["weights"] for cell in cells()} == {"given outputs"}
    osr_bench.export_model("mine/react", "model")
    model = osr_bench.load_model("model")
    clipped = np.minimum(UNKNOWN["embeddings"], model.method.ceiling) @ WEIGHT.T + BIAS
    for samples in ("far.npz", UNKNOWN):
        np.testing.assert_allclose(
            model.predict(samples).score, -logsumexp(clipped, axis=1), atol=1e-5
        )


def test_one_file_arrays_and_tables_give_the_same(run):
    arrays_by_name = {f"train_{k}": v for k, v in TRAIN.items()} | {
        f"{k}_test": v for k, v in TEST.items()
    }
    arrays_by_name |= {f"val_{name}": values for name, values in VALIDATION.items()}
    assert_as_given(run("mls", arrays_by_name | {"unknown": {"far": UNKNOWN}}, backbone="given"))
    frames = [
        pd.DataFrame(part["logits"])
        .add_prefix("Logit ")
        .assign(split=split, label=label)
        .iloc[:, ::-1]
        for part, split, label in (
            (TRAIN, "train", TRAIN["labels"]),
            (VALIDATION, "val", VALIDATION["labels"]),
            (TEST, "test", TEST["labels"]),
            (UNKNOWN, "test", -1),
        )
    ]
    pd.concat(frames).to_csv("all.csv", sep=";")
    assert_as_given(run("mls", "all.csv", unknown="-1", backbone="given"))
    with pytest.raises(UsageError, match=r"all.csv holds logits"):
        run("mls", "all.csv", unknown="-1")


def test_logits_are_trained_on_only_when_the_user_says_so(inline_flags, records, cli):
    words = "run", "--method", "mls", "--dataset", write_outputs(), *inline_flags
    np.savez("far.npz", embeddings=UNKNOWN["embeddings"])
    assert "Add `--backbone given`" in cli(*words, code=2).stderr
    cli(*words, "--backbone", "mlp")
    assert records()[0].spec.dataset.shape == (8,)


def test_named_classes_take_their_order_and_embeddings_alone_take_a_probe(run):
    names = np.array(["wren", "owl", "tit"])
    data = write_outputs(lambda arrays: arrays | {"labels": names[arrays["labels"]]})
    assert_as_given(run("mls", data, backbone="given", class_order=list(names)))
    data = write_outputs(keep_only("embeddings"), {})
    with pytest.raises(UsageError, match=r"no logits. Add --frozen"):
        run("mls", data, backbone="given")
    assert (run("react", data, backbone="given", frozen=True).accuracy > 0.9).all()


@pytest.mark.parametrize(
    ("method", "change", "head", "cause"),
    [
        ("knn", keep_only("logits"), {}, "knn needs the backbone's embeddings"),
        ("vim", dict, {}, "no head_weight and head_bias"),
        ("gram", dict, {}, "gram needs the samples"),
        ("crosr", dict, {}, "crosr needs the samples"),
        ("mls", dict, {"head_weight": WEIGHT[:, :5]}, r"must have the shapes \(3, 8\)"),
        ("mls", lambda a: a | {"logits": a["logits"][:-1]}, {}, "differ in their rows"),
        (
            "mls",
            lambda a: a | {"labels": a["labels"] % 2},
            {},
            "gives 3 logits, but the data has 2",
        ),
        ("mls", lambda a: a | {"logits": a["logits"] * np.nan}, {}, "NaN"),
        ("mls", lambda a: {"x": a["logits"], "y": a["labels"]}, {}, "needs the arrays logits"),
    ],
)
def test_what_the_files_cannot_serve_is_refused(run, method, change, head, cause):
    with pytest.raises(UsageError, match=cause):
        run(f"softmax,{method}", write_outputs(change, head), backbone="given")


@pytest.mark.parametrize(
    ("method", "change", "head", "cause"),
    [
        ("react", dict, {"head_weight": WEIGHT}, "head does not give its logits"),
        ("mls", lambda a: a | {"logits": softmax(a["logits"], axis=1)}, {}, "are probabilities"),
        (None, dict, {}, "given outputs have none"),
    ],
)
def test_a_wrong_head_or_probabilities_give_no_result(
    cells, method_file, run, method, change, head, cause
):
    with pytest.raises(RunFailed):
        run(
            method or method_file(score="inputs.x[:, 0]"),
            write_outputs(change, head),
            backbone="given",
        )
    assert cause in cells()[0]["reason"]


def as_cosines(arrays):
    return {"logits": np.tanh(arrays["logits"] / 20) / 3, "labels": arrays["labels"]}


def test_softmax_refuses_cosines_and_mcm_takes_them_or_their_scale(run, capsys):
    data = write_outputs(as_cosines, head={})
    with pytest.raises(RunFailed):
        run("softmax", data, backbone="given")
    assert "reject 100% of the known samples. Use `--method mcm`" in capsys.readouterr().err
    cosines = np.vstack([as_cosines(arrays)["logits"] for arrays in (TEST, UNKNOWN)])
    expected = roc_auc_score([0] * 90 + [1] * 60, -softmax(cosines, axis=1).max(1))
    assert run("mcm", data, backbone="given").auroc[0] == pytest.approx(expected)

    data = write_outputs(lambda x: as_cosines(x) | {"logits": 100 * as_cosines(x)["logits"]}, {})
    with pytest.raises(RunFailed):
        run("mcm", data, backbone="given")
    assert "--set mcm.temperature=100" in capsys.readouterr().err
    scaled = run("mcm", data, backbone="given", set={"mcm.temperature": 100})
    assert scaled.auroc[0] == pytest.approx(expected)
