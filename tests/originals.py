"""Small files in the documented layouts of the query-synthesis paper's three data sets.

In each, an event of the second class is followed by a bump on the first channel, at a known time.
"""

import struct

import numpy as np
from scipy.io import savemat


def _signal(channels, length, sfreq, bumps, seed):
    x = np.random.default_rng(seed).normal(0, 1, (channels, length))
    for sample in bumps:
        x[0] += 200 * np.exp(-0.5 * ((np.arange(length) - sample) / (0.02 * sfreq)) ** 2)
    return x


def write_epfl(root, subjects=(1, 2), flashes=6):
    """The bump is 0.3 s after the flash. Each run crosses midnight."""
    stimuli, seconds = np.arange(flashes) % 6 + 1, 59.1 + 0.4 * np.arange(flashes)
    late = seconds >= 60
    events = np.array(
        [
            [2006, 5, 19 + n, 23 * (1 - n), 59 * (1 - n), s % 60]
            for n, s in zip(late * 1, seconds, strict=True)
        ]
    )
    onsets = 0.4 + 0.4 * np.arange(flashes)
    for subject in subjects:
        for session in range(1, 5):
            (folder := root / f"subject{subject}/session{session}").mkdir(parents=True)
            length = round(2048 * (onsets[-1] + 1.5))
            data = _signal(34, length, 2048, 2048 * (onsets[stimuli == 3] + 0.3), session)
            data += 300 * np.sin(np.arange(length) / 30)  # the reference takes this off
            variables = {
                "data": np.pad(data, ((0, 0), (0, 500))).astype(np.float32),
                "events": events,
                "stimuli": stimuli[None],
                "target": 3,
            }
            savemat(folder / f"eeg_20060519235{session}_epochs.mat", variables)


def write_kaggle(root, subjects=(2, 6), feedbacks=3):
    """The bump is 0.3 s after an error. The labels are in reverse order."""
    (root / "train").mkdir(parents=True)
    header = ",".join(["Time", *(f"E{n}" for n in range(56)), "EOG", "FeedBackEvent"])
    onsets, labels = 100 + 300 * np.arange(feedbacks), []
    for subject in subjects:
        for session in range(1, 6):
            name, length = f"S{subject:02d}_Sess{session:02d}", 300 * feedbacks + 200
            correct = (np.arange(feedbacks) + session) % 3 > 0
            signal = _signal(57, length, 200, onsets[~correct] + 60, session)
            table = np.column_stack(
                [np.arange(length) / 200, signal.T, np.isin(np.arange(length), onsets)]
            )
            np.savetxt(
                root / f"train/Data_{name}.csv", table, "%.4g", ",", header=header, comments=""
            )
            labels += [f"{name}_FB{n + 1:03d},{int(one)}" for n, one in enumerate(correct)]
    (root / "TrainLabels.csv").write_text("\n".join(["IdFeedBack,Prediction", *labels[::-1]]))


def write_graz(root, form, subjects=(1, 2), trials=4):
    """The bump is 1.5 s after a cue for the right hand. ``form`` is bnci or gdf."""
    (root / "labels").mkdir(parents=True)
    starts, y = 250 + 1500 * np.arange(trials), np.arange(trials) % 4 + 1
    for stem in (f"A{subject:02d}{session}" for subject in subjects for session in "TE"):
        x = _signal(25, 1500 * trials + 500, 250, starts[y == 2] + 875, 0)
        savemat(root / f"labels/{stem}.mat", {"classlabel": y[:, None].astype(np.uint8)})
        if form == "bnci":
            run = {"X": x.T, "trial": starts[:, None] + 1, "y": y[:, None], "fs": 250}
            rest = run | {"X": x.T[:300], "trial": np.zeros((0, 0)), "y": np.zeros((0, 0))}
            savemat(root / f"{stem}.mat", {"data": np.array([rest, run], dtype=object)})
        else:
            x[:, :100] = np.nan
            cues = 768 + y if stem.endswith("T") else np.full(trials, 783)
            events = [
                (0, 32766),
                *((s, 768) for s in starts),
                *zip(starts + 500, cues, strict=True),
            ]
            _write_gdf(root / f"{stem}.gdf", x, sorted(events))


def _write_gdf(path, x, events):
    """GDF 1.25, with records of one second of float32."""
    count, records = len(x), x.shape[1] // 250
    parts = [
        b"GDF 1.25",
        b"X X".ljust(160),
        b"2005011912000000",
        struct.pack("<q", 256 * (count + 1)),
    ]
    parts += [bytes(44), struct.pack("<qIII", records, 1, 1, count)]
    parts += [f"EEG{n}".encode().ljust(16) for n in range(count)]
    parts += [b" " * 80 * count, b"uV".ljust(8) * count]
    parts += [struct.pack(f"<{kind}", limit) * count for kind in "dq" for limit in (-1000, 1000)]
    parts += [b" " * 80 * count, struct.pack("<i", 250) * count, struct.pack("<i", 16) * count]
    parts += [
        bytes(32 * count),
        x.reshape(count, records, 250).swapaxes(0, 1).astype("<f4").tobytes(),
    ]
    samples, codes = np.array(events).T
    parts += [b"\x01", (250).to_bytes(3, "little"), struct.pack("<I", len(events))]
    path.write_bytes(
        b"".join([*parts, (samples + 1).astype("<u4").tobytes(), codes.astype("<u2").tobytes()])
    )
