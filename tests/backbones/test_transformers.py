"""The models of transformers give that library's own results."""

import json
import shutil
from argparse import Namespace
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image
from scipy.special import logsumexp

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import hub
from osr_bench.errors import Unavailable

slow = pytest.mark.slow


@pytest.fixture
def save_tiny_model(perturbed):
    def save_tiny_model(kind, folder, **options):
        """Save a model of transformers. Return it, and a function that prepares an image for it."""
        transformers = pytest.importorskip("transformers")
        vit = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
        vit |= {"intermediate_size": 16, "image_size": 32}
        resnet = {"embedding_size": 4, "hidden_sizes": [8, 12], "depths": [1, 1]}
        cut = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
        cls = getattr(transformers, kind)
        if kind.startswith("ResNet"):
            config = cls.config_class(**resnet, **options)
            processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
        elif kind.startswith("CLIP"):
            text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
            config = cls.config_class(vision_config=vit, text_config=text)
            processor = transformers.CLIPImageProcessor(**cut)
        else:
            config = cls.config_class(**vit, **options)
            uncropped = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
            processor = (
                uncropped if kind.startswith("ViT") else transformers.BitImageProcessor(**cut)
            )
        model = perturbed(cls(config))
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
        return model, lambda file: processor(Image.open(file), return_tensors="pt")["pixel_values"]

    return save_tiny_model


@slow
@pytest.mark.parametrize(
    ("kind", "embed"),
    [
        ("Dinov2Model", lambda model, x: model(x).last_hidden_state[:, 0]),
        ("ViTModel", lambda model, x: model(x).last_hidden_state[:, 0]),
        ("CLIPModel", lambda model, x: model.vision_model(x).pooler_output),
        ("ResNetForImageClassification", lambda model, x: model.resnet(x).pooler_output.flatten(1)),
    ],
)
def test_a_frozen_model_of_transformers_gives_its_embedding_and_its_export_stands_alone(
    hub_cache_folder, save_tiny_model, embedding_of, photos, run, kind, embed, monkeypatch
):
    reference, prepare = save_tiny_model(kind, hub_cache_folder("lab/model"))
    options = {"backbone": "hf:lab/model", "pretrained": True, "frozen": True}
    frame = run("react,gram", photos, unknown="fox", **options)
    assert (frame.accuracy == 1).all()
    osr_bench.export_model("photos/react", "model")
    shutil.rmtree("hub")
    shutil.rmtree("cache")
    Image.open("photos/cat/0.png").crop((0, 0, 90, 90)).save("square.png")
    expected = embed(reference, prepare("square.png")).detach()
    torch.testing.assert_close(embedding_of("model", "square.png"), expected, atol=0.02, rtol=0)


@slow
def test_a_classifier_of_transformers_in_a_folder_runs_as_it_is_in_its_own_class_order(
    save_tiny_model, photos, records, run, save_checkpoint
):
    reference, prepare = save_tiny_model(
        "ViTForImageClassification", "mine", id2label={0: "dog", 1: "cat"}
    )
    options = {"backbone": "hf:./mine", "pretrained": True, "set": {"backbone.epochs": 0}}
    run("energy", photos, unknown="fox", **options)
    logits = reference(prepare("photos/cat/2.png")).logits.detach().numpy()
    (answer,) = osr_bench.load_model("photos/energy").predict("photos/cat/2.png").itertuples()
    assert answer.score == pytest.approx(-logsumexp(logits), abs=1e-3)
    assert answer.nearest == ("dog", "cat")[logits.argmax()]
    assert records()[0].spec.recipe.network == "hf:mine"
    run(
        "energy",
        "photos",
        unknown="fox",
        backbone="hf:./mine",
        checkpoint=save_checkpoint(reference),
    )
    assert list(osr_bench.verify("results/local").values()) == [[], []]


@slow
def test_a_repository_is_fetched_file_by_file_and_only_once(
    edit_json, photos, remote_repository, run, save_tiny_model
):
    save_tiny_model("ViTForImageClassification", "remote")
    edit_json("remote/preprocessor_config.json", lambda config: config.pop("image_processor_type"))
    asked_for = remote_repository("lab/model")
    options = {"backbone": "hf:lab/model", "pretrained": True}
    for frozen in (True, False):
        assert (run("mls", photos, unknown="fox", frozen=frozen, **options).accuracy == 1).all()
    assert sorted(asked_for) == [
        "config.json",
        "model.safetensors",
        "preprocessor_config.json",
        "processor_config.json",
    ]


