"""`--zero-shot` gives transformers' own logits, from the names of the classes alone."""

import shutil
import string
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import osr_bench
from osr_bench import Recipe, RunFailed, UsageError
from osr_bench.backbones.prompts import texts_by_class

slow = pytest.mark.slow
ZERO_SHOT = {"backbone": "hf:./dual", "zero_shot": True, "unknown": "fox"}


@pytest.fixture
def save_dual_encoder(perturbed):
    def save_dual_encoder(kind="CLIP"):
        """Save a tiny model to `dual`, and return a function of transformers' outputs."""
        transformers = pytest.importorskip("transformers")
        from tokenizers import Tokenizer, models, processors

        letters = ["<pad>", "<start>", *string.ascii_lowercase, " ", ".", "<end>"]
        end = len(letters) - 1
        spelling = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
        spelling.post_processor = processors.TemplateProcessing(
            "$A <end>", special_tokens=[("<end>", end)]
        )
        inputs = ["input_ids", "attention_mask"] if kind == "CLIP" else ["input_ids"]
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=spelling, pad_token="<pad>", model_input_names=inputs
        )
        size = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        size |= {"num_hidden_layers": 2}
        text = {"vocab_size": end + 1, "max_position_embeddings": 32, "eos_token_id": end}
        cls = getattr(transformers, f"{kind}Model")
        config = cls.config_class(
            vision_config=size | {"patch_size": 8, "image_size": 32},
            text_config=size | text | {"bos_token_id": 1, "pad_token_id": 0},
        )
        model = perturbed(cls(config))
        processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
        for part in (model, tokenizer, processor):
            part.save_pretrained("dual")

        @torch.no_grad()
        def outputs(texts, files):
            padding = {"padding": True}
            if kind == "Siglip":
                padding = {"padding": "max_length", "max_length": 32}
            images = processor([Image.open(file) for file in files], return_tensors="pt")
            return model(**tokenizer(texts, return_tensors="pt", **padding), **images)

        return outputs

    return save_dual_encoder


@pytest.fixture
def photos(picture):
    """Write class folders of images that have the model's size, so that no resizing can differ."""
    for label, name in enumerate(("cat", "dog", "fox")):
        Path("photos", name).mkdir(parents=True)
        for index in range(5):
            picture(label, index, side=32).save(f"photos/{name}/{index}.png")
    return Path("photos")


@pytest.fixture
def logits_of(as_batch):
    def logits_of(model, folder):
        ((_, x),) = model.reader.pieces(folder)
        return model.network(as_batch(x))["logits"]

    return logits_of


@slow
@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_the_logits_are_those_of_transformers_and_mcm_is_that_of_pytorch_ood(
    save_dual_encoder, photos, run, logits_of, kind
):
    library = pytest.importorskip("pytorch_ood.detector")
    files = sorted(photos.glob("cat/*"))
    expected = save_dual_encoder(kind)(["a photo of a cat.", "a photo of a dog."], files)
    run("mcm,mls,softmax,energy,gen,ash,odin", photos, **ZERO_SHOT)
    osr_bench.export_model("photos/mcm", "model")
    shutil.rmtree("dual")
    shutil.rmtree("cache")
    model = osr_bench.load_model("model", device="cpu")
    logits = logits_of(model, "photos/cat")
    torch.testing.assert_close(logits, expected.logits_per_image, atol=1e-4, rtol=0)
    scores = library.MCM(None, expected.text_embeds).predict_features(expected.image_embeds)
    np.testing.assert_allclose(model.predict("photos/cat").score, scores, atol=1e-6)


@slow
def test_several_prompts_are_averaged_and_new_prompts_pass_no_image_again(
    save_dual_encoder, photos, run, logits_of, records
):
    outputs, files = save_dual_encoder(), sorted(photos.glob("cat/*"))
    run("mcm", photos, **ZERO_SHOT)
    stored = sorted(Path("cache").rglob("outputs-*.json"))
    names = "cat=kitten,dog=hound"
    run("mls", photos, prompts=["a {}", "the {}."], class_names=names, **ZERO_SHOT)
    assert sorted(Path("cache").rglob("outputs-*.json")) == stored
    expected = outputs(["a kitten", "the kitten.", "a hound", "the hound."], files)
    directions = F.normalize(expected.text_embeds.view(2, 2, -1).mean(1), dim=1)
    scale = expected.logits_per_image[0, 0] / (expected.image_embeds[0] @ expected.text_embeds[0])
    logits = logits_of(osr_bench.load_model("photos/mls", device="cpu"), "photos/cat")
    torch.testing.assert_close(logits, scale * expected.image_embeds @ directions.T)
    assert not any(osr_bench.verify().values())


