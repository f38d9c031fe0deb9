"""Wall time and peak memory of whole commands, and the time of their Python counterparts."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import data_path, median_seconds, record

import foolmeter
from foolmeter.data.load import load_data

MOBILENET = "timm:mobilenetv3_small_100.lamb_in1k"
# Run by a small process: a child's peak memory starts from its parent's.
MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def command(*arguments):
    program = Path(sys.executable).with_name("foolmeter")
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, program, *map(str, arguments)])
    figures = {"seconds": time.perf_counter() - started, "peak_mb": int(peak) / 1024}
    print(arguments[0], figures, flush=True)
    return figures


def eeg(folder):
    data, model = data_path("eeg/motor2.npz"), folder / "model.safetensors"
    attacks = "--attack", "synthesis", "--attack", "jacobian", "--attack", "noise"
    published = *attacks, "--queries", 800, "--eps", "0.05sd"
    figures = {
        "--help": command("--help"),
        "demo eeg": command("demo", "eeg", "--out", folder / "demo"),
        "train eegnet": command("train", "eegnet", data, "--out", model),
        "audit, published methods": command(
            "audit", model, data, *published, "--out", folder / "a"
        ),
        "audit, default": command("audit", model, data, "--out", folder / "b"),
    }
    started = time.perf_counter()
    foolmeter.audit(model, data, attack=attacks[1::2], queries=800, eps="0.05sd", quiet=True)
    figures["audit, published methods, from Python"] = {"seconds": time.perf_counter() - started}
    generator = foolmeter.train_generator(data, model, minutes=0.15, eps="0.05sd", quiet=True)
    epoch = load_data(data).read([0]).numpy()[0]
    seconds = median_seconds({"one": lambda: generator(epoch)}, rounds=50)["one"]
    run = foolmeter.audit(
        model, data, attack="wgap", generator=generator, eps="0.05sd", quiet=True
    ).runs[0]
    return figures | {"generator, one epoch": {"seconds": seconds, "flip_rate": run.flip_rate}}


def images(folder):
    """Memory against the number of images."""
    data, generator = data_path("images/train"), folder / "g.safetensors"
    foolmeter.train_generator(data, MOBILENET, generator, steps=2, quiet=True)
    options = "--attack", "wgap", "--generator", generator
    return {
        f"audit, wgap, {n} images": command(
            "audit", MOBILENET, data, *options, "--limit", n, "--out", folder / str(n)
        )
        for n in (150, 750)
    }


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        found = eeg(Path(scratch)) | images(Path(scratch))
    print(found)
    record("commands", found)
