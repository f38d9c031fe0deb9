"""Recordings, other programs' epochs, and a headset's CSV."""

import shutil

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import foolmeter
from foolmeter import InputError
from foolmeter.options.parsers import span


def prepare(data, *arguments, **options):
    return foolmeter.prepare(data, *arguments, quiet=True, **options)


def ramp(first_samp=0, sfreq=100, channels=("C3", "C4")):
    """Each sample's value is its number, in microvolts."""
    values = np.tile(np.arange(1000.0), (len(channels), 1)) * 1e-6
    raw = mne.io.RawArray(
        values, mne.create_info(list(channels), sfreq, "eeg"), first_samp, verbose="error"
    )
    notes = ["left", "right", "left", "BAD_blink", "right"]
    return raw.set_annotations(mne.Annotations([1, 3, 5, 5.2, 9.8], [0, 0, 0, 0.1, 0], notes))


@pytest.mark.parametrize("first_samp", [0, 250])
def test_epochs_start_at_their_events_and_avoid_bad_spans_and_the_end(first_samp):
    found = prepare(ramp(first_samp), window="-0.2..0.5", scaling="uV", pick="c4")
    assert found["X"].shape == (2, 1, 70) and found["y"].tolist() == ["left", "right"]
    assert found["X"][:, 0, 0] == pytest.approx([80, 280])
    assert (found["unit"], found["ch_names"]) == ("uV", ["C4"])


def test_files_are_joined_by_channel_name_and_given_their_subjects(tmp_path):
    ramp().save(tmp_path / "sub-07_raw.fif", verbose="error")
    ramp(channels=("C4", "C3")).apply_function(np.negative, "C3").save(
        tmp_path / "sub-08_raw.fif", verbose="error"
    )
    for data in (tmp_path, f"{tmp_path}/sub-*.fif", sorted(tmp_path.iterdir())):
        found = prepare(data, events="RIGHT=1,left=0", window=(0, 0.1))
        assert (
            found["subject"].tolist() == ["07"] * 4 + ["08"] * 4
            and found["y"].tolist() == [0, 1] * 4
        )
        assert np.sign(found["X"][-1, :, 0]).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ramp(), {"events": "left,up"}, r"names up.*left \(2\), right \(2\)"),
        (ramp(), {"pick": "Cz"}, "names Cz.*C3, C4"),
        (ramp(), {"filter": "8-60"}, "below 50 Hz"),
        (ramp(), {"window": "0..20"}, "No epoch"),
        (ramp(), {"window": "2..1"}, "must rise"),
        (ramp(), {"unit": "uV"}, "--scaling"),
        (ramp(), {"windw": "0..1"}, "You may mean: window"),
        ([ramp(), ramp(sfreq=50)], {}, "--resample"),
        ([ramp(), ramp(channels=("C3", "Cz"))], {}, "C4, Cz.*--pick"),
        (np.ones((2, 3, 8, 8)), {"filter": "1-4"}, "are for EEG"),
        (np.ones((2, 3, 8)), {"resample": 64}, "--sfreq"),
    ],
)
def test_options_that_do_not_fit_name_the_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        prepare(data, **options)


@given(st.integers(-900, 900), st.integers(1, 900), st.sampled_from(["..", "-", ":", ",", " to "]))
def test_a_span_reads_the_same_however_it_is_joined(start, length, joint):
    low, high = start / 100, (start + length) / 100
    assert span("window", f"{low:g}{joint}{high:g}", "") == (low, high)


def test_edf_runs_give_mnes_own_epochs(real_data, cli, tmp_path):
    folder, out = real_data / "eeg/raw", tmp_path / "motor.npz"
    options = [
        "--events",
        "T1=left,T2=right",
        "--window",
        "-0.5..2",
        "--filter",
        "8-30",
        "--pick",
        "C3,Cz,C4",
    ]
    assert cli("prepare", folder, *options, "--out", out)[0] == 0
    found = np.load(out)
    raw = mne.io.read_raw(folder / "S001R04.edf", preload=True, verbose="error").filter(
        8, 30, verbose="error"
    )
    wanted = mne.Epochs(
        raw, None, ["T1", "T2"], -0.5, 2, None, ["C3..", "Cz..", "C4.."], verbose="error"
    )
    assert found["X"][:15] == pytest.approx(wanted.get_data()[..., :-1], abs=1e-10)
    assert found["subject"].tolist() == ["S001"] * 45 + ["S002"] * 15
    assert (found["y"][:15] == "left").tolist() == (
        wanted.events[:, 2] == wanted.event_id["T1"]
    ).tolist()
    halved = prepare(
        folder, events="T1,T2", window="-0.5..2", filter="8-30", pick="C3,Cz,C4", resample=80
    )
    assert np.corrcoef(halved["X"].ravel(), found["X"][..., ::2].ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("name", "shape", "sfreq", "labels"),
    [
        ("formats/test.bdf", (39, 16, 256), 256, {255}),
        ("formats/testbva.vhdr", (15, 29, 200), 200, None),
        ("formats/eeglab_data_epochs_ica.set", (80, 32, 384), 128, {"square"}),
        ("formats/epoched_v7.mat", (3, 125, 8), 400, {7, 109}),
        ("formats/S001R04-epo.fif", None, 160, None),
        ("raw/S002R04.edf", (30, 64, 656), 160, {"T0", "T1", "T2"}),
        ("raw/muse-p300.csv", (197, 4, 256), 256, {1, 2}),
    ],
)
def test_the_sample_files_are_read(real_data, name, shape, sfreq, labels):
    found = prepare(real_data / "eeg" / name)
    assert found["X"].shape == (shape or found["X"].shape) and found["sfreq"] == sfreq
    assert set(found["y"].tolist()) == (labels or set(found["y"].tolist()))
    assert found["X"].std() < 0.1 if "unit" in found else found["X"].std() > 1


