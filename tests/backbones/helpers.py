from pathlib import Path

import numpy as np
import torch

from tests.backbones import nets
from tests.helpers import picture

IMAGES = np.stack([picture(index % 3, 100 + index) for index in range(6)])


def named(name):
    return f"{nets.__file__}:{name}"


def batch(images=IMAGES):
    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous() / 255


def trained(cls=nets.Small, order=(0, 1), seed=0):
    """Its logit i stands for the class `order[i]` of `picture`. Only its head is fitted."""
    torch.manual_seed(seed)
    network = cls(len(order)).eval()
    with torch.no_grad():
        centres = network.embed(batch(np.stack([picture(label, 0) for label in order])))
        network.fc.weight.copy_(20 * centres)
        network.fc.bias.copy_(-10 * centres.square().sum(1))
    return network


def saved(network, path="net.pt"):
    torch.save(network.state_dict(), path)
    return path


def passes():
    """The size of each batch that has passed `Small` since the last call."""
    sizes = list(map(int, Path("passes").read_text().split())) if Path("passes").exists() else []
    Path("passes").unlink(missing_ok=True)
    return sizes
