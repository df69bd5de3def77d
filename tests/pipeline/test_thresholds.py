"""A threshold for 95% accepts 95% of new known samples, wherever the backbone comes from."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import osr_bench
from osr_bench import Method, Prediction
from osr_bench.dataset import Dataset, Known, Part

N_CLASSES, N_SAMPLES = 4, 2000


def logit_vectors(seed, lead=3.0, count=N_SAMPLES):
    """Return vectors and labels. Each vector holds logits, where its own class has a `lead`."""
    y = np.arange(count) % N_CLASSES
    x = np.random.RandomState(seed).normal(size=(count, N_CLASSES)) + lead * np.eye(N_CLASSES)[y]
    return x.astype(np.float32), y


def memorised_data(inputs="x"):
    """A network is surer of its training samples, so the training logits have a larger lead."""
    (x_train, y_train), (x_test, y_test) = logit_vectors(0, lead=6), logit_vectors(1)
    data = {f"train_{inputs}": x_train, "train_labels": y_train}
    data |= {f"test_{inputs}": x_test, "test_labels": y_test}
    return data | {"name": "made-up", "unknown": {"far": {inputs: logit_vectors(2, 0, 100)[0]}}}


@pytest.fixture(scope="module")
def assert_accepts_95_percent(records):
    def assert_accepts_95_percent(frame, results="results/local"):
        """Check the accepted share against the central 99.9% of its beta-binomial law."""
        for record in records(results):
            (cell,) = record.cells.values()
            tested = int(np.sum(cell.decisions["calibrated"].confusion[:-1]))
            count = record.validation_count
            rank = int(np.ceil(0.95 * count))
            low, high = stats.betabinom(tested, rank, count + 1 - rank).interval(0.999)
            accepted = frame.query("decision == 'calibrated' and key == @record.key").known_recall
            assert count >= 100
            assert low <= round(accepted.item() * tested) <= high

    return assert_accepts_95_percent


def identity_network():
    network = nn.Sequential(nn.Linear(N_CLASSES, N_CLASSES), nn.Linear(N_CLASSES, N_CLASSES))
    for layer in network:
        nn.init.eye_(layer.weight)
        nn.init.zeros_(layer.bias)
    return network


def checkpoint_file(network):
    torch.save(network.state_dict(), "net.pt")
    return "net.pt"


TRAINED_ELSEWHERE = {
    "a module": lambda: {"backbone": identity_network()},
    "a checkpoint": lambda: {
        "backbone": f"{__file__}:identity_network",
        "checkpoint": checkpoint_file(identity_network()),
    },
    "a function that loads weights": lambda: {
        "backbone": f"{__file__}:identity_network",
        "pretrained": True,
        "set": {"backbone.epochs": 0},
    },
    "a frozen module": lambda: {"backbone": identity_network(), "frozen": True},
    "a fine-tuned module": lambda: {"backbone": identity_network(), "set": {"backbone.epochs": 1}},
}


@pytest.mark.parametrize("source", TRAINED_ELSEWHERE)
def test_a_network_that_was_trained_elsewhere(assert_accepts_95_percent, run, source, capsys):
    assert_accepts_95_percent(run("mls", memorised_data(), **TRAINED_ELSEWHERE[source]()))
    stderr = capsys.readouterr().err
    assert "2,000 training, 500 validation and 1,500 test samples" in stderr
    assert "the validation samples come from the test part" in stderr


@pytest.mark.parametrize(("inputs", "frozen"), [("logits", False), ("embeddings", True)])
def test_given_outputs(assert_accepts_95_percent, run, inputs, frozen):
    assert_accepts_95_percent(run("mls", memorised_data(inputs), backbone="given", frozen=frozen))


def noisy_images(seed, noise, count=1200):
    y = np.arange(count) % 2
    x = np.random.RandomState(seed).normal(
        90 + 70 * y[:, None, None, None], noise, (count, 8, 8, 3)
    )
    return x.clip(0, 255).astype(np.uint8), y


def image_data(training_noise):
    (x_train, y_train), (x_test, y_test) = noisy_images(0, training_noise), noisy_images(1, 40)
    data = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
    return data | {"name": "made-up", "unknown": {"far": noisy_images(2, 200, 20)[0]}}


def library_checkpoint(library):
    torch.manual_seed(0)
    if library == "timm":
        import timm

        network = timm.create_model("test_resnet", num_classes=2)
        return {"backbone": "timm:test_resnet", "checkpoint": checkpoint_file(network)}
    if library == "torchvision":
        from torchvision.models import resnet18

        return {
            "backbone": "torchvision:resnet18",
            "checkpoint": checkpoint_file(resnet18(num_classes=2)),
        }
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained("tuned")
    transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained("tuned")
    return {"backbone": "hf:./tuned", "pretrained": True}


@pytest.mark.slow
@pytest.mark.parametrize("library", ["timm", "torchvision", "hf"])
def test_a_librarys_network_with_weights_for_a_particular_task(
    assert_accepts_95_percent, run, library
):
    """The training images have less noise, so their embeddings lie closer to their class."""
    options = library_checkpoint(library)
    assert_accepts_95_percent(run("mahalanobis", image_data(10), frozen=True, **options))


@pytest.mark.slow
def test_general_purpose_weights_keep_the_whole_test_part(assert_accepts_95_percent, run, capsys):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).save_pretrained("encoder")
    transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained("encoder")
    options = {"backbone": "hf:./encoder", "pretrained": True, "frozen": True}
    assert_accepts_95_percent(run("knn", image_data(40), set={"knn.k": 1}, **options))
    assert "960 training, 240 validation and 1,200 test samples" in capsys.readouterr().err


class Nearest(Method):
    """This method memorises the samples that `learnt` chooses, which therefore score 0."""

    def fit(self, train, validation):
        self.seen = self.learnt(train, validation).logits

    def learnt(self, train, validation):
        return train

    def predict(self, inputs):
        distances = np.linalg.norm(inputs.logits[:, None] - self.seen, axis=2)
        return Prediction(inputs.logits.argmax(1), distances.min(1))


class NearestInValidation(Nearest):
    def learnt(self, train, validation):
        return validation


class Oversampled(Dataset):
    """This data set holds each training sample twice."""

    unknown_sets = ("far",)

    def known(self, store):
        train = Part.of(*(np.concatenate([values] * 2) for values in logit_vectors(0)))
        return Known(tuple("abcd"), (N_CLASSES,), train, Part.of(*logit_vectors(1)))

    def unknown(self, name, store):
        return Part.of(logit_vectors(2, 0, 100)[0])


@pytest.mark.parametrize("backbone", [None, f"{__file__}:identity_network"], ids=["ours", "yours"])
def test_a_network_that_is_trained_here_on_data_with_copies(run, backbone, capsys):
    frame = run(f"{__file__}:Nearest", f"{__file__}:Oversampled", backbone=backbone)
    assert frame.query("decision == 'calibrated'").known_recall.item() == pytest.approx(
        0.95, abs=0.04
    )
    assert "the validation samples are held out of the training part" in capsys.readouterr().err


def test_a_method_that_is_fitted_on_validation_samples_is_calibrated_on_others(
    assert_accepts_95_percent, records, run
):
    (x_train, y_train), (x_test, y_test) = logit_vectors(0), logit_vectors(1)
    data = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
    data |= {"name": "made-up", "unknown": {"far": logit_vectors(2, 0, 100)[0]}}
    assert_accepts_95_percent(run([f"{__file__}:NearestInValidation", "mls"], data))
    counts = {record.spec.method: record.validation_count for record in records()}
    assert counts == {"NearestInValidation": 200, "mls": 400}
    assert "fitted on the validation" not in osr_bench.table()
    assert not any(osr_bench.verify(Path("results/local")).values())


def test_a_repeated_record_and_a_further_unknown_set_keep_their_validation_samples(records, run):
    data, method = memorised_data("logits"), f"{__file__}:NearestInValidation"
    run(method, data, backbone="given")
    (first,) = records()
    data["unknown"]["near"] = {"logits": logit_vectors(3, 1, 100)[0]}
    run(method, data, backbone="given")
    (extended,) = records()
    assert (extended.threshold, extended.seconds["fit"]) == (first.threshold, first.seconds["fit"])
    path = osr_bench.load_results().path[0]
    again = {"record": path, "results": "again", "executor": "inline"}
    with pytest.raises(osr_bench.UsageError, match="--trust-code"):
        osr_bench.run(**again)
    osr_bench.run(**again, trust_code=True)
    assert records("again")[0].threshold == first.threshold
