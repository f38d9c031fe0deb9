"""Every kind of recording gives the epochs that a few lines of MNE give."""

import mne
import numpy as np
import pytest

import foolmeter
from foolmeter import InputError
from foolmeter.data.load import load_data
from foolmeter.options.data import Preparation
from tests import recording_files as files
from tests.recording_files import CHANNELS, CODES, MICROVOLTS, RATE, SAMPLES, TRIGGER, WRITERS


def prepare(data, **options):
    return foolmeter.prepare(data, **{"window": (0, 0.25)} | options)


def mnes_epochs(raw, band, rate):
    """Return the epochs from -0.2 to 0.3 s, less the last sample, and their codes."""
    events = mne.find_events(raw, shortest_event=1) if "stim" in raw else None
    if band:
        raw.filter(*band)
    if rate and events is None:
        raw.resample(rate)
    elif rate:
        raw, events = raw.resample(rate, events=events)
    if events is None:
        events = mne.events_from_annotations(raw, {"1": 1, "2": 2})[0]
    epochs = mne.Epochs(raw, events, tmin=-0.2, tmax=0.3, baseline=None, preload=True)
    return epochs.get_data("eeg")[..., :-1], epochs.events[:, 2]


@pytest.mark.parametrize(("band", "rate"), [(None, None), ((8, 30), 96)])
@pytest.mark.parametrize("kind", WRITERS)
def test_our_epochs_equal_mnes(tmp_path, kind, band, rate):
    path, raw = WRITERS[kind](tmp_path)
    found = prepare(path, window=(-0.2, 0.3), filter=band, resample=rate)
    with mne.use_log_level("error"):
        x, y = mnes_epochs(raw, band, rate)
    np.testing.assert_array_equal(found["X"], x.astype(np.float32))
    assert [int(str(label)[-1]) for label in found["y"]] == y.tolist()
    assert found["sfreq"] == (rate or RATE) and len(y) >= 3


def test_a_biosemi_file_gives_mnes_epochs(real_data):
    raw = mne.io.read_raw(path := real_data / "eeg/formats/test.bdf", verbose="error")
    with mne.use_log_level("error"):
        events = mne.find_events(raw, mask=2**16 - 1)
        x = mne.Epochs(raw, events, tmin=0, tmax=0.25, baseline=None).get_data("eeg")[..., :-1]
    np.testing.assert_array_equal(prepare(path)["X"], x.astype(np.float32))


@pytest.mark.parametrize("kind", WRITERS)
def test_the_files_that_were_read_are_listed(tmp_path, kind):
    listed = load_data(WRITERS[kind](tmp_path)[0], Preparation(window=(0, 0.1))).files
    assert listed and all(path.is_file() and tmp_path in path.parents for path in listed)
    if kind == "bids":
        endings = sorted(path.name.rpartition("_")[2] for path in listed)
        assert endings == ["channels.tsv", "eeg.edf", "events.tsv"]


def test_a_projector_mixes_every_channel_before_some_are_picked_and_the_raw_is_unchanged():
    raw = files.raw_of().set_eeg_reference(projection=True, verbose="error")
    found = prepare(raw, pick="TP10,TP9", scaling="uV")
    assert (
        pytest.approx((MICROVOLTS - MICROVOLTS.mean(0))[[3, 0]][:, SAMPLES], abs=1e-4)
        == found["X"][:, :, 0].T
    )
    assert np.array_equal(raw.get_data(), MICROVOLTS * 1e-6) and len(raw.annotations) == 5


def test_a_channel_that_is_bad_in_one_recording_is_left_out_of_all(tmp_path, capsys):
    files.write_bids(tmp_path, "01", "AF7"), files.write_bids(tmp_path, "02", "TP9")
    files.write_bids(tmp_path / "derivatives/clean", "01", None)
    for data in (tmp_path, f"{tmp_path}/**/*.edf", f"{tmp_path}/sub-*"):
        found = prepare(data)
        assert found["ch_names"].tolist() == ["AF8"]
        assert found["subject"].tolist() == ["01"] * 4 + ["02"] * 4
    assert "Leaving out TP9, AF7" in capsys.readouterr().err
    assert prepare(tmp_path, pick="AF7,TP10")["ch_names"].tolist() == ["AF7", "TP10"]


def test_edf_channels_of_other_organs_are_left_out_and_names_are_kept(tmp_path):
    names, units = ["EEG C3", "EOG-left", "ECG", "Pulse"], ["uV", "uV", "mV", "bpm"]
    path = files.write_edf(tmp_path / "run.edf", names=names, units=units)
    assert prepare(path)["ch_names"].tolist() == ["EEG C3"]
    assert prepare(path, pick="ecg,C3")["ch_names"].tolist() == ["ECG", "EEG C3"]


def test_trigger_pulses_and_annotations_are_told_apart():
    comments = {n + 0.5: f"note {n}" for n in range(7)}
    assert prepare(files.with_trigger(comments))["y"].tolist() == CODES.tolist()
    both = prepare(files.with_trigger(comments), events="note 0=rest,1=left")
    assert both["y"].tolist() == ["rest", "left", "left"]
    named = files.with_trigger(dict(zip(SAMPLES[:3] / RATE, ["a", "b", "b"], strict=True)))
    assert prepare(named)["y"].tolist() == ["a", "b", "b"]
    assert prepare(named, markers="STI 014")["y"].tolist() == CODES.tolist()


