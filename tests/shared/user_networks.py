"""These fixtures make trained networks and checkpoints like those that users bring."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests.shared import small_networks


@pytest.fixture(scope="session")
def pet_images(picture):
    """Return six images, two of each class, that `class_folders` does not write by default."""
    return np.stack([picture(index % 3, 100 + index) for index in range(6)])


@pytest.fixture(scope="session")
def network_reference():
    """`network_reference(name)` returns the `--backbone` value for a name in `small_networks`."""

    def network_reference(name):
        return f"{small_networks.__file__}:{name}"

    return network_reference


@pytest.fixture(scope="session")
def as_batch(pet_images):
    """`as_batch(images)` returns the images, or `pet_images`, as an NCHW tensor in [0, 1]."""

    def as_batch(images=None):
        images = pet_images if images is None else images
        return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous() / 255

    return as_batch


@pytest.fixture(scope="session")
def trained_network(as_batch, picture):
    """`trained_network(cls, order)` returns a network that classifies the images of `picture`.

    Logit i stands for the class `order[i]`. Only the network's head is fitted.
    """

    def trained_network(cls=small_networks.Small, order=(0, 1), seed=0):
        torch.manual_seed(seed)
        network = cls(len(order)).eval()
        with torch.no_grad():
            centres = network.embed(as_batch(np.stack([picture(label, 0) for label in order])))
            network.fc.weight.copy_(20 * centres)
            network.fc.bias.copy_(-10 * centres.square().sum(1))
        return network

    return trained_network


@pytest.fixture(scope="session")
def save_checkpoint():
    """`save_checkpoint(network)` saves the network's state dict, and returns the file's path."""

    def save_checkpoint(network, path="net.pt"):
        torch.save(network.state_dict(), path)
        return path

    return save_checkpoint


@pytest.fixture(scope="session")
def batch_sizes_seen():
    """`batch_sizes_seen()` returns the size of each batch that `Small` saw since the last call."""

    def batch_sizes_seen():
        sizes = (
            list(map(int, Path("passes").read_text().split())) if Path("passes").exists() else []
        )
        Path("passes").unlink(missing_ok=True)
        return sizes

    return batch_sizes_seen


@pytest.fixture(scope="session")
def nets():
    """Return the module `small_networks`, whose networks imitate a user's."""
    return small_networks
