import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from scipy.spatial.distance import mahalanobis
from torch.distributions import Normal, kl_divergence

from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench_methods.cgdl import Cgdl, detector
from osr_bench_methods.cgdl.gaussians import Gaussian, kl, merge
from osr_bench_methods.cgdl.network import LadderVAE


def as_torch_normal(gaussian):
    return Normal(gaussian.mean, gaussian.variance.sqrt())


@pytest.fixture
def two_gaussians():
    torch.manual_seed(0)
    return [Gaussian(torch.randn(5, 7).double(), torch.rand(5, 7).double() + 0.1) for _ in range(2)]


def test_kl_equals_torchs(two_gaussians):
    torch.testing.assert_close(
        kl(*two_gaussians), kl_divergence(*map(as_torch_normal, two_gaussians)).sum(1)
    )


def test_the_merge_is_the_normalised_product_of_the_densities(two_gaussians):
    points = torch.randn(9, 5, 7).double()
    gap = as_torch_normal(merge(*two_gaussians)).log_prob(points) - sum(
        as_torch_normal(g).log_prob(points) for g in two_gaussians
    )
    assert gap.std(0).max() < 1e-9


@pytest.mark.parametrize(("squared", "loss"), [(False, F.l1_loss), (True, F.mse_loss)])
def test_the_loss_has_the_papers_terms_and_warms_its_kl_up(monkeypatch, squared, loss):
    monkeypatch.setattr(Gaussian, "sample", lambda self: self.mean)
    torch.manual_seed(0)
    recipe = Recipe(network="convnet", widths=(4, 8, 8))
    net = LadderVAE(recipe, (28, 28, 1), 3, 6, squared=squared).eval()
    x, y = torch.rand(6, 1, 28, 28), torch.arange(6) % 3
    risen = net.rise(x)
    prior = Normal(net.class_means(F.one_hot(y).float()), 1)
    terms, z = [kl_divergence(as_torch_normal(risen[2]), prior).sum(1)], risen[2].mean
    for level in (1, 0):
        posterior = merge(risen[level], down := net.down[level](z))
        terms.append(kl_divergence(as_torch_normal(posterior), as_torch_normal(down)).sum(1))
        z = posterior.mean
    error = loss(net.output(z).sigmoid(), x, reduction="sum") / 6
    for beta in (0.0, 0.7):
        expected = error + beta * sum(terms).mean() / 3 + 100 * F.cross_entropy(net(x)["logits"], y)
        torch.testing.assert_close(net.loss(x, y, torch.tensor(beta), 100), expected)
    torch.testing.assert_close(net(x)["error"].mean(), error)


def test_the_lowest_latent_and_the_kl_weight_can_be_set(monkeypatch):
    monkeypatch.setattr(Gaussian, "sample", lambda self: self.mean)
    method = Cgdl(Cgdl.Params(latent=6, lowest=20, kl=0.25), Task(3, (8, 8, 1), "smoke", Recipe()))
    net = method.build(Recipe(network="convnet", widths=(4, 4))).eval()
    x, y = torch.rand(6, 1, 8, 8), torch.arange(6) % 3
    assert [level.mean.shape[1] for level in net.rise(x)] == [20, 6]
    expected = net.loss(x, y, torch.tensor(0.2), 100)
    torch.testing.assert_close(method.loss(net, x, y, torch.tensor(0.8)), expected)
    with pytest.raises(ValueError, match="one level"):
        method.build(Recipe(network="convnet", widths=(4,)))


@pytest.mark.parametrize("shape", [(32, 32, 3), (28, 28, 1)])
def test_the_vgg_encoder_halves_the_image_at_each_level(shape):
    method = Cgdl(Cgdl.Params(encoder="vgg"), Task(3, shape, "fast", Recipe(scales=(0.5, 1))))
    assert method.recipe().scales == (1,)
    net = method.build(method.recipe().changed(widths=(4, 4, 4))).eval()
    assert [sides[1] for sides in net.encoder.shapes[:2]] == [shape[0] // 2, shape[0] // 4]
    assert net(torch.rand(2, shape[2], *shape[:2]))["error"].shape == (2,)


def test_the_paper_network_has_the_published_ladder():
    method = Cgdl(Cgdl.Params(), Task(10, (28, 28, 1), "paper", Recipe()))
    with torch.device("meta"):
        net = method.build(method.recipe())
    assert [shape[1] for shape in net.encoder.shapes] == [32, 16, 16, 8, 8, 4, 4, 2, 2, 1]
    latent_widths = [head.linear.out_features // 2 for head in net.up]
    assert latent_widths == [512, 512, 256, 256, 128, 128, 64, 64, 32, 32]
    assert sum(weight.numel() for weight in net.parameters()) == pytest.approx(291e6, rel=0.01)


def test_the_box_limit_of_a_standard_gaussian_has_a_closed_form():
    half_width = stats.norm.ppf((1 + 0.5 ** (1 / 32)) / 2)
    limit = detector.box_limit(np.eye(32), np.eye(32), 0.5, np.random.default_rng(0))
    assert limit == pytest.approx(32 * half_width**2, rel=0.005)


def test_the_papers_statistic_is_the_mass_of_a_box():
    mean, variances, z = np.array([1.0, -2]), np.array([4.0, 0.25]), np.array([[2.5, -2.9]])
    gaussian, half = stats.multivariate_normal(mean, variances), np.abs(z[0] - mean)
    whitener = detector.axis_whitener(np.diag(variances))
    mass = detector.mass_within(*map(torch.tensor, (z, mean, whitener))).item()
    assert mass == pytest.approx(gaussian.cdf(mean + half, lower_limit=mean - half), abs=1e-4)


def test_distances_are_mahalanobis_distances():
    z = np.random.default_rng(0).normal(size=(200, 4)) @ np.triu(np.ones((4, 4)))
    mean, _, whitener = detector.fit_gaussian(z)
    expected = [mahalanobis(row, z.mean(0), np.linalg.inv(np.cov(z.T))) ** 2 for row in z]
    np.testing.assert_allclose(detector.distance(*map(torch.tensor, (z, mean, whitener))), expected)


@pytest.mark.parametrize(
    ("tests", "expected"),
    [("both", [0, 1, 1]), ("latent", [0, 1, 0]), ("reconstruction", [0, 0, 1])],
)
@pytest.mark.parametrize("region", ["box", "paper", "ellipsoid"])
def test_each_test_rejects_on_its_own(make_inputs, make_method, tests, expected, region):
    random, y = np.random.default_rng(0), np.arange(600) % 2
    z = random.normal(size=(600, 8)) + 10 * y[:, None]
    method = make_method(Cgdl, 2, tests=tests, region=region)
    method.fit(make_inputs(y, logits=np.eye(2)[y], embeddings=z, error=random.random(600)), None)
    probes = make_inputs(
        logits=np.eye(3, 2),
        embeddings=np.outer([0, 5, 10], np.ones(8)),
        error=np.array([0.5, 0.5, 2]),
    )
    assert method.predict(probes).reject.tolist() == expected
