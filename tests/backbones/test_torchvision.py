"""The models of torchvision give torchvision's own results."""

import hashlib
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import checkpoints
from osr_bench.backbones.torchvision_models import Torchvision
from osr_bench.errors import Unavailable

slow = pytest.mark.slow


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
    perturbed, layer_shapes, as_batch, normalised, picture, save_checkpoint, name, channels, on_pets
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
    perturbed, embedding_of, file_server, photos, run, save_checkpoint, monkeypatch
):
    from torchvision import models

    reference, weights = perturbed(models.squeezenet1_1()), models.SqueezeNet1_1_Weights.DEFAULT
    digest = hashlib.sha256(Path(save_checkpoint(reference)).read_bytes()).hexdigest()[:8]
    for name in (digest, "00000000"):
        shutil.copy("net.pt", f"squeezenet-{name}.pth")
    options = {"backbone": "torchvision:squeezenet1_1", "pretrained": True, "frozen": True}
    frozen = partial(run, dataset=photos, unknown="fox", **options)
    monkeypatch.setattr(weights.value, "url", f"{file_server}/squeezenet-00000000.pth")
    with pytest.raises(Unavailable, match="downloads are off"):
        frozen()
    monkeypatch.setenv("OSR_BENCH_OFFLINE", "0")
    with pytest.raises(Unavailable, match="invalid hash"):
        frozen()
    monkeypatch.setattr(weights.value, "url", f"{file_server}/squeezenet-{digest}.pth")
    frozen()
    x = weights.transforms()(Image.open("photos/dog/3.png"))
    expected = reference.features(x[None]).mean((2, 3)).detach()
    torch.testing.assert_close(embedding_of("photos/softmax", "photos/dog/3.png"), expected)


def publish(state, weights, monkeypatch):
    """Put a state dict where torch's cache holds the file of these published weights."""
    monkeypatch.setenv("TORCH_HOME", "torch")
    Path("torch/hub/checkpoints").mkdir(parents=True)
    torch.save(state, Path("torch/hub/checkpoints", Path(weights.url).name))


@slow
def test_a_published_mnasnet_gives_torchvisions_embedding(
    embedding_of, perturbed, photos, run, monkeypatch
):
    from torchvision import models

    reference, weights = perturbed(models.mnasnet0_5()), models.MNASNet0_5_Weights.DEFAULT
    publish(reference.state_dict(), weights, monkeypatch)
    options = {"backbone": "torchvision:mnasnet0_5", "pretrained": True, "frozen": True}
    run("mls", photos, unknown="fox", **options)
    x = weights.transforms()(Image.open("photos/dog/3.png"))
    expected = reference.layers(x[None]).mean((2, 3)).detach()
    torch.testing.assert_close(embedding_of("photos/mls", "photos/dog/3.png"), expected)


@slow
@pytest.mark.parametrize("side", [224, 64])
def test_a_published_vit_with_older_names_loads_as_in_torchvision_at_any_size(
    embedding_of, perturbed, photos, run, side, monkeypatch
):
    from torchvision import models
    from torchvision.models.vision_transformer import VisionTransformer, interpolate_embeddings

    tiny = partial(
        VisionTransformer, patch_size=32, num_layers=2, num_heads=2, hidden_dim=8, mlp_dim=12
    )
    monkeypatch.setattr(models, "get_model", lambda name, **options: tiny(**options))
    state = {
        name.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"): tensor
        for name, tensor in perturbed(tiny(224)).state_dict().items()
    }
    weights = models.ViT_B_32_Weights.DEFAULT
    publish(state, weights, monkeypatch)
    options = {"backbone": "torchvision:vit_b_32", "pretrained": True, "frozen": True}
    run("mls", photos, unknown="fox", set={"backbone.input_size": side}, **options)

    reference = tiny(side).eval()
    reference.load_state_dict(interpolate_embeddings(side, 32, state))
    reference.heads = torch.nn.Identity()
    transform = weights.transforms(crop_size=side, resize_size=side * 256 // 224)
    expected = reference(transform(Image.open("photos/dog/3.png"))[None]).detach()
    torch.testing.assert_close(embedding_of("photos/mls", "photos/dog/3.png"), expected)


@slow
def test_no_other_family_converts_its_weights_while_loading_or_has_its_head_elsewhere():
    from torchvision import models

    converting = set()
    families = {models.get_model_builder(n).__module__: n for n in models.list_models(models)[::-1]}
    for name in families.values():
        options = {"aux_logits": False, "init_weights": False}
        if name not in ("googlenet", "inception_v3"):
            options = {}
        if name.startswith("regnet"):  # Its widths are computed with tensors, which need values.
            small, large = (models.regnet_y_400mf(num_classes=count) for count in (2, 3))
        else:
            with torch.device("meta"):
                small, large = (models.get_model(name, num_classes=n, **options) for n in (2, 3))
        tensors = large.state_dict()
        head = {key for key, x in small.state_dict().items() if x.shape != tensors[key].shape}
        assert {key.rpartition(".")[0] for key in head} == set(checkpoints.last_part(small))
        converting |= {
            type(layer).__name__
            for layer in small.modules()
            if layer._load_from_state_dict.__module__.startswith("torchvision")
            or layer._load_state_dict_pre_hooks
        }
    assert converting == {"MLPBlock", "MNASNet"}


@slow
def test_every_published_transform_is_matched():
    from torchvision import models

    for name in models.list_models(models):
        for weights in models.get_model_weights(name):
            steps = Torchvision(f"{name}.{weights.name}").preprocessing()
            assert not (steps.unmatched_scaling or steps.unmatched_normalisation), weights


@slow
def test_weights_without_a_classifier_are_refused(on_pets):
    with pytest.raises(UsageError, match="Choose `--backbone torchvision:vgg16`"):
        on_pets(backbone="torchvision:vgg16.IMAGENET1K_FEATURES", pretrained=True)