@slow
def test_a_repository_without_safetensors_loads_its_tensors_and_no_other_object(
    embedding_of, photos, remote_repository, run, save_tiny_model, monkeypatch
):
    reference, prepare = save_tiny_model("ResNetForImageClassification", "remote")
    Path("remote/model.safetensors").unlink()
    frozen = partial(run, "mls", photos, unknown="fox", pretrained=True, frozen=True)
    with pytest.raises(UsageError, match="has no weights for PyTorch"):
        frozen(backbone="hf:./remote")
    torch.save({"options": Namespace()}, "remote/pytorch_model.bin")
    with pytest.raises(UsageError, match="Pickled objects are never loaded"):
        frozen(backbone="hf:./remote")

    torch.save(reference.state_dict(), "remote/pytorch_model.bin")
    remote_repository("lab/model")
    frozen(backbone="hf:lab/model")
    monkeypatch.setenv("OSR_BENCH_OFFLINE", "1")
    frozen(backbone="hf:lab/model")
    Image.open("photos/cat/0.png").crop((0, 0, 90, 90)).save("square.png")
    expected = reference.resnet(prepare("square.png")).pooler_output.flatten(1).detach()
    torch.testing.assert_close(
        embedding_of("photos/mls", "square.png"), expected, atol=0.02, rtol=0
    )


@slow
def test_a_head_that_is_not_called_classifier_is_replaced_too(photos, run):
    transformers = pytest.importorskip("transformers")
    config = transformers.SwiftFormerConfig(depths=[1] * 4, embed_dims=[8] * 4, num_labels=5)
    transformers.SwiftFormerForImageClassification(config).save_pretrained("swift")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("swift")
    frame = run("mls", photos, unknown="fox", backbone="hf:./swift", pretrained=True, frozen=True)
    assert frame.auroc.notna().all()


@slow
def test_a_model_without_its_processor_needs_a_normalisation_and_no_outputs_are_reused(
    cached_networks, photos, records, run, save_tiny_model
):
    save_tiny_model("ViTModel", "mine")
    processor = json.loads(Path("mine/preprocessor_config.json").read_text())
    Path("mine/preprocessor_config.json").unlink()
    options = {"unknown": "fox", "backbone": "hf:./mine", "pretrained": True, "frozen": True}
    with pytest.raises(UsageError, match=r"without its image processor.*backbone.mean=0.5"):
        run("mls", photos, **options)
    settings = {"backbone.mean": 0, "backbone.std": 1, "backbone.input_size": 32}
    run("mls", photos, set=settings | {"backbone.stretch": True}, **options)
    networks_before = len(cached_networks())

    Path("mine/processor_config.json").write_text(json.dumps({"image_processor": processor}))
    run("mls", photos, **options)
    assert {record.spec.recipe.mean for record in records()} == {(0,), (0.5, 0.5, 0.5)}
    assert len(cached_networks()) == 2 * networks_before > 0


@slow
def test_a_model_that_takes_bgr_is_refused_and_runs_in_a_module_of_the_users(
    photos, run, save_tiny_model
):
    from transformers import MobileViTImageProcessor

    reference, _ = save_tiny_model("ResNetForImageClassification", "mine")
    MobileViTImageProcessor().save_pretrained("mine")
    with pytest.raises(UsageError, match=r"blue, green, red.*FILE.py:NAME"):
        run("mls", photos, unknown="fox", backbone="hf:./mine", pretrained=True)
    reference.register_forward_pre_hook(lambda model, inputs: inputs[0].flip(1))
    settings = {"backbone.input_size": 32}
    frame = run("mls", photos, unknown="fox", backbone=reference, frozen=True, set=settings)
    assert frame.auroc.notna().all()


def test_a_mirror_that_fails_for_an_absent_file_still_gives_the_next(monkeypatch):
    from huggingface_hub.errors import LocalEntryNotFoundError

    def download(repository, name):
        if name != "present":
            raise LocalEntryNotFoundError("no answer")
        return name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert hub.first_file("lab/none", ["absent", "present"], offline=False) == Path("present")
    with pytest.raises(Unavailable, match="Could not download absent"):
        hub.first_file("lab/none", ["absent", "other"], offline=False)


def test_a_missing_extra_or_model_says_how_to_get_it(on_pets, monkeypatch):
    pytest.importorskip("transformers")
    with pytest.raises(Unavailable, match="hf download lab/none"):
        hub.first_file("lab/none", ["config.json"], offline=True)
    monkeypatch.setattr("osr_bench.backbones.hugging_face.find_spec", lambda name: None)
    with pytest.raises(UsageError, match="`hf` extra"):
        on_pets(backbone="hf:lab/none")
