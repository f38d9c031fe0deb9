"""Write one simulated recording in every format and device layout that foolmeter reads.

Each writer takes a folder, and returns the path to read and the ``Raw`` that a user would make.
"""

import struct

import mne
import numpy as np
import pandas as pd
from scipy.io import savemat

RATE, LENGTH = 256, 2048
CHANNELS = ["TP9", "AF7", "AF8", "TP10"]
SAMPLES, CODES = np.array([200, 513, 800, 1111, 1500]), np.array([1, 2, 2, 1, 2])
MICROVOLTS = np.random.default_rng(0).normal(0, 20, (4, LENGTH)).round(2)
TRIGGER = np.zeros(LENGTH, int)
TRIGGER[SAMPLES] = CODES
SECONDS = 1.7e9 + np.arange(LENGTH) / RATE


def raw_of(signal=MICROVOLTS * 1e-6, names=CHANNELS, kinds="eeg", first_samp=0, annotated=True):
    info = mne.create_info(names, RATE, kinds)
    raw = mne.io.RawArray(signal.copy(), info, first_samp, verbose="error")
    notes = mne.Annotations(SAMPLES / RATE, 0, CODES.astype(str))
    return raw.set_annotations(notes) if annotated else raw


def with_trigger(comments):
    """Return a recording whose events are pulses, with comments given as ``{seconds: text}``."""
    signal = np.vstack([MICROVOLTS * 1e-6, TRIGGER])
    raw = raw_of(signal, [*CHANNELS, "STI 014"], ["eeg"] * 4 + ["stim"], 77, annotated=False)
    return raw.set_annotations(mne.Annotations(list(comments), 0, list(comments.values())))


def through_fif(folder, raw):
    raw.save(path := folder / "run_raw.fif", verbose="error")
    return path, mne.io.read_raw(path, preload=True, verbose="error")


def fif(folder):
    return through_fif(folder, raw_of(first_samp=1001).set_meas_date(1e9))


def projected(folder):
    raw = raw_of().set_eeg_reference(projection=True, verbose="error")
    raw.info["bads"] = ["AF8"]
    return through_fif(folder, raw)


def joined(folder):
    """The joint lies within the third epoch, and a bad span within the fourth."""
    raw = raw_of()
    raw.annotations.append(1120 / RATE, 0.05, "BAD_blink")
    parts = [raw.copy().crop(0, 819 / RATE), raw.copy().crop(820 / RATE)]
    return through_fif(folder, mne.concatenate_raws(parts))


def triggered(folder):
    return through_fif(folder, with_trigger({2.5: "electrode re-gelled"}))


def write_edf(path, values=MICROVOLTS, unit="uV", names=CHANNELS, units=None):
    import edfio

    signals = [
        edfio.EdfSignal(row, RATE, label=name, physical_dimension=own)
        for row, name, own in zip(values, names, units or [unit] * len(names), strict=True)
    ]
    notes = map(edfio.EdfAnnotation, SAMPLES / RATE, [None] * len(CODES), CODES.astype(str))
    edfio.Edf(signals, annotations=list(notes)).write(path)
    return path


def edf(folder):
    path = write_edf(folder / "run.edf", names=["EEG C3", "EOG left", "EEG C4", "Resp belt"])
    return path, mne.io.read_raw(path, infer_types=True, preload=True, verbose="error")


def brainvision(folder):
    import pybv

    events = np.column_stack([SAMPLES, CODES])
    about = {"sfreq": RATE, "ch_names": CHANNELS, "fname_base": "run", "folder_out": folder}
    pybv.write_brainvision(data=MICROVOLTS * 1e-6, events=events, **about)
    with (folder / "run.vmrk").open("a") as markers:
        markers.write("Mk9=Comment,subject moved,1700,1,0\n")
    raw = mne.io.read_raw(folder / "run.vhdr", preload=True, verbose="error")
    raw.annotations.rename({f"Stimulus/S  {code}": str(code) for code in (1, 2)})
    return folder / "run.vhdr", raw


def eeglab(folder):
    events = [(str(code), sample + 1.0) for sample, code in zip(SAMPLES, CODES, strict=True)]
    eeg = {"nbchan": 4, "trials": 1, "pnts": LENGTH, "srate": RATE, "xmin": 0, "data": MICROVOLTS}
    eeg["chanlocs"] = np.array([(name,) for name in CHANNELS], [("labels", object)])
    eeg["event"] = np.array(events, [("type", object), ("latency", object)])
    savemat(path := folder / "run.set", {"EEG": eeg}, appendmat=False)
    return path, mne.io.read_raw(path, preload=True, verbose="error")


