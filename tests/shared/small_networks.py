"""These networks imitate a user's. `Small` logs the size of each batch in the file `passes`."""

from pathlib import Path

import torch
from torch import nn


class Small(nn.Module):
    def __init__(self, num_classes=2):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(4, 6, 3, padding=1), nn.AdaptiveAvgPool2d(2))
        self.fc = nn.Linear(24, num_classes)

    def embed(self, x):
        return self.second(self.first(x)).view(len(x), -1)  # view fails on channels-last maps.

    def forward(self, x):
        with Path("passes").open("a") as log:
            print(len(x), file=log)
        return self.fc(self.embed(x))


class Cooled(Small):
    def forward(self, x):
        return super().forward(x) / 3


class Cosine(Small):
    def forward(self, x):
        return nn.functional.normalize(self.embed(x)) @ self.fc.weight.T


class Probabilities(Small):
    def forward(self, x):
        return super().forward(x).softmax(1)


class LogProbabilities(Small):
    def forward(self, x):
        return super().forward(x).log_softmax(1)


class Pair(Small):
    def forward(self, x):
        return self.embed(x), super().forward(x)


class Named(Small):
    def forward(self, x):
        return {"logits": self.fc(z := self.embed(x)), "embeddings": z}


def ten_classes():
    return Small(10)


def encoder():
    """Return an encoder with fixed weights, as a function that calls `torch.hub.load` does."""
    with torch.random.fork_rng([]):
        torch.manual_seed(5)
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