@pytest.mark.parametrize(
    ("name", "cause"), [("test_1ch.gdf", "no events"), ("test_raw_h5.set", r"test_raw\.fdt")]
)
def test_the_unusable_sample_files_are_refused_with_the_cause(real_data, name, cause):
    with pytest.raises(InputError, match=cause):
        prepare(real_data / "eeg/formats" / name)


def test_a_damaged_recording_is_refused_by_name(tmp_path):
    for ending in (".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".mat", ".npy", ".csv"):
        (path := tmp_path / f"broken{ending}").write_bytes(b"not what it seems" * 20)
        with pytest.raises(InputError, match=f"broken{ending}"):
            prepare(path)


ROWS = [["timestamps", "TP9", "AF7", "Right AUX", "Marker"]]
ROWS += [
    [f"{100 + n / 50:.2f}", f"{n}.25", f"-{n}.5", "9", {10: "2", 11: "2", 40: "1"}.get(n, "0")]
    for n in range(99)
]


def table(separator=",", end="\n", cell=str):
    return "".join(separator.join(map(cell, row)) + end for row in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(end=",note\n"),
        table("\t", "\r\n", str.upper),
        "\ufeff" + table(";", "\n\n", lambda cell: cell.replace(".", ",")),
        "Session 3\n,,,,\n" + table(cell=lambda cell: f'"{cell.replace(".", ",")}"') + ",,,,\n",
        table(cell=lambda cell: {"0": "", "1": "1.0", "2": "2.0"}.get(cell, cell)),
    ],
)
def test_a_headsets_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "run.csv").write_bytes(text.encode())
    found = prepare(path, window="0..0.1", unit="µV")
    assert (found["y"].tolist(), found["sfreq"], found["unit"]) == ([2, 1], 50, "uV")
    assert found["X"][:, :, 0].tolist() == [[10.25, -10.5], [40.25, -40.5]]


def test_a_bad_cell_and_missing_timestamps_are_named(tmp_path):
    (path := tmp_path / "run.csv").write_text(table().replace("-7.5", "n/a"))
    with pytest.raises(InputError, match=r"Line 9 .* 'n/a' under AF7"):
        prepare(path)
    path.write_text("".join(",".join(row[1:]) + "\n" for row in ROWS))
    with pytest.raises(InputError, match="--sfreq"):
        prepare(path)
    assert prepare(path, sfreq=50)["X"].shape == (2, 2, 50)


def test_matlab_and_npy_arrays(tmp_path):
    x, y = (
        np.random.default_rng(0).standard_normal((5, 3, 8)).astype(np.float32),
        np.array([1, 2, 2, 1, 2]),
    )
    savemat(tmp_path / "first.mat", {"X": x, "y": y, "sfreq": 64})
    savemat(
        tmp_path / "last.mat",
        {"data": x.transpose(1, 2, 0), "labels": y[:, None] * 1.0, "Fs": 64.0},
    )
    np.save(tmp_path / "x.npy", x), np.save(tmp_path / "y.npy", y)
    reads = [prepare(tmp_path / name) for name in ("first.mat", "last.mat")]
    for found in (*reads, prepare(tmp_path / "x.npy", labels=tmp_path / "y.npy", sfreq=64)):
        assert (
            np.array_equal(found["X"], x) and np.array_equal(found["y"], y) and found["sfreq"] == 64
        )


def test_epochs_take_the_same_options_and_prepare_keeps_what_they_hold(eeg_file, tmp_path):
    own = dict(np.load(eeg_file))
    same = prepare(eeg_file)
    assert all(np.array_equal(same[name], own[name]) for name in own)
    rate, name = float(own["sfreq"]), own["class_names"][1]
    cut = prepare(
        eeg_file,
        events=name,
        window=(10 / rate, 30 / rate),
        pick=own["ch_names"][[2, 0]],
        scaling="mV",
    )
    assert cut["X"] == pytest.approx(own["X"][own["y"] == 1][:, [2, 0], 10:30] / 1000)
    copy = shutil.copy(eeg_file, tmp_path)
    assert len(prepare([eeg_file, copy])["X"]) == 2 * len(own["X"])
    with pytest.raises(InputError, match="overwrite"):
        prepare(copy, copy)


@pytest.mark.filterwarnings("ignore")
def test_a_moabb_set_is_cut_where_moabb_cuts_it(monkeypatch, tmp_path):
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    from moabb.datasets import fake, utils

    class Late(fake.FakeDataset):
        def __init__(self):
            super().__init__(n_sessions=1, n_runs=1, n_subjects=2, seed=1)
            self.interval = [0.5, 1.5]

    monkeypatch.setattr(utils, "dataset_list", [Late])
    found, raw = prepare("moabb:late@2"), Late()._get_single_subject_data(2)["0"]["0"]
    wanted = mne.Epochs(
        raw, mne.find_events(raw), None, 0.5, 1.5, None, "eeg", verbose="error"
    ).get_data()
    assert found["X"] == pytest.approx(wanted[..., :-1], rel=1e-5) and set(found["subject"]) == {2}
    with pytest.raises(InputError, match="You may mean: Late"):
        prepare("moabb:Lat")
