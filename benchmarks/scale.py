"""Time and peak memory at the usual size of data and at ten times that.

The epochs are random numbers, and the images are the evaluation set over again.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from commands import MOBILENET, command
from common import WORK, data_path, record

import foolmeter

SEARCH = "--attack", "square", "--access", "scores", "--queries-per-input", 3


def eeg(folder):
    figures, model, rng = {}, folder / "model.onnx", np.random.default_rng(0)
    for count in (2_000, 20_000):
        x, y = rng.standard_normal((count, 64, 512), dtype=np.float32), np.arange(count) % 2
        x[:, 0] += 0.1 * y[:, None]
        np.savez(data := folder / "data.npz", X=x, y=y)
        if not model.exists():
            network = foolmeter.train("eegnet", (x[:200], y[:200]), epochs=2, quiet=True)
            shapes = ({0: torch.export.Dim("batch")},)
            torch.onnx.export(
                network, (torch.tensor(x[:2]),), model, dynamic_shapes=shapes, verbose=False
            )
        size = {"data_mb": x.nbytes / 2**20}
        del x
        out = "--out", folder / f"epochs-{count}"
        figures[f"{count} epochs"] = size | command("audit", model, data, *SEARCH, *out)
    return figures


def images(folder):
    figures, photos = {}, sorted(data_path("images/eval").glob("*.png"))
    for count in (250, 2_500):
        (data := folder / f"photos-{count}").mkdir()
        for number in range(count):
            (data / f"{number}.png").symlink_to(photos[number % len(photos)].resolve())
        figures[f"{count} images"] = command(
            "audit", MOBILENET, data, *SEARCH, "--out", folder / f"images-{count}"
        )
    return figures


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=WORK) as scratch:
        found = eeg(Path(scratch)) | images(Path(scratch))
    print(found)
    record("scale", found)