@slow
def test_test_images_alone_will_do_and_the_runs_are_ranked_apart(
    save_dual_encoder, class_folders, run, records, cells
):
    save_dual_encoder()
    class_folders("pets/test")
    run("mcm", "pets", **ZERO_SHOT)
    (record,) = records()
    tested = sum(map(sum, record.cells["fox"].decisions["native"].confusion[:2]))
    assert (record.validation_count, tested) == (10, 10)
    class_folders("pets/train", first=10)
    run("mls", "pets", results="both", **ZERO_SHOT)
    run(
        "mls",
        "pets",
        results="both",
        **ZERO_SHOT | {"zero_shot": False},
        pretrained=True,
        frozen=True,
    )
    assert {cell["weights"] for cell in cells("both")} == {"zero-shot", "pretrained"}


@slow
def test_a_zero_shot_detector_is_one_onnx_file(save_dual_encoder, photos, run):
    pytest.importorskip("onnxruntime")
    save_dual_encoder()
    run("mcm", photos, **ZERO_SHOT)
    osr_bench.export_model("photos/mcm", "model.onnx")
    graph, cached = (osr_bench.load_model(name) for name in ("model.onnx", "photos/mcm"))
    np.testing.assert_allclose(graph.predict(photos).score, cached.predict(photos).score, atol=1e-5)


@slow
def test_what_needs_training_or_would_be_cut_is_refused(save_dual_encoder, photos, run, capsys):
    save_dual_encoder()
    for method, settings, words in [
        ("knn", {}, "knn learns from training samples"),
        ("logitnorm,mls", {}, "logitnorm trains a network"),
        ("mls", {"frozen": True}, "takes no --frozen"),
        ("mls", {"set": {"backbone.epochs": 1}}, "epochs must be 0"),
        ("mls", {"prompts": "a bird"}, "needs {}"),
        ("mls", {"class_names": "name,a,b,c"}, "4 names, starting with 'name'"),
        ("mls", {"backbone": "plain"}, "needs a CLIP or SigLIP model"),
        ("mls", {"zero_shot": False, "prompts": "a {}"}, "need --zero-shot"),
    ]:
        with pytest.raises(UsageError, match=words):
            run(method, photos, **ZERO_SHOT | settings)
    with pytest.raises(RunFailed):
        run("mls", photos, prompts="a very " * 9 + "{}", **ZERO_SHOT)
    assert "67 tokens, and the limit is 32" in capsys.readouterr().err


def test_a_method_that_declares_to_read_no_training_samples_cannot(run, method_file, capsys):
    body = "reads_training_samples = False\ndef fit(self, train, validation): train.logits\n"
    with pytest.raises(RunFailed):
        run(method_file(body))
    assert "`reads_training_samples` is false" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("classes", "listed", "names"),
    [
        (["001.Black_footed_Albatross", "3.5_inch"], (), ["Black footed Albatross", "3.5 inch"]),
        (["0", "2"], ("tench", "goldfish", "shark"), ["tench", "shark"]),
        (["0", "1"], ("1.0;dog;", '"0","cat"'), ["cat", "dog"]),
        (["n01440764"], ("n01440764 tench, Tinca tinca",), ["tench, Tinca tinca"]),
        (["n01440764", "b"], ("b = x, y", "n01440764=tench"), ["tench", "x, y"]),
    ],
)
def test_a_prompt_gets_a_classs_name_in_words(classes, listed, names):
    recipe = Recipe(prompts=("a {}",), class_names=listed)
    assert texts_by_class(recipe, classes) == [[f"a {name}"] for name in names]


@pytest.mark.parametrize(
    ("classes", "listed", "words"),
    [
        (["0", "1"], (), "'0' has no name"),
        (["n01440764", "b"], (), "'n01440764' has no name"),
        (["1", "2"], ("cat", "dog"), "no name for the class '2'"),
        (["cat", "dog"], ("kitten", "hound"), "no name for the class 'cat'"),
        (["0", "1"], ("0,cat", "n/a,dog"), "a class and its name in 'n/a,dog'"),
        (["cat"], ("cat=a", "cat=b"), "twice"),
    ],
)
def test_a_class_without_a_sure_name_is_refused(classes, listed, words):
    with pytest.raises(UsageError, match=words):
        texts_by_class(Recipe(prompts=("a {}",), class_names=listed), classes)