def test_a_channel_of_codes_can_be_named_as_the_markers(tmp_path):
    values = np.vstack([MICROVOLTS[:3], np.roll(TRIGGER, 5) * 11])
    path = files.write_edf(tmp_path / "run.edf", values, names=[*CHANNELS[:3], "Codes"])
    found = prepare(path, markers="codes", scaling="uV")
    assert found["y"].tolist() == (11 * CODES).tolist()
    assert pytest.approx(MICROVOLTS[:3, SAMPLES + 5], abs=0.01) == found["X"][:, :, 0].T


def test_two_events_on_one_sample_are_both_kept_and_a_tag_selects_events():
    raw = files.raw_of(annotated=False)
    raw.set_annotations(mne.Annotations([1, 1, 2], 0, ["left/hit", "beep", "left/miss"]))
    assert prepare(raw)["y"].tolist() == ["beep", "left/hit", "left/miss"]
    assert prepare(raw, events="left,miss=wrong")["y"].tolist() == ["left", "wrong"]


@pytest.mark.parametrize(
    ("scale", "stated", "true"),
    [(1, "", "uV"), (1, "V", "uV"), (1, "mV", "uV"), (1e-6, "uV", "V"), (1e-3, "uV", "mV")],
)
def test_a_wrong_unit_is_named_and_can_be_corrected(tmp_path, capsys, scale, stated, true):
    path = files.write_edf(tmp_path / "run.edf", MICROVOLTS * scale, stated)
    assert "unit" not in prepare(path, quiet=True)
    assert f"such as --unit {true}." in capsys.readouterr().err
    found = prepare(path, unit=true, scaling="uV")
    assert pytest.approx(MICROVOLTS[:, SAMPLES], abs=0.01) == found["X"][:, :, 0].T


def test_microvolts_that_mne_took_for_volts_are_corrected_in_any_form(tmp_path):
    raw = files.raw_of(MICROVOLTS / 10)
    raw.export(tmp_path / "run.edf", verbose="error")
    epochs = {"X": prepare(raw)["X"], "unit": "V", "sfreq": RATE}
    for data in (raw, tmp_path / "run.edf", epochs):
        assert "unit" not in prepare(data)
        found = prepare(data, unit="uV")
        assert found["unit"] == "uV" and found["X"].std() == pytest.approx(2, rel=0.1)


def test_several_xdf_streams_are_settled_by_options(tmp_path):
    other = ("Second", "EEG", RATE, -MICROVOLTS.T, files.XDF_TIMES, 0)
    keys = ("Keys", "Markers", 0, [["space"], ["space"]], [5001, 5002], 0)
    path = files.write_xdf(tmp_path / "run.xdf", [files.XDF_EEG, other, files.XDF_MARKERS, keys])
    with pytest.raises(InputError, match=r"Amp.*Second.*--signal"):
        prepare(path)
    with pytest.raises(InputError, match=r"Cues.*Keys.*--markers"):
        prepare(path, signal="second")
    for options in ({"markers": "cues"}, {"events": "1,2"}):
        found = prepare(path, signal="second", **options)
        assert found["y"].tolist() == CODES.tolist() and found["unit"] == "uV"
        assert pytest.approx(-MICROVOLTS[:, SAMPLES]) == found["X"][:, :, 0].T


def test_an_ambiguous_matlab_file_is_settled_by_options(tmp_path):
    variables = {"before": MICROVOLTS, "after": -MICROVOLTS, "cue": TRIGGER}
    files.savemat(path := tmp_path / "run.mat", variables)
    options = {}
    for option, value in {"signal": "after", "sfreq": RATE, "markers": "cue"}.items():
        with pytest.raises(InputError, match=f"--{option}"):
            prepare(path, **options)
        options[option] = value
    found = prepare(path, **options)
    assert pytest.approx(-MICROVOLTS[:, SAMPLES]) == found["X"][:, :, 0].T
    assert "ch_names" not in found


@pytest.mark.parametrize(
    ("name", "shape", "sfreq", "unit", "labels"),
    [
        ("emotiv-insight.csv", (4, 5), 128, "uV", [1, 1, 2, 2]),
        ("mind-monitor.csv", (3, 4), 256, "uV", ["/Marker/1", "/Marker/1", "/Marker/2"]),
        ("OpenBCI-RAW-cyton.txt", (3, 8), 250, "uV", [1, 2, 2]),
        ("notion2.csv", (4, 8), 250, None, [1, 1, 1, 2]),
        ("muse-lost-packets.csv", (4, 4), 256, None, [1, 1, 2, 2]),
        ("tree", (6, 4), 256, None, [1, 1, 1, 2, 2, 2]),
        ("lab-recorder.xdf", (4, 4), 250, "uV", ["left", "left", "left", "right"]),
        ("continuous.mat", (5, 4), 256, None, [-1, -1, -1, 1, 1]),
        ("bids/sub-02", (6, 3), 125, "V", ["left"] * 3 + ["right"] * 3),
    ],
)
def test_the_look_alike_files_are_read(real_data, name, shape, sfreq, unit, labels):
    events = "left,right" if "bids" in name else None
    found = prepare(real_data / "eeg/look-alikes" / name, window="0..0.2", events=events)
    assert (found["X"].shape[:2], found["sfreq"], found.get("unit")) == (shape, sfreq, unit)
    assert sorted(found["y"].tolist()) == labels
