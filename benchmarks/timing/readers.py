"""Every reader through ``foolmeter.prepare``, beside the bare library call that it rests on."""

from functools import partial
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from common import data_path
from PIL import Image
from scipy.io import loadmat, savemat

import foolmeter
from timing.workloads import Images, Signals

EPOCHS = Signals(1, 64, 2, 1, 0), Signals(64, 512, 4, 1000, 0)
PICTURES = Images(32, 10_000, 0), Images(512, 64, 0)
RATE = 256


def recording(load):
    info = mne.create_info([f"E{n}" for n in range(load.channels)], RATE, "eeg")
    raw = mne.io.RawArray(1e-5 * np.concatenate([*load.x, np.tile(load.x[0], 3)], 1), info)
    numbers = np.arange(load.count)
    labels = (numbers % load.classes + 1).astype(str)
    return raw.set_annotations(mne.Annotations(numbers * load.times / RATE, 0, labels))


def _cut(raw, load):
    events = mne.events_from_annotations(raw)[0]
    return mne.Epochs(raw, events, None, 0, (load.times - 1) / RATE, None, preload=True)


def _signals(ending, load):
    path, y, options = Path(f"data{ending}"), np.arange(load.count) % load.classes, {}
    if ending == ".npz":
        np.savez(path, X=load.x, y=y)
        bare = {"NumPy": lambda: np.load(path)["X"]}
    elif ending == ".npy":
        np.save(path, load.x)
        bare = {"NumPy": partial(np.load, path)}
    elif ending == ".mat":
        savemat(path, {"X": load.x, "y": y})
        bare = {"SciPy": lambda: loadmat(path)["X"]}
    elif ending == "-epo.fif":
        _cut(recording(load), load).save(path)
        bare = {"MNE": partial(mne.read_epochs, path)}
    else:
        raw, options = recording(load), {"window": (0, load.times / RATE)}
        bare = {"MNE": lambda: _cut(mne.io.read_raw(path, preload=True), load)}
        if ending == ".csv":
            markers = np.zeros(raw.n_times)
            markers[: load.count * load.times : load.times] = y + 1
            table, header = (
                np.c_[1e6 * raw.get_data().T, markers],
                ",".join([*raw.ch_names, "Marker"]),
            )
            np.savetxt(path, table, "%.5g", ",", header=header, comments="")
            bare, options["sfreq"] = {"pandas": partial(pd.read_csv, path)}, RATE
        else:
            raw.save(path) if ending.endswith(".fif") else raw.export(path)
    return _beside(bare, path, options)


def _sample(path):
    return _beside({}, path, {})


def write_pictures(load, folder, ending):
    folder.mkdir()
    for number, image in enumerate(load.x):
        Image.fromarray((255 * image).round().astype(np.uint8).transpose(1, 2, 0)).save(
            folder / f"{number}{ending}"
        )
    return folder


def _pictures(ending, load):
    folder = write_pictures(load, Path("photos"), ending)
    return _beside(
        {"Pillow": lambda: [np.asarray(Image.open(one)) for one in folder.iterdir()]}, folder, {}
    )


def _beside(bare, path, options):
    return {"foolmeter": lambda: len(foolmeter.prepare(path, quiet=True, **options))} | bare


def cases():
    for ending in (".npz", ".npy", ".mat", "-epo.fif", "_raw.fif", ".edf", ".csv"):
        for load in (EPOCHS[0], Signals(64, 512, 4, 100, 0)) if ending == ".csv" else EPOCHS:
            if (ending, load) != (".mat", EPOCHS[0]):  # MATLAB's files drop axes of length 1
                yield "reader", ending.lstrip("-_"), load, partial(_signals, ending, load)
    for ending in (".png", ".jpg"):
        for load in PICTURES:
            yield "reader", ending, load, partial(_pictures, ending, load)
    for ending, pattern in {".bdf": "*.bdf", ".vhdr": "*.vhdr", ".set": "*epochs*.set"}.items():
        for path in sorted(data_path("eeg/formats").rglob(pattern))[:1]:
            yield "reader", ending, path.name, partial(_sample, path)
