import pytest
import torch
import torch.nn.functional as F

from osr_bench.recipe import Recipe
from osr_bench_methods.arpl.network import ReciprocalPoints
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
