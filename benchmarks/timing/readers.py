"""Time every reader through ``foolmeter.prepare``, beside the library call that it rests on.

Run as ``python -m timing.readers`` in ``benchmarks/``, this compares the CPU time of foolmeter and
of ``pandas.read_csv`` on CSV recordings of 100 MB, which hold simulated noise.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from common import data_path, record
from PIL import Image
from scipy.io import loadmat, savemat

import foolmeter
from timing.workloads import Images, Signals

EPOCHS = Signals(1, 64, 2, 1, 0), Signals(64, 512, 4, 1000, 0)
PICTURES = Images(32, 10_000, 0), Images(512, 64, 0)
RATE = 256
LAYOUTS = "64 channels", "muselsl", "Mind Monitor", "Emotiv", "OpenBCI"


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


def _large_table(layout, rows):
    """Return a recording in one device's layout, with an event every second or, for P300, more."""
    rng, seconds = np.random.default_rng(0), 1.7e9 + np.arange(rows) / RATE
    every = 150 if layout == "muselsl" else RATE
    markers = np.where(np.arange(rows) % every == 9, rng.integers(1, 3, rows), 0)

    def noise(names):
        return {name: rng.normal(0, 20, rows).round(3) for name in names}

    muse = ["TP9", "AF7", "AF8", "TP10"]
    if layout == "muselsl":
        return {"timestamps": seconds.round(3)} | noise([*muse, "Right AUX"]) | {"Marker0": markers}
    if layout == "Emotiv":
        names = [
            "AF3",
            "F7",
            "F3",
            "FC5",
            "T7",
            "P7",
            "O1",
            "O2",
            "P8",
            "T8",
            "FC6",
            "F4",
            "F8",
            "AF4",
        ]
        table = {"Timestamp": seconds.round(6), "EEG.Counter": np.arange(rows) % RATE}
        table |= {name: 4200 + one for name, one in noise(f"EEG.{n}" for n in names).items()}
        table |= {"MarkerValueInt": np.array(["", "1", "2"])[markers]}
        return table | {f"CQ.{name}": np.full(rows, 4) for name in names}
    if layout == "OpenBCI":
        table = {"Sample Index": np.arange(rows) % RATE}
        table |= noise(f"EXG Channel {n}" for n in range(8))
        table |= noise(f"Accel Channel {n}" for n in range(3))
        seconds = seconds[0] + np.arange(rows) / 250
        table |= {"Timestamp": seconds.round(3), "Marker Channel": markers}
        return table | {"Timestamp (Formatted)": pd.to_datetime(seconds, unit="s").floor("ms")}
    if layout == "Mind Monitor":
        bands = ("Delta", "Theta", "Alpha", "Beta", "Gamma", "RAW")
        table = {"TimeStamp": pd.to_datetime(seconds, unit="s").floor("ms")}
        table |= noise(f"{band}_{name}" for band in bands for name in muse)
        return table | {"Elements": np.array(["", "/Marker/1", "/Marker/2"])[markers]}
    return {"time": seconds.round(6)} | noise(f"E{n}" for n in range(64)) | {"Marker": markers}


def compare_large_tables(layouts=LAYOUTS, megabytes=100, repeats=7):
    """Return the least CPU seconds of each reader on each layout, over runs that take turns."""
    results = {}
    for layout in layouts:
        with tempfile.TemporaryDirectory() as folder:
            row_bytes = len(pd.DataFrame(_large_table(layout, 5000)).to_csv(index=False)) / 5000
            table = pd.DataFrame(_large_table(layout, round(megabytes * 1e6 / row_bytes)))
            table.to_csv(path := Path(folder) / "recording.csv", index=False)
            readers = _beside({"pandas": partial(pd.read_csv, path)}, path, {})
            least = dict.fromkeys(readers, np.inf)
            for _ in range(repeats):
                for name, read in readers.items():
                    start = time.process_time()
                    read()
                    least[name] = min(least[name], time.process_time() - start)
            ours, theirs = least["foolmeter"], least["pandas"]
            print(
                f"{layout}, {path.stat().st_size / 1e6:.0f} MB: foolmeter {ours:.2f} s, "
                f"pandas {theirs:.2f} s, ratio {ours / theirs:.2f}"
            )
            results[layout] = least | {"ratio": ours / theirs}
    return results


if __name__ == "__main__":
    record("large_tables", compare_large_tables())
