"""Write 0.1.0-images.zip: fast generators for images, and their outputs, from foolmeter 0.1.0.

Run it as make.py is run. The images are simulated, and the weights repeat to keep the file small.
"""

import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from make import make_compressible
from torch import nn

import foolmeter

KINDS = {"small": (32, {}), "large": (72, {"norm": "l2", "eps": "5%"})}


def main(folder):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for name, (side, bound) in KINDS.items():
        x = foolmeter.simulate_images(4, side=side)["X"]
        generator = foolmeter.train_generator(x, model, steps=2, quiet=True, **bound)
        nn.init.normal_(generator.network.write.weight, std=0.05)
        make_compressible(generator.network)
        generator.save(folder / f"{name}.safetensors")
        np.savez(folder / f"{name}.npz", x=x[0], adversarial=generator(x[0]))
    path = Path(__file__).with_name("0.1.0-images.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)


if __name__ == "__main__":
    torch.manual_seed(0)
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
