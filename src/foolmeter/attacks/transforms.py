"""Random changes of an input. A perturbation that survives them transfers better."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.core import spatial
from foolmeter.core.streams import pick, uniform

STRIPS = 3
LARGEST_TURN = math.radians(24)


def resize_and_pad(x: Tensor, rng: torch.Generator) -> Tensor:
    """Half the time, shrink by up to 1.1 and pad at random (input diversity, Xie et al. 2019)."""
    if pick(2, rng):
        return x
    shrink = uniform(1 / 1.1, 1, rng)
    sides = [max(1, round(side * shrink)) for side in x.shape[2:]]
    padding = []
    for have, want in zip(reversed(sides), reversed(x.shape[2:]), strict=True):
        before = pick(want - have + 1, rng)
        padding += [before, want - have - before]
    return F.pad(spatial.resize(x, sides), padding)


def shuffle_blocks(x: Tensor, rng: torch.Generator) -> Tensor:
    """Cut images into blocks, and shuffle and rotate those (BSR, Wang et al. 2024)."""
    first, second = (2, 3) if pick(2, rng) else (3, 2)
    strips = [_rotate(strip, rng) for strip in _shuffled_strips(x, first, rng)]
    return torch.cat([torch.cat(_shuffled_strips(s, second, rng), second) for s in strips], first)


def vary_image(x: Tensor, rng: torch.Generator) -> Tensor:
    """Shuffle and rotate blocks of the images, and then perhaps shrink and pad them."""
    return resize_and_pad(shuffle_blocks(x, rng), rng)


def vary_small_image(x: Tensor, rng: torch.Generator) -> Tensor:
    """Shift the images by up to a sixteenth of their size. Cutting them up would leave nothing."""
    reaches = [side // 16 for side in x.shape[2:]]
    padded = F.pad(x, [reach for reach in reversed(reaches) for _ in range(2)], "replicate")
    return spatial.window(padded, [pick(2 * reach + 1, rng) for reach in reaches], x.shape[2:])


def zoomed(x: Tensor, sides: Sequence[int], zoom: float) -> Tensor:
    """Resize images to about ``zoom`` times ``sides``.

    The sides are rounded to multiples of 8, since each new size makes convolutions plan afresh.
    """
    return spatial.resize(x, [max(8, 8 * round(side * zoom / 8)) for side in sides])


def vary_signal(x: Tensor, rng: torch.Generator) -> Tensor:
    """Scale each frequency at random, as the spectrum simulation attack does, and shift a little.

    Blocks of an epoch cannot be shuffled: its rows are electrodes, and its timing is the signal.
    """
    spectrum = torch.fft.rfft(x)
    gains = torch.rand(len(x), 1, spectrum.shape[-1], generator=rng).to(x) + 0.5
    reach = x.shape[-1] // 64
    shifts = torch.randint(-reach, reach + 1, (len(x),), generator=rng)
    return spatial.delay(torch.fft.irfft(spectrum * gains, x.shape[-1]), shifts)


def blend_epochs(x: Tensor, rng: torch.Generator) -> Tensor:
    """Make new epochs of the same power from few: mix each with a shifted neighbour."""
    angle = spatial.per_input(torch.rand(len(x), generator=rng), x).to(x) * math.pi / 4
    centre = x.mean((0, 2), keepdim=True)
    shifts = torch.randint(x.shape[2], (len(x),), generator=rng)
    other = spatial.delay(x.roll(1, 0) - centre, shifts)
    return centre + angle.cos() * (x - centre) + angle.sin() * other


def random_crop(x: Tensor, side: int, rng: torch.Generator) -> Tensor:
    """Cut the same random window, of at most ``side`` samples a side, from every input."""
    sides = [min(side, have) for have in x.shape[2:]]
    starts = [pick(have - want + 1, rng) for have, want in zip(x.shape[2:], sides, strict=True)]
    return spatial.window(x, starts, sides)


def crop_around(x: Tensor, shares: Tensor, side: int, rng: torch.Generator) -> Tensor:
    """Crop each image about a point that is drawn from its map in ``shares`` ``(n, 1, h, w)``."""
    sides, crops = [min(side, have) for have in x.shape[2:]], []
    cells = torch.multinomial(shares.flatten(1).cpu(), 1, generator=rng)[:, 0].tolist()
    for image, cell in zip(x.split(1), cells, strict=True):
        axes = zip(divmod(cell, shares.shape[3]), shares.shape[2:], x.shape[2:], sides, strict=True)
        starts = [
            min(max(round((at + uniform(0, 1, rng)) * have / count - want / 2), 0), have - want)
            for at, count, have, want in axes
        ]
        crops.append(spatial.window(image, starts, sides))
    return torch.cat(crops)


def _shuffled_strips(x: Tensor, axis: int, rng: torch.Generator) -> list[Tensor]:
    cuts = (torch.randperm(x.shape[axis] - 1, generator=rng)[: STRIPS - 1] + 1).sort().values
    strips = x.tensor_split(cuts.tolist(), axis)
    return [strips[i] for i in torch.randperm(len(strips), generator=rng)]


def _rotate(x: Tensor, rng: torch.Generator) -> Tensor:
    angle, aspect = uniform(-LARGEST_TURN, LARGEST_TURN, rng), x.shape[2] / x.shape[3]
    cos, sin = math.cos(angle), math.sin(angle)
    turn = x.new_tensor([[[cos, -sin * aspect, 0], [sin / aspect, cos, 0]]])
    grid = F.affine_grid(turn, [1, *x.shape[1:]], align_corners=False)
    return F.grid_sample(x, grid.expand(len(x), -1, -1, -1), align_corners=False)
