"""The models of timm, torchvision and transformers give those libraries' own results."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import logsumexp

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import hub
from osr_bench.errors import Unavailable
from osr_bench.networks import last_layer

pytestmark = pytest.mark.usefixtures("float32")
slow = pytest.mark.slow

# Each model has its input size, and the channels of its inner layers if they differ from timm's.
TIMM_FAMILIES = {
    "test_resnet": (32, None),
    "test_vit": (32, None),
    "test_convnext": (32, None),
    "test_efficientnet": (32, None),
    "deit_tiny_distilled_patch16_224": (32, None),
    "swin_tiny_patch4_window7_224": (96, None),
    "repvit_m0_9": (32, None),
    "levit_128s": (64, None),
    "efficientformer_l1": (224, None),
    "dla46_c": (32, None),
    "dpn48b": (32, None),
    "resnetv2_18": (32, None),
    "hrnet_w18_small": (32, [16, 16, 16]),
    "mixer_s32_224": (64, None),
    "pit_ti_distilled_224": (64, None),
    "mobilevit_xxs": (64, None),
}


def perturbed(network):
    """Add noise to the weights, since a zero head or a neutral BatchNorm would hide a fault."""
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            if tensor.is_floating_point():
                offset = 0 if "running_var" in name else 0.01
                tensor.add_(0.02 * torch.rand_like(tensor) - offset)
    return network.eval()


@pytest.fixture(scope="module")
def normalised(as_batch):
    def normalised(config, images):
        mean, std = (torch.tensor(config[name]).view(3, 1, 1) for name in ("mean", "std"))
        return (as_batch(images) - mean) / std

    return normalised


def layer_shapes(model, x):
    shapes = []

    def note_shapes(layers):
        shapes.extend(layer.shape for layer in layers)
        return layers[0][:, 0, 0]

    model.method.layer_statistics(x, note_shapes)
    return shapes


@slow
@pytest.mark.parametrize("name", TIMM_FAMILIES)
def test_a_timm_family_serves_methods_of_its_head_and_its_layers(
    as_batch, normalised, picture, save_checkpoint, name, on_pets, monkeypatch
):
    import timm

    # A random head may tell the two classes apart in the wrong order, which is refused.
    monkeypatch.setattr("osr_bench.backbones.misuse.in_logits", lambda *trial: None)
    side, channels = TIMM_FAMILIES[name]
    fixed = timm.get_pretrained_cfg(name).fixed_input_size and side != 224
    torch.manual_seed(0)
    reference = perturbed(
        timm.create_model(name, num_classes=2, **{"img_size": side} if fixed else {})
    )
    settings = {"backbone.input_size": side, "gram.orders": 1, "react.quantile": 1}
    settings |= {"aosr-deep.steps": 5, "aosr-deep.trees": 2}
    methods = "react,vim,gram,aosr-deep"
    frame = on_pets(
        methods, backbone=f"timm:{name}", checkpoint=save_checkpoint(reference), set=settings
    )
    assert frame.auroc.notna().sum() == 8

    model = osr_bench.load_model("pets/react", device="cpu")
    images = np.stack([picture(index, 0, side) for index in range(2)])
    with torch.no_grad():
        logits = reference(normalised(reference.pretrained_cfg, images)).numpy()
        outputs = model.network(as_batch(images))
    close = partial(np.testing.assert_allclose, atol=1e-3 * np.abs(logits).max())
    close(outputs["logits"], logits)
    weight, bias = last_layer(model.network)
    close(outputs["embeddings"].numpy() @ weight.T + bias, logits)

    shapes = layer_shapes(model, images)
    assert {len(shape) for shape in shapes} == {4}
    assert [shape[1] for shape in shapes] == (
        channels or [s["num_chs"] for s in reference.feature_info]
    )


@slow
def test_a_timm_backbone_trains_from_scratch_and_a_misspelt_one_is_caught(run):
    frame = run("softmax", "digits", backbone="timm:test_resnet", set={"backbone.epochs": 6})
    assert (frame.accuracy > 0.6).all()
    with pytest.raises(UsageError, match="Did you mean 'resnet18'"):
        run("softmax", "digits", backbone="timm:resnt18")


def hub_cache_folder(repository, monkeypatch):
    """Return the folder in which Hugging Face's cache looks for the repository's files."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
    root = Path("hub", f"models--{repository.replace('/', '--')}")
    (folder := root / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (root / "refs").mkdir()
    (root / "refs/main").write_text("0" * 40)
    return folder


@pytest.fixture
def photos(picture):
    """Write class folders of images in several sizes, and return their root."""
    for label, name in enumerate(("cat", "dog", "fox")):
        Path("photos", name).mkdir(parents=True)
        for index in range(5):
            size = (90 + 7 * index, 121 - 9 * index)
            picture(label, index).resize(size, Image.BICUBIC).save(f"photos/{name}/{index}.png")
    return Path("photos")


@pytest.fixture(scope="module")
def embedding_of(as_batch):
    def embedding_of(run_name, file):
        model = osr_bench.load_model(run_name, device="cpu")
        return model.network(as_batch(model._reader.read(file)[1]))["embeddings"]

    return embedding_of


@slow
@pytest.mark.parametrize("side", [None, 64])
def test_a_pretrained_vit_sees_photographs_as_timm_prepares_them(
    embedding_of, photos, records, run, side, monkeypatch
):
    import safetensors.torch
    import timm

    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"  # Its configuration has `custom_load`.
    file = hub_cache_folder(f"timm/{name}", monkeypatch) / "model.safetensors"
    safetensors.torch.save_file(perturbed(timm.create_model(name)).state_dict(), file)
    settings = {"backbone.input_size": side} if side else {}
    run(
        "mls",
        photos,
        unknown="fox",
        backbone=f"timm:{name}",
        pretrained=True,
        frozen=True,
        set=settings,
    )

    overlay, size = {"file": str(file), "custom_load": False}, side or 224
    reference = timm.create_model(
        name, True, pretrained_cfg_overlay=overlay, num_classes=0, img_size=size
    )
    config = timm.data.resolve_model_data_config(reference) | {"input_size": (3, size, size)}
    x = timm.data.create_transform(**config)(Image.open("photos/cat/1.png"))
    expected = reference.eval()(x[None]).detach()
    torch.testing.assert_close(
        embedding_of("photos/mls", "photos/cat/1.png"), expected, atol=1e-4, rtol=0
    )
    (record,) = records()
    assert (
        f"bicubic, shorter side to {int(size / 0.9)}, centre {size}"
        in record.spec.dataset.preprocessing
    )
    assert (record.spec.recipe.input_size, record.spec.recipe.mean) == (size, (0.5, 0.5, 0.5))


@slow
def test_a_size_that_a_model_cannot_take_is_refused(on_pets):
    with pytest.raises(
        UsageError, match="cannot be built for, or run on, samples of shape 64×64×3"
    ):
        on_pets(backbone="timm:efficientformer_l1", set={"backbone.input_size": 64})


@slow
def test_published_weights_are_fine_tuned_from_a_probe_and_ranked_apart(
    cached_networks, cells, on_pets
):
    import timm

    try:
        path = hub.file("timm/resnet18.a1_in1k", "model.safetensors", offline=True)
    except Unavailable:
        pytest.skip("needs `hf download timm/resnet18.a1_in1k model.safetensors`")
    options = {"backbone": "timm:resnet18.a1_in1k", "pretrained": True}
    with pytest.raises(UsageError, match=r"no trained head for these classes. Add --frozen"):
        on_pets(**options, set={"backbone.epochs": 0})
    assert not cached_networks()
    assert (on_pets(**options, set={"backbone.input_size": 32}).accuracy == 1).all()
    tuned = osr_bench.load_model("pets/mls", device="cpu").network.module.model
    reference = timm.create_model("resnet18", checkpoint_path=str(path))
    assert 0 < (tuned.conv1.weight - reference.conv1.weight).abs().max() < 1e-3
    torch.testing.assert_close(tuned.bn1.running_mean, reference.bn1.running_mean)
    on_pets()
    assert [cell["weights"] for cell in cells()] == ["pretrained", "scratch"]
    assert "may have seen the unknown classes" in osr_bench.table()


@slow
@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("resnet18", [64, 128, 256, 512]),
        ("swin_t", [96, 96, 192, 192, 384, 384, 768, 768]),
        ("googlenet", None),
        ("mobilenet_v3_small", None),
    ],
)
def test_a_torchvision_checkpoint_runs_as_in_torchvision(
    as_batch, normalised, picture, save_checkpoint, name, channels, on_pets
):
    from torchvision import models

    reference = perturbed(
        models.get_model(
            name, num_classes=2, **{"init_weights": True} if name == "googlenet" else {}
        )
    )
    settings = {"backbone.input_size": 64, "gram.orders": 1, "react.quantile": 1}
    on_pets(
        "react,gram",
        backbone=f"torchvision:{name}",
        checkpoint=save_checkpoint(reference),
        set=settings,
    )
    model, images = osr_bench.load_model("pets/react", device="cpu"), np.stack([picture(0, 0, 64)])
    config = vars(models.get_model_weights(name).DEFAULT.transforms())
    logits = reference(normalised(config, images)).detach()
    torch.testing.assert_close(
        model.network(as_batch(images))["logits"], logits, atol=1e-4, rtol=1e-4
    )
    assert channels in (None, [shape[1] for shape in layer_shapes(model, images)])


