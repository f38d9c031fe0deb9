"""DeepConvNet (Schirrmeister et al. 2017), with the sizes that ARL's EEGModels use at 128 Hz."""

from collections.abc import Iterable

from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.models.layers import FrontEnd, HalfDropout, Network, require_times


class DeepCNN(Network):
    """Maps ``(n, n_channels, n_times)`` to logits, by four blocks of convolution and pooling."""

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        require_times("DeepCNN", n_times, 76)
        self.front = FrontEnd(n_channels, 25, 5, bias=True)
        self.convs = nn.ModuleList(nn.Conv2d(maps, 2 * maps, (1, 5)) for maps in (25, 50, 100))
        self.norms = nn.ModuleList(nn.BatchNorm2d(maps) for maps in (25, 50, 100, 200))
        self.dropout = HalfDropout()
        self.head = nn.Linear(200 * ((n_times - 60) // 16), n_classes)
        self.initialise()

    def max_norms(self) -> Iterable[tuple[Tensor, float]]:
        convs = (layer for layer in self.modules() if isinstance(layer, nn.Conv2d))
        return *((conv.weight, 2.0) for conv in convs), (self.head.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        filters, bias = self.front.merged()
        # As rows of a channels-last image, the convolutions and the pooling all vectorise.
        x = x.transpose(1, 2).contiguous()[:, None].permute(0, 3, 1, 2)
        x = F.conv2d(x, filters[:, :, None], bias)
        for norm, conv in zip(self.norms, [*self.convs, nn.Flatten()], strict=True):
            # ELU is increasing, so pooling first gives the same result from half the work.
            x = conv(self.dropout(F.elu(F.max_pool2d(norm(x), (1, 2)))))
        return self.head(x)
