"""A small image classifier that trains in seconds."""

from torch import Tensor, nn

from foolmeter.core.spatial import channels_last
from foolmeter.models.layers import Network

LARGEST_SIDE = 64


class SmallCNN(Network):
    """Maps ``(n, n_channels, height, width)`` to logits, by four convolutions and a global mean."""

    def __init__(self, n_channels: int, n_classes: int) -> None:
        super().__init__()
        plan = (n_channels, 16, 1), (16, 32, 2), (32, 32, 1), (32, 64, 2)
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(
                    nn.Conv2d(before, after, 3, stride, padding=1, bias=False),
                    nn.BatchNorm2d(after),
                    nn.ReLU(),
                )
                for before, after, stride in plan
            )
        )
        self.head = nn.Linear(64, n_classes)
        channels_last(self)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(x).mean((2, 3)))
