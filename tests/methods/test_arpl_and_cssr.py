import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import kstest
from sklearn.datasets import load_digits

import osr_bench
from osr_bench.method import Inputs, Task
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract
from osr_bench_methods.arpl.network import ReciprocalPoints
from osr_bench_methods.cssr import Cssr
from osr_bench_methods.cssr.augmentation import distorted, with_random_contrast
from osr_bench_methods.cssr.network import ClassAutoEncoders, gram

RECIPE = Recipe(network="convnet", widths=(6, 12))
X, Y = torch.rand(6, 1, 8, 8, generator=torch.Generator().manual_seed(0)), torch.arange(6) % 3


def test_arpls_logits_and_loss():
    net = ReciprocalPoints(RECIPE, (8, 8, 1), 3)
    f = net.encoder(X)[1]
    apart = torch.cdist(f, net.points) ** 2 / 12
    logits = apart - f @ net.points.T
    bounded = F.margin_ranking_loss(net.radius.expand(6), apart[range(6), Y], torch.ones(6), 1.0)
    torch.testing.assert_close(net(X)["logits"], logits)
    torch.testing.assert_close(net.loss(X, Y, 0.3), F.cross_entropy(logits, Y) + 0.3 * bounded)


@pytest.mark.parametrize("name", ["arpl", "arpl-cs"])
def test_arpls_radius_keeps_up_with_the_embeddings(run, name):
    run(name, "digits")
    net = osr_bench.load_model(f"digits/{name}", device="cpu").network.module
    digits = load_digits()
    x = torch.tensor(digits.images[digits.target == 0, None] / 16).float()
    apart = net.measure(net.encoder(x)[1])[1][:, 0]
    assert (apart + 1 < net.radius).float().mean() > 0.9


@pytest.mark.parametrize("sign", [-1, 1])
def test_cssr_averages_each_pixels_softmax_of_reconstruction_errors(sign):
    net = ClassAutoEncoders(RECIPE, (8, 8, 1), 3, 64, reciprocal=sign > 0)
    z = net.encoder(X)[0][-1]

    def rebuilt(k):
        return F.conv2d(
            F.conv2d(z, net.down[k].T[..., None, None]).tanh(), net.up[k].T[..., None, None]
        )

    logits = sign * 0.1 * torch.stack([(z - rebuilt(k)).abs().sum(1) for k in range(3)], 1)
    p = logits.softmax(1).mean((2, 3))
    torch.testing.assert_close(net(X)["logits"].exp(), p)
    torch.testing.assert_close(net.loss(X, Y), -p[range(6), Y].log().mean())
    scaled = logits if sign > 0 else logits / z.abs().mean(1, keepdim=True) ** 2
    torch.testing.assert_close(net(X)["fit"], scaled.mean((2, 3)))
    power = z.flatten(2).double() ** 8
    expected = torch.einsum("nip,njp->nij", power, power).flatten(1) ** 0.125
    torch.testing.assert_close(gram(z), expected.float(), atol=1e-4, rtol=1e-4)


def test_cssr_scales_each_images_contrast_about_the_channel_means():
    torch.manual_seed(0)
    x = torch.rand(2000, 3, 2, 2) * torch.tensor([0.2, 0.6, 1]).view(3, 1, 1)
    means = x.mean((0, 2, 3), keepdim=True)
    before, after = x - means, with_random_contrast(x) - means
    factors = (after * before).sum((1, 2, 3)) / (before**2).sum((1, 2, 3))
    torch.testing.assert_close(after, before * factors.view(-1, 1, 1, 1))
    assert kstest(factors, "uniform", (0.1, 1.9)).pvalue > 0.01


def test_cssr_distorts_each_image_in_its_own_way():
    views = distorted(X[:1].repeat(20, 1, 1, 1))
    assert len(views.flatten(1).unique(dim=0)) > 15
    assert ((views == 0.5).flatten(1).sum(1) >= 16).all()


def test_cssrs_score_adds_three_statistics_standardised_on_augmented_training_images(monkeypatch):
    monkeypatch.setattr(Cssr, "training_views", lambda self, x: x / 2)
    torch.manual_seed(0)
    net = ClassAutoEncoders(RECIPE, (8, 8, 1), 3, 64, reciprocal=False).eval()
    random = np.random.RandomState(0)
    train, test = (random.randint(0, 256, (n, 8, 8, 1), np.uint8) for n in (60, 5))
    y = np.arange(60) % 3

    @torch.no_grad()
    def measured(x):
        images = torch.tensor(x).movedim(3, 1) / 255
        z, outputs = net.encoder(images)[0][-1].flatten(2).double().numpy(), net(images)
        grams = (z**8 @ (z**8).transpose(0, 2, 1)) ** (1 / 8)
        return outputs["logits"].argmax(1).numpy(), outputs["fit"].numpy(), z, grams

    predicted, _, z, grams = measured(train)
    groups = [predicted == k if k in predicted else y == k for k in range(3)]
    sizes = np.stack([np.abs(z[group]).mean((0, 2)) for group in groups])
    shares = sizes / np.maximum(sizes.sum(0), 1e-12)

    def statistics(x):
        return np.array(
            [
                (fit[c], (shares[c] @ pixels).mean(), (g * grams[groups[c]].mean(0)).sum())
                for c, fit, pixels, g in zip(*measured(x), strict=True)
            ]
        )

    training_statistics = statistics(train.astype(np.float32) / 2)
    expected = -((statistics(test) - training_statistics.mean(0)) / training_statistics.std(0)).sum(
        1
    )
    frozen = FrozenNetwork(net, Hardware(torch.device("cpu")), mirror_average=False)
    method = Cssr(Cssr.Params(), Task(3, (8, 8, 1), "fast", RECIPE), lambda: frozen)
    method.fit(Inputs(extract(frozen, train), lambda: train, y), None)
    scores = method.predict(Inputs(extract(frozen, test), lambda: test)).score
    np.testing.assert_allclose(scores, expected, 1e-2)
