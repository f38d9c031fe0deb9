"""An image model that brings inputs to its own size."""

from torch import Tensor, nn

from foolmeter.core.spatial import resize


class Resizing(nn.Module):
    """Resizes the whole image to ``sides``, with no crop, and hands it to ``body``."""

    def __init__(self, body: nn.Module, sides: tuple[int, ...], mode: str = "bilinear") -> None:
        super().__init__()
        self.body, self.sides, self.mode = body, sides, mode

    def forward(self, x: Tensor) -> Tensor:
        return self.body(resize(x, self.sides, self.mode))