def write_bids(root, subject, bad):
    """Write an EDF file whose own events and channel types differ from those of its sidecars."""
    (place := root / f"sub-{subject}/ses-a/eeg").mkdir(parents=True)
    write_edf(place / f"sub-{subject}_ses-a_task-cue_eeg.edf")
    status = np.where(np.array(CHANNELS) == bad, "bad", "good")
    tables = {
        "events": {"onset": SAMPLES[1:] / RATE + 0.25, "duration": 0, "trial_type": 3 - CODES[1:]},
        "channels": {"name": CHANNELS, "type": ["EEG"] * 3 + ["ECG"], "status": status},
    }
    for suffix, table in tables.items():
        name = f"sub-{subject}_ses-a_task-cue_{suffix}.tsv"
        pd.DataFrame(table).to_csv(place / name, sep="\t", index=False)


def bids(folder):
    import mne_bids

    for root in (folder, folder / "derivatives/clean", folder / "sourcedata"):
        write_bids(root, "01", "AF7")
    place = mne_bids.BIDSPath("01", "a", "cue", datatype="eeg", root=folder)
    return folder, mne_bids.read_raw_bids(place, verbose="error").load_data(verbose="error")


def write_table(folder, columns, above="", name="run.csv", **options):
    text = pd.DataFrame(columns).to_csv(index=False, lineterminator="\n", **options)
    (folder / name).write_text(above + text)
    return folder / name


def signal_columns(pattern="{}", names=CHANNELS):
    return {pattern.format(name): row for name, row in zip(names, MICROVOLTS, strict=True)}


def muselsl(folder):
    columns = {"timestamps": SECONDS.round(3)} | signal_columns() | {"Right AUX": 0.0}
    return write_table(folder, columns | {"Marker0": 0, "Marker1": TRIGGER}), raw_of(MICROVOLTS)


def emotiv(folder):
    columns = {"Timestamp": SECONDS, "EEG.Counter": np.arange(LENGTH) % RATE}
    columns |= signal_columns("EEG.{}") | signal_columns("CQ.{}") | {"EEG.MarkerHardware": 0}
    columns |= {"MarkerType": 1, "MarkerValueInt": np.where(TRIGGER, TRIGGER, np.nan), "MOT.Q0": 1}
    above = "title:eeg_1, headset type:EPOCX, sampling rate:mot_32;eeg_256, samples:2048\n"
    return write_table(folder, columns, above), raw_of(MICROVOLTS)


def older_emotiv(folder):
    columns = {"COUNTER": 1, "INTERPOLATED": 0} | signal_columns() | {"RAW_CQ": 4, "GYROX": 9}
    columns |= {"MARKER": TRIGGER, "TIME_STAMP_s": SECONDS.astype(int)} | signal_columns("CQ_{}")
    above = f"title:run, sampling:256, labels:{' '.join(columns)}, chan:14, units:emotiv\n"
    return write_table(folder, columns, above, header=False), raw_of(MICROVOLTS)


