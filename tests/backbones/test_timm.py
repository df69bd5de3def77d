"""The models of timm give timm's own results."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import hub
from osr_bench.errors import Unavailable
from osr_bench.networks import last_layer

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


@slow
@pytest.mark.parametrize("name", TIMM_FAMILIES)
def test_a_timm_family_serves_methods_of_its_head_and_its_layers(
    perturbed,
    layer_shapes,
    as_batch,
    normalised,
    picture,
    save_checkpoint,
    name,
    on_pets,
    monkeypatch,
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


@slow
@pytest.mark.parametrize("side", [None, 64])
def test_a_pretrained_vit_sees_photographs_as_timm_prepares_them(
    perturbed, hub_cache_folder, embedding_of, photos, records, run, side, monkeypatch
):
    import safetensors.torch
    import timm

    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"  # Its configuration has `custom_load`.
    file = hub_cache_folder(f"timm/{name}") / "model.safetensors"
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
        path = hub.first_file("timm/resnet18.a1_in1k", ["model.safetensors"], offline=True)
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


@slow
@pytest.mark.parametrize("place", ["address", "repository"])
def test_weights_that_are_not_safetensors_on_the_hub_are_fetched_too(
    embedding_of, file_server, perturbed, photos, remote_repository, run, place, monkeypatch
):
    import timm

    reference = perturbed(timm.create_model("test_resnet"))
    Path("remote").mkdir()
    torch.save(reference.state_dict(), "remote/pytorch_model.bin")
    config = timm.get_pretrained_cfg("test_resnet")
    remote_repository(config.hf_hub_id)
    if place == "address":
        config.hf_hub_id, config.url = None, f"{file_server}/remote/pytorch_model.bin"
        monkeypatch.setattr(timm, "get_pretrained_cfg", lambda name: config)
    options = {"backbone": "timm:test_resnet", "pretrained": True, "frozen": True}
    run("mls", photos, unknown="fox", **options)
    monkeypatch.setenv("OSR_BENCH_OFFLINE", "1")
    run("energy", photos, unknown="fox", **options)

    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(reference))
    reference.reset_classifier(0)
    expected = reference(transform(Image.open("photos/cat/1.png"))[None]).detach()
    torch.testing.assert_close(embedding_of("photos/mls", "photos/cat/1.png"), expected)


@slow
@pytest.mark.parametrize("change", [{"crop_pct": 1.15}, {"crop_mode": "border"}])
def test_a_model_whose_images_timm_pads_runs_only_at_a_chosen_size(
    photos, records, run, save_checkpoint, change, monkeypatch
):
    import timm

    config = replace(timm.get_pretrained_cfg("test_resnet"), input_size=(3, 48, 48), **change)
    monkeypatch.setattr(timm, "get_pretrained_cfg", lambda name: config)
    save_checkpoint(timm.create_model("test_resnet", num_classes=2))
    options = {"unknown": "fox", "backbone": "timm:test_resnet", "checkpoint": "net.pt"}
    with pytest.raises(UsageError, match=r"pads or tiles .* `--set backbone.input_size=48`"):
        run("mls", photos, frozen=True, **options)
    run("mls", photos, frozen=True, set={"backbone.input_size": 48}, **options)
    assert records()[0].request.recipe == {"input_size": 48}
    run("mls", photos, frozen=True, image_size=48, **options)
