"""Text encoders pool as their files say, embed each text once, and can be fine-tuned."""

from pathlib import Path

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench import RunFailed, UsageError
from osr_bench.backbones import sources
from osr_bench.backbones.text_encoder import TextEncoder
from osr_bench.backbones.text_model import DEFAULT_ENCODER, TextModel
from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.errors import Unavailable
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder

transformers = pytest.importorskip("transformers")


def loaded(reference):
    source = sources.find(reference)
    model, folder = TextModel.model_validate(source.config), source.published.path
    return TextEncoder(model, folder), TextTokenizer.of_folder(folder, model)


@pytest.mark.parametrize(
    ("pooling", "pooled"),
    [
        ("mean_tokens", lambda tokens: tokens.mean(0)),
        ("cls_token", lambda tokens: tokens[0]),
        ("max_tokens", lambda tokens: tokens.amax(0)),
        ("lasttoken", lambda tokens: tokens[-1]),
    ],
)
def test_embeddings_are_those_of_transformers_alone_or_padded(
    pooling, pooled, save_encoder, tmp_path
):
    encoder, tokenizer = loaded(save_encoder(tmp_path / "m", pooling, ("Transformer", "Pooling")))
    texts = ["Purr", "where is my bone please", "den " * 40]
    their_model = transformers.AutoModel.from_pretrained(tmp_path / "m")
    their_tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "m")
    with torch.no_grad():
        inputs = (
            their_tokenizer(t, truncation=True, max_length=12, return_tensors="pt") for t in texts
        )
        expected = np.stack([pooled(their_model(**batch)[0][0]) for batch in inputs])
        padded = encoder(*map(torch.from_numpy, tokenizer.padded(texts).values()))
    np.testing.assert_allclose(encoder.embed(tokenizer.ids(texts)), expected, atol=1e-5)
    np.testing.assert_allclose(padded, expected, atol=1e-5)
    assert tokenizer.count_cut([*texts, "den " * 10, "den " * 11]) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": ("Transformer", "Pooling", "Dense")}, "a step of the type Dense"),
        ({"pooling": "weightedmean_tokens"}, "its pooling is weightedmean_tokens"),
    ],
)
def test_a_model_whose_embeddings_would_differ_is_refused(options, cause, save_encoder, tmp_path):
    with pytest.raises(UsageError, match=cause):
        loaded(save_encoder(tmp_path / "m", **options))


@pytest.mark.slow
def test_the_default_encoder_gives_its_authors_similarities():
    try:
        encoder, tokenizer = loaded(DEFAULT_ENCODER)
    except Unavailable:
        pytest.skip("needs `hf download sentence-transformers/all-MiniLM-L6-v2`")
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    embeddings = encoder.embed(tokenizer.ids(texts))
    # These figures stand in the quick start of sentence-transformers.
    assert embeddings @ embeddings[0] == pytest.approx([1.0, 0.6660, 0.1046], abs=1e-4)


def test_every_kind_of_method_runs_and_each_text_is_embedded_once(
    sentences, encoder, run, records, monkeypatch
):
    embedded = []
    embed = TextEncoder.embed
    monkeypatch.setattr(
        TextEncoder,
        "embed",
        lambda self, ids, *more: embedded.extend(ids) or embed(self, ids, *more),
    )
    sentences.loc[0, "text"] = "purr " * 30
    methods = "mls,knn,odin,adb,doc,proser"
    frame = run(methods, sentences, backbone=encoder, known_share=0.75, seeds="0-1")
    assert len(embedded) == len(set(map(tuple, embedded))) <= 240
    assert (frame.query("method == 'mls'").accuracy > 0.9).all()
    assert len(list(Path("cache").glob("networks/*/encoder.json"))) == 1
    cut = [warning for record in records() for warning in record.warnings if "cut" in warning]
    assert cut and all("1 of 192 texts have more than 12 tokens" in warning for warning in cut)
    assert osr_bench.table().count("Macro-F1") == 1 and frame.setting.nunique() == 6


def test_a_damaged_embedding_is_made_again(sentences, encoder, run):
    first = run("knn", sentences, backbone=encoder, unknown="fox")
    largest = max(Path("cache").glob("networks/*/embeddings-*.npy"), key=lambda p: p.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-64] + bytes(64))
    again = run("knn", sentences, backbone=encoder, unknown="fox", force=True)
    assert again.threshold.tolist() == pytest.approx(first.threshold.tolist(), abs=1e-6)


def test_a_fine_tuned_encoder_is_trained_and_exported(sentences, encoder, run, records):
    changes = {"backbone.epochs": 2, "backbone.lr": 1e-3}
    options = {"backbone": encoder, "unknown": "fox"}
    (tuned,) = set(run("mls", sentences, **options, pretrained=True, set=changes).key)
    (frozen,) = set(run("mls", sentences, **options).key)
    (file,) = ResultsFolder(Path("results/local")).find(tuned)
    assert file.content.backbone_facts["kept"] == "fine-tuned" and len(file.content.curve) == 2

    model = osr_bench.load_model(osr_bench.export_model(tuned, "tuned"))
    weights = (
        m.encoder.body.encoder.layer[0].output.dense.weight
        for m in (model, osr_bench.load_model(frozen))
    )
    assert not torch.equal(*weights)
    scores = model.predict(sentences.query("label == 'fox'")).score.to_numpy()
    recorded = predictions.load(file.content, file.path).unknown["fox"].score
    assert np.abs(recorded[:, None] - scores).min(axis=1).max() < 1e-4


def test_an_encoder_that_cannot_read_the_script_is_refused(sentences, encoder, run, capsys):
    sentences["text"] = [f"привет мир {n}" for n in range(240)]
    with pytest.raises(RunFailed):
        run("mls", sentences, backbone=encoder, unknown="fox")
    assert "lacks 100% of the texts' tokens" in capsys.readouterr().err


def test_texts_and_other_samples_refuse_each_others_backbones(sentences, encoder, run):
    with pytest.raises(UsageError, match="holds texts, which need a text encoder"):
        run("mls", sentences, backbone="mlp", unknown="fox")
    with pytest.raises(UsageError, match="takes texts, and digits holds images"):
        run("mls", "digits", backbone=encoder)


@pytest.mark.parametrize("method", ["mls", "doc"])
def test_a_record_of_texts_repeats_its_run(method, sentences, encoder, run):
    first = run(method, sentences, backbone=encoder, known_share=0.5, seeds=1)
    again = osr_bench.run(record=first.path[0], executor="inline", results="again")
    assert set(again.key) == set(first.key) and again.auroc[0] == first.auroc[0]
