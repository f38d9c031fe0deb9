"""Archive a small file of each kind that foolmeter stores, with the outputs that each gives.

Run this with the release whose files are to be kept, and it writes ``VERSION.zip`` beside itself:

    git worktree add ../released d6d7326
    PYTHONPATH=../released/src python tests/stored/make.py

All data is simulated. Three things are changed to keep the archive small and free of local paths:
a generator's weights repeat their first values before it is saved, the pictures are cut out of the
audit's page, and the ONNX exporter's stack traces are deleted.
"""

import json
import re
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import torch

import foolmeter

HERE = Path(__file__).resolve().parent
PERIOD = 13
QUIET = {"quiet": True, "device": "cpu"}


def make_compressible(network):
    for values in network.state_dict().values():
        if values.numel() > PERIOD:
            first = values.flatten()[:PERIOD]
            first = first - first.mean() if values.ndim > 1 else first
            values.copy_(first[torch.arange(values.numel()) % PERIOD].view_as(values))


def make_networks(x):
    """Write the model, the generators and the hardened files. Return their outputs for ``x``."""
    model = "model.safetensors"
    foolmeter.train("eegnet", "prepared.npz", model, epochs=40, **QUIET)
    outputs = {"model": foolmeter.load_classifier(model)(x)}
    for recipe in ("fast", "paper"):
        path = f"generator-{recipe}.safetensors"
        generator = foolmeter.train_generator(
            "prepared.npz", model, recipe=recipe, steps=2, **QUIET
        )
        make_compressible(generator.network)
        generator.save(path)
        outputs[f"generator-{recipe}"] = foolmeter.load_generator(path)(x)
    for path in ("hardened.safetensors", "hardened.onnx"):
        foolmeter.harden(model, "prepared.npz", "adversarial", path, align=True, steps=5, **QUIET)
    exported = onnx.load("hardened.onnx")
    for node in exported.graph.node:
        del node.metadata_props[:]
    onnx.save(exported, "hardened.onnx")
    outputs["hardened"] = foolmeter.load_hardened("hardened.safetensors")(x)
    session = onnxruntime.InferenceSession("hardened.onnx")
    return outputs | {"onnx": torch.from_numpy(session.run(None, {"x": x.numpy()})[0])}


def make_audit():
    """Write an audit with a search, a substitute and a defence, and 0.1.0's exports of it."""
    report = foolmeter.audit(
        "model.safetensors",
        "prepared.npz",
        attack=["square", "substitute"],
        access="scores",
        defence="bandpass:1-20",
        eps="0.15sd",
        queries=16,
        queries_per_input=20,
        limit=4,
        out="audit",
        **QUIET,
    )
    report.export("runs.csv")
    report.export("inputs.csv", per_input=True)
    report.export("fooled-epo.fif")
    page = Path("audit/report.html")
    page.write_text(re.sub(r"base64,[\w+/=]+", "base64,", page.read_text()))
    return report


def make_reproduction():
    """Write a reproduction's results and the files that they name, without its working files."""
    data = foolmeter.simulate_eeg("ern", subjects=4, epochs=30, channels=2)
    np.savez("ern.npz", **data | {"X": data["X"][..., :48]})
    made = foolmeter.reproduce("eeg", size="smoke", data="ern.npz", workers=1, out="work", **QUIET)
    for name in ("results.json", *(one["file"] for one in made.results["exhibits"])):
        Path("reproduction", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("work", name), Path("reproduction", name))
    shutil.rmtree("work")
    Path("ern.npz").unlink()
    return made


def make_all():
    data = foolmeter.simulate_eeg("p300", subjects=3, epochs=18, channels=2)
    prepared = foolmeter.prepare(data, "prepared.npz", window="0..0.5", resample=64, quiet=True)
    x = torch.from_numpy(prepared["X"][:3])
    outputs, report, reproduction = make_networks(x), make_audit(), make_reproduction()
    substitute = next(run["substitute"] for run in report.runs if run["attack"] == "substitute")
    outputs["substitute"] = foolmeter.load_classifier(report.folder / substitute)(x)
    expected = {name: values.tolist() for name, values in outputs.items()}
    expected |= {"x": x.tolist(), "robust": report.robust_balanced_accuracy}
    Path("expected.json").write_text(json.dumps(expected | {"claims": reproduction.claims}))


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        make_all()
        with zipfile.ZipFile(HERE / f"{foolmeter.__version__}.zip", "w", zipfile.ZIP_LZMA) as kept:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.suffix != ".checkpoint":
                    kept.write(path)
