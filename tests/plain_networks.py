"""The three EEG networks layer by layer, as ARL defines them, holding a fast one's weights."""

import copy

import torch
from torch import nn

from foolmeter.models import DeepCNN, EEGNet, ShallowCNN
from foolmeter.models.layers import Network


class Plain(Network):
    def __init__(self, layers, limits):
        super().__init__()
        self.layers, self.limits = nn.Sequential(*layers), limits

    def max_norms(self):
        return [(self.layers[position].weight, most) for position, most in self.limits.items()]

    def forward(self, x):
        return self.layers(x[:, None])


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def conv(source, kernel):
    layer = nn.Conv2d(
        source.in_channels, source.out_channels, kernel, groups=source.groups, bias=False
    )
    layer.weight.data = source.weight.detach().reshape(layer.weight.shape).clone()
    return layer


def norm(source):
    layer = nn.BatchNorm2d(source.num_features, source.eps, source.momentum)
    layer.load_state_dict(source.state_dict())
    return layer


def same(taps):
    return nn.ZeroPad2d((taps // 2 - 1, taps // 2, 0, 0))


def plain_copy(fast, dropout=0.5):
    fast = copy.deepcopy(fast)
    end = [nn.Flatten(), fast.head]
    if isinstance(fast, EEGNet):
        channels = fast.spatial.weight.shape[-1]
        layers = [same(64), conv(fast.temporal, (1, 64)), norm(fast.temporal_norm)]
        layers += [conv(fast.spatial, (channels, 1)), norm(fast.spatial_norm), nn.ELU()]
        layers += [nn.AvgPool2d((1, 4)), nn.Dropout(dropout), same(16)]
        layers += [
            conv(fast.depthwise, (1, 16)),
            conv(fast.pointwise, 1),
            norm(fast.separable_norm),
        ]
        layers += [nn.ELU(), nn.AvgPool2d((1, 8)), nn.Dropout(dropout)]
        return Plain(layers + end, {3: 1.0, -1: 0.25})
    layers = [fast.front.temporal, fast.front.spatial]
    if isinstance(fast, ShallowCNN):
        layers += [norm(fast.norm), Apply(torch.square), nn.AvgPool2d((1, 35), (1, 7))]
        layers += [Apply(lambda x: x.clamp(1e-7, 1e4).log()), nn.Dropout(dropout)]
        return Plain(layers + end, {0: 2.0, 1: 2.0, -1: 0.5})
    assert isinstance(fast, DeepCNN)
    for block, source in enumerate(fast.norms):
        layers += [fast.convs[block - 1]] if block else []
        layers += [norm(source), nn.ELU(), nn.MaxPool2d((1, 2)), nn.Dropout(dropout)]
    return Plain(layers + end, {0: 2.0, 1: 2.0, 6: 2.0, 11: 2.0, 16: 2.0, -1: 0.5})
