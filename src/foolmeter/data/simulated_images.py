"""Simulate images, each of one faint shape on a mottled, grainy background."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

SHAPES = ("disc", "square", "ring", "cross")


def simulate_images(count: int = 1500, side: int = 32, seed: int = 0) -> dict[str, Any]:
    """Simulate small pictures of coloured shapes, to try foolmeter without any data.

    Args:
        count: The number of pictures.
        side: Their height and width in pixels.
        seed: The same seed gives the same pictures.

    Returns:
        The arrays of an ``.npz`` file, which every function takes as data. ``X`` is uint8 of shape
        ``(count, 3, side, side)``, and ``y`` says which shape each picture shows.
    """
    rng = np.random.default_rng(seed)
    y = rng.permutation(count) % len(SHAPES)
    grid = np.linspace(-1, 1, side)
    centres = rng.uniform(-0.25, 0.25, (2, count, 1, 1))
    sizes = rng.uniform(0.45, 0.7, (count, 1, 1))
    down, across = np.broadcast_arrays(
        abs(grid[:, None] - centres[0]) / sizes, abs(grid - centres[1]) / sizes
    )
    radius, box = np.hypot(down, across), np.maximum(down, across)
    cross = (box < 1) & (np.minimum(down, across) < 0.3)
    masks = np.stack([radius < 1, box < 0.9, abs(radius - 0.8) < 0.22, cross])[y, np.arange(count)]
    mottle = gaussian_filter(rng.standard_normal((count, 3, side, side)), (0, 0, 2, 2))
    colour = rng.uniform(0.1, 0.3, (count, 3, 1, 1))
    x = rng.uniform(0.2, 0.55, (count, 3, 1, 1)) + 0.03 * mottle / mottle.std()
    x += colour * gaussian_filter(masks[:, None].astype(float), (0, 0, 0.6, 0.6))
    x += 0.02 * rng.standard_normal(x.shape)
    pixels = np.rint(255 * x.clip(0, 1)).astype(np.uint8)
    return {"X": pixels, "y": y, "class_names": list(SHAPES), "simulated": True}
