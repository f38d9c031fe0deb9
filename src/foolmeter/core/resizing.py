"""Wrap an image model so that it resizes its inputs to its own size."""

from torch import Tensor, nn

from foolmeter.core.spatial import resize


class Resizing(nn.Module):
    """Resizes whole images to ``sides`` (height and width in pixels) and passes them to ``body``.

    ``body`` takes images ``(n, channels, height, width)`` on 0-1, so it can also be given crops.
    """

    def __init__(self, body: nn.Module, sides: tuple[int, ...], mode: str = "bilinear") -> None:
        super().__init__()
        self.body, self.sides, self.mode = body, sides, mode

    def forward(self, x: Tensor) -> Tensor:
        return self.body(resize(x, self.sides, self.mode))