def mind_monitor(folder, seconds=None):
    """Samples arrive in packets of 12 with one timestamp, and each event is a row of its own."""
    seconds = SECONDS[np.arange(LENGTH) // 12 * 12] if seconds is None else seconds
    table = pd.DataFrame({"TimeStamp": pd.to_datetime(seconds, unit="s").floor("ms")})
    table = table.assign(**signal_columns("Alpha_{}"), **signal_columns("RAW_{}"), AUX_RIGHT=700)
    events = dict(zip(SAMPLES, (f"/Marker/{code}" for code in CODES), strict=True))
    events[50] = "/muse/elements/blink"
    rows = table.loc[list(events), ["TimeStamp"]].assign(Elements=list(events.values()))
    table = pd.concat([rows, table]).sort_index(kind="stable")[[*table.columns, "Elements"]]
    return write_table(folder, table), raw_of(MICROVOLTS)


def openbci_5(folder):
    """Version 5 of the GUI gives the marker column no name."""
    columns = {"Sample Index": 0} | signal_columns("EXG Channel {}", range(4))
    columns |= {"Accel Channel 0": 0.5, "a": 192, "Timestamp": SECONDS, "b": TRIGGER}
    header = [*list(columns)[:-3], "Other", "Timestamp", "Other"]
    above = "%OpenBCI Raw EEG Data\n%Number of channels = 4\n%Sample Rate = 256 Hz\n"
    write_table(folder, {"no header": [1, 2]}, name="BrainFlow-RAW_0.csv")
    write_table(folder, columns, above, "OpenBCI-RAW.txt", header=header)
    return folder, raw_of(MICROVOLTS)


def write_xdf(path, streams):
    """Each stream is a name, a type, a rate, its rows, their times, and its clock's offset."""

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    content = b"XDF:" + chunk(1, b"<info><version>1.0</version></info>")
    for number, (name, kind, rate, rows, times, offset) in enumerate(streams, start=1):
        rows, key = np.asarray(rows), struct.pack("<I", number)
        is_text, names = rows.dtype.kind == "U", CHANNELS if rows.shape[1] == 4 else []
        channels = "".join(
            f"<channel><label>{one}</label><unit>microvolts</unit></channel>" for one in names
        )
        header = (
            f"<info><name>{name}</name><type>{kind}</type><nominal_srate>{rate}</nominal_srate>"
            f"<channel_count>{rows.shape[1]}</channel_count>"
            f"<channel_format>{'string' if is_text else 'double64'}</channel_format>"
            f"<desc><channels>{channels}</channels></desc></info>"
        )
        samples = b"".join(
            struct.pack("<Bd", 8, time - offset)
            + (
                bytes([1, len(row[0])]) + row[0].encode()
                if is_text
                else row.astype("<f8").tobytes()
            )
            for row, time in zip(rows, times, strict=True)
        )
        content += chunk(2, key + header.encode())
        content += chunk(3, key + struct.pack("<BI", 4, len(rows)) + samples)
        for time in (times[0], times[-1]):
            content += chunk(4, key + struct.pack("<dd", time - offset, offset))
    path.write_bytes(content)
    return path


XDF_TIMES = 5000 + np.arange(LENGTH) / RATE
XDF_EEG = ("Amp", "EEG", RATE, MICROVOLTS.T, XDF_TIMES, 0)
XDF_MARKERS = ("Cues", "Markers", 0, CODES[:, None], XDF_TIMES[SAMPLES] + 0.001, 1234.5)


def xdf(folder):
    """The markers come from a computer with another clock, and one precedes the EEG."""
    motion = ("Motion", "Accelerometer", 50, np.ones((400, 3)), 5000 + np.arange(400) / 50, 0)
    markers = ("Cues", "Markers", 0, np.r_[1, CODES].astype(str)[:, None])
    streams = [motion, (*markers, np.r_[4990, XDF_MARKERS[4]], -77.25), XDF_EEG]
    return write_xdf(folder / "run.xdf", streams), raw_of(MICROVOLTS)


def _mat(variables):
    def write(folder):
        savemat(folder / "run.mat", variables)
        return folder / "run.mat", raw_of(MICROVOLTS)

    return write


BNCI_RUN = {"X": MICROVOLTS.T, "trial": SAMPLES + 1, "y": CODES, "fs": RATE}
BNCI_REST = BNCI_RUN | {"trial": np.zeros(0), "y": np.zeros(0)}
WRITERS = {
    one.__name__: one
    for one in (
        *(fif, projected, joined, triggered, edf, brainvision, eeglab, bids, xdf),
        *(muselsl, emotiv, older_emotiv, mind_monitor, openbci_5),
    )
} | {
    "g.tec": _mat({"y": MICROVOLTS.T, "trig": np.convolve(TRIGGER, [1] * 9)[:LENGTH], "fs": RATE}),
    "struct": _mat({"o": {"data": MICROVOLTS, "marker": TRIGGER, "sampFreq": RATE}}),
    "bnci": _mat({"data": np.array([BNCI_REST, BNCI_RUN], object)}),
    "bbci": _mat(
        {
            "cnt": MICROVOLTS.T,
            "mrk": {"pos": SAMPLES + 1, "y": np.eye(2)[CODES - 1].T},
            "nfo": {"fs": RATE, "clab": np.array(CHANNELS, object)},
        }
    ),
}
