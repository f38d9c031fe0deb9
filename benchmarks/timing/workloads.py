"""Models and inputs that nothing in foolmeter was tuned on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from common import data_path

from foolmeter.core.samples import to_stored
from foolmeter.data.load import load_data
from foolmeter.defences.loading import open_model
from foolmeter.targets.loading import Loading

CPU = Loading(torch.device("cpu"))


@dataclass
class Signals:
    """Smoothed noise, before an untrained EEGNet of braindecode's that gives every class alike."""

    channels: int
    times: int
    classes: int
    count: int
    queries: int
    eps: float = 0.02

    def __str__(self):
        return f"{self.count:,} × {self.channels}×{self.times}, {self.classes} classes"

    def draw(self, count, seed):
        white = np.random.default_rng(seed).standard_normal(
            (count, self.channels, self.times + 1), np.float32
        )
        return (white[..., 1:] + white[..., :-1]) / np.float32(2**0.5)

    @cached_property
    def x(self):
        return self.draw(self.count, 0)

    @cached_property
    def pool(self):
        return self.draw(16, 1)

    @cached_property
    @torch.no_grad()
    def module(self):
        from braindecode.models import EEGNet

        torch.manual_seed(0)
        body = EEGNet(n_chans=self.channels, n_outputs=self.classes, n_times=self.times)
        network = torch.nn.Sequential(body, torch.nn.BatchNorm1d(self.classes, 1e-12, 1.0)).eval()
        network[1].train()(body(torch.from_numpy(self.pool)))
        return network.eval().requires_grad_(False)

    @cached_property
    def model(self):
        return open_model(self.module, CPU)


@dataclass
class Images:
    """The evaluation photographs at another size, before ResNet-18."""

    side: int
    count: int
    queries: int
    classes: int = 1000
    eps: float = 2 / 255

    def __str__(self):
        return f"{self.count:,} × {self.side} px"

    @property
    def spec(self):
        return f"timm:resnet18.a1_in1k@{self.side}"

    def draw(self, count, folder):
        rows = np.arange(min(count, 64))
        photos = load_data(data_path(f"images/{folder}")).read(rows, (self.side, self.side))
        pixels = to_stored(photos.clamp(0, 1))
        copies = [np.roll(pixels[n % len(rows)], n // len(rows), -1) for n in range(count)]
        return np.stack(copies).astype(np.float32) / 255

    @cached_property
    def x(self):
        return self.draw(self.count, "eval")

    @cached_property
    def pool(self):
        return self.draw(8, "train")

    @cached_property
    def model(self):
        return open_model(self.spec, CPU)


ONE, MANY = Signals(1, 64, 2, 1, 100), Signals(4, 128, 2, 10_000, 6)
MIDDLING, WIDE = Signals(64, 512, 4, 32, 30), Signals(256, 3000, 40, 3, 12)
THUMBNAILS, PHOTOS, LARGE = Images(32, 64, 30), Images(224, 3, 24), Images(512, 1, 14)
SIGNALS, IMAGES = (ONE, MANY, MIDDLING, WIDE), (THUMBNAILS, PHOTOS, LARGE)