@slow
def test_torchvisions_weights_are_downloaded_once_and_checked(
    embedding_of, photos, run, save_checkpoint, monkeypatch
):
    from torchvision import models

    reference, weights = perturbed(models.squeezenet1_1()), models.SqueezeNet1_1_Weights.DEFAULT
    digest = hashlib.sha256(Path(save_checkpoint(reference)).read_bytes()).hexdigest()[:8]
    for name in (digest, "00000000"):
        shutil.copy("net.pt", f"squeezenet-{name}.pth")
    server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("TORCH_HOME", "torch")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = {"backbone": "torchvision:squeezenet1_1", "pretrained": True, "frozen": True}
    frozen = partial(run, dataset=photos, unknown="fox", **options)
    base = f"http://127.0.0.1:{server.server_port}/squeezenet-"
    try:
        monkeypatch.setattr(weights.value, "url", f"{base}00000000.pth")
        with pytest.raises(Unavailable, match="downloads are off"):
            frozen()
        monkeypatch.setenv("OSR_BENCH_OFFLINE", "0")
        with pytest.raises(Unavailable, match="invalid hash"):
            frozen()
        monkeypatch.setattr(weights.value, "url", f"{base}{digest}.pth")
        frozen()
    finally:
        server.shutdown()
        server.server_close()
    x = weights.transforms()(Image.open("photos/dog/3.png"))
    expected = reference.features(x[None]).mean((2, 3)).detach()
    torch.testing.assert_close(embedding_of("photos/softmax", "photos/dog/3.png"), expected)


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
        processor = uncropped if kind.startswith("ViT") else transformers.BitImageProcessor(**cut)
    model = perturbed(cls(config))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, lambda file: processor(Image.open(file), return_tensors="pt")["pixel_values"]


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
    embedding_of, photos, run, kind, embed, monkeypatch
):
    reference, prepare = save_tiny_model(kind, hub_cache_folder("lab/model", monkeypatch))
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
    photos, records, run, save_checkpoint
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
def test_a_repository_is_fetched_file_by_file_and_only_once(edit_json, photos, run, monkeypatch):
    save_tiny_model("ViTForImageClassification", "remote")
    edit_json("remote/preprocessor_config.json", lambda config: config.pop("image_processor_type"))
    folder, fetched = hub_cache_folder("lab/model", monkeypatch), []

    def download(repository, name):
        fetched.append(name)
        return shutil.copy(f"remote/{name}", folder)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setenv("OSR_BENCH_OFFLINE", "0")
    options = {"backbone": "hf:lab/model", "pretrained": True}
    for frozen in (True, False):
        assert (run("mls", photos, unknown="fox", frozen=frozen, **options).accuracy == 1).all()
    assert sorted(fetched) == ["config.json", "model.safetensors", "preprocessor_config.json"]


def test_a_missing_extra_or_model_says_how_to_get_it(on_pets, monkeypatch):
    pytest.importorskip("transformers")
    with pytest.raises(Unavailable, match="hf download lab/none"):
        hub.file("lab/none", "config.json", offline=True)
    monkeypatch.setattr("osr_bench.backbones.hugging_face.find_spec", lambda name: None)
    with pytest.raises(UsageError, match="`hf` extra"):
        on_pets(backbone="hf:lab/none")


@slow
def test_backbones_with_other_crops_share_one_split_and_one_table(
    cells, photos, records, run, save_checkpoint
):
    import timm

    save_checkpoint(timm.create_model("test_resnet", num_classes=2))
    settings = {"backbone.input_size": [32, 48], "backbone.crop": [0.8, 1]}
    run(
        "mls", photos, unknown="fox", backbone="timm:test_resnet", checkpoint="net.pt", set=settings
    )
    assert len({record.spec.dataset.test for record in records()}) == 4
    assert len({(cell["data"], cell["unknown"]) for cell in cells()}) == 1


def test_shrunk_photographs_are_mentioned(photos, run, capsys):
    run("mls", photos, unknown="fox")
    assert "about 94 pixels a side, are shrunk to 64" in capsys.readouterr().err
