"""Models of table rows and of texts take raw samples, in Python and as a graph."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import osr_bench
from osr_bench import UsageError

FORMATS = [
    pytest.param("m.onnx", marks=pytest.mark.slow),
    pytest.param("m.pt2", marks=pytest.mark.slow),
]


def session_and_metadata(path):
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(text) for key, text in metadata.items()}


def test_a_table_model_takes_rows_in_any_form(connections, run):
    run("mls", {"known": connections, "name": "t"}, unknown="fox", set={"backbone.epochs": 20})
    folder = osr_bench.export_model("t/mls", "m")
    shutil.rmtree("cache")
    model = osr_bench.load_model(folder)
    known = connections.query("label != 'fox'")
    expected = model.predict(known)
    assert (expected.nearest.to_numpy() == known.label).mean() > 0.9

    known.iloc[:, ::-1].to_csv("rows.csv")
    features = known.drop(columns="label")
    for form in (
        "rows.csv",
        known.to_dict("records"),
        features.to_numpy(),
        features.values.tolist(),
    ):
        np.testing.assert_allclose(model.predict(form).score, expected.score, atol=1e-4)

    row = {"size": None, "protocol": "TCP", "service": "never seen", "time": 1.7e9}
    same = {"size": "n/a", "protocol": "tcp", "service": "nor this", "time": "1700000000"}
    assert model.predict(row).score.item() == model.predict(same).score.item()
    with pytest.raises(UsageError, match="row 0: 'big' in column 'size'"):
        model.predict(row | {"size": "big"})
    with pytest.raises(UsageError, match="no column 'time'"):
        model.predict(known.drop(columns="time"))


@pytest.mark.parametrize("out", FORMATS)
def test_a_table_graph_is_calibrated_and_monitored_on_raw_rows(out, connections, run):
    run("knn", {"known": connections[:200], "name": "t"}, unknown="fox")
    later = connections[200:].reset_index(drop=True)
    expected = osr_bench.load_model("t/knn").predict(later).score
    osr_bench.export_model("t/knn", out)
    new = osr_bench.calibrate(out, later.query("label != 'fox'"), f"new-{out}", trust_code=True)
    found = osr_bench.load_model(new, trust_code=True).predict(later).score
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert osr_bench.monitor(new, later.assign(size=99), trust_code=True).changed
    with pytest.raises(UsageError, match="was trained on about"):
        osr_bench.calibrate(out, connections[:200], f"leaky-{out}", trust_code=True)

    if out.endswith(".onnx"):
        session, about = session_and_metadata(out)
        words = later[about["categories"]].fillna("").map(str.upper).to_numpy(object)
        _, score, _ = session.run(
            None, {"numbers": later[about["numbers"]].values, "categories": words}
        )
        np.testing.assert_allclose(score, expected, atol=1e-4)


def test_a_text_model_takes_sentences_and_never_opens_one(sentences, encoder, run, cli, capsys):
    run("mls", {"known": sentences, "name": "t"}, backbone=encoder, unknown="fox")
    folder = osr_bench.export_model("t/mls", "m")
    shutil.rmtree("cache")
    model = osr_bench.load_model(folder)
    texts = ["purr kitten milk whiskers", "bark bone puppy leash"]
    Path("two.txt").write_text("\n".join(texts))
    for form in (texts, np.array(texts), pd.DataFrame({"Text": texts}), Path("two.txt")):
        assert model.predict(form).nearest.to_dict() == dict(
            zip(texts, ["cat", "dog"], strict=True)
        )
    assert list(model.predict(["two.txt", ""]).index) == ["two.txt", ""]
    with pytest.raises(UsageError, match="names a file"):
        model.predict("two.txt")
    model.predict("purr " * 30)
    assert "1 of 1 texts have more than 12 tokens" in capsys.readouterr().err
    assert cli("predict", "m", "--text", texts[0]).stdout.startswith(f"{texts[0]}\t")
    assert "--text" in cli("predict", "m", texts[0], code=2).stderr

    Path("m/tokenizer.json").write_text("{}")
    with pytest.raises(UsageError, match=r"tokenizer\.json is missing or damaged"):
        osr_bench.load_model(folder)


@pytest.mark.parametrize("out", FORMATS)
def test_a_text_graph_has_its_tokenizer_beside_it(out, sentences, encoder, run):
    method = "doc" if out.endswith(".pt2") else "adb"
    run(method, {"known": sentences[:120], "name": "t"}, backbone=encoder, unknown="fox")
    later = [*sentences.text[120:], "purr " * 30, ""]
    expected = osr_bench.load_model(f"t/{method}").predict(later).score
    osr_bench.export_model(f"t/{method}", out)
    new = osr_bench.calibrate(out, later, f"new-{out}", trust_code=True)
    found = osr_bench.load_model(new, trust_code=True).predict(later).score
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert not osr_bench.monitor(new, later, trust_code=True).changed

    if out.endswith(".onnx"):
        from tokenizers import Tokenizer

        encoded = Tokenizer.from_file("m.tokenizer.json").encode_batch(later)
        inputs = {
            "input_ids": [text.ids for text in encoded],
            "attention_mask": [text.attention_mask for text in encoded],
        }
        _, score, _ = session_and_metadata(out)[0].run(None, inputs)
        np.testing.assert_allclose(score, expected, atol=1e-4)
    Path("m.tokenizer.json").unlink()
    with pytest.raises(UsageError, match=r"needs its tokenizer m\.tokenizer\.json"):
        osr_bench.load_model(out, trust_code=True)
