"""Take a new network off any device that its own code chose. The harness moves it later."""

from torch import nn


def on_cpu(network: nn.Module) -> nn.Module:
    """Move a network to the CPU, and stop any `DataParallel` within it from using GPUs.

    Such a wrapper stays in place, since the names of the network's weights include it.
    """
    for module in network.modules():
        if isinstance(module, nn.DataParallel):
            module.device_ids = []
    return network.cpu()
