import zipfile
from types import SimpleNamespace

import mne
import numpy as np
import pytest

from foolmeter import InputError, prepare, simulate_eeg
from foolmeter.core.streams import stream
from foolmeter.data.load import load_data
from foolmeter.data.splits import split_pool, split_share
from foolmeter.options.data import Preparation
from tests.recording_files import raw_of
from tests.toys import Linear, audit, problem, shards


def test_volts_and_microvolts_give_the_same_audit_and_nothing_is_clipped():
    model, x, y = problem(count=300)
    found = []
    for unit, scale, dtype in (("uV", 20, np.float32), ("V", 20e-6, np.float64)):
        data = {"X": x.astype(dtype) * scale, "y": y, "unit": unit}
        report = audit(model.labels, data, attack="synthesis", queries=100, eps="3uV")
        found.append(report.runs[0].flip_rate)
        assert shards(report)["X"].min() < -2 * scale
    assert found[0] == pytest.approx(found[1], abs=0.03)
    assert found[0] > 0.1


@pytest.mark.parametrize("attack", ["synthesis", None])
def test_a_flat_channel_and_an_average_reference_work(attack):
    model, x, _ = problem((4, 64), count=300)
    x[:, :3] -= x[:, :3].mean(1, keepdims=True)
    x[:, 3] = 0
    report = audit(model.labels, (x, model.labels(x)), attack=attack, queries=100, eps="0.2sd")
    assert np.isfinite(shards(report)["X"]).all()
    assert report.runs[0].flip_rate > 0.1


def spoiled(**changes):
    return {"X": np.ones((4, 2, 8)), "y": [0, 1, 0, 1], "ch_names": ["C3", "C4"]} | changes


def with_nan():
    x = np.ones((4, 2, 8))
    x[2, 1, 5] = np.nan
    return x


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (spoiled(X=with_nan()), r"epoch 2, channel 1 \(C4\)"),
        (spoiled(X=np.ones((4, 16))), "shape 4×16"),
        (spoiled(X=np.ones((0, 2, 8))), "shape 0×2×8"),
        (spoiled(X=np.ones((4, 8, 2))), "names 2 channels"),
        (spoiled(y=[0, 1, 0]), "has 4 inputs"),
        (spoiled(y=[0, 1, np.nan, 1]), "missing .* input 2"),
        (spoiled(y=np.array(["a", "b", "a", "b"], object)), "Python objects"),
        (spoiled(y=[5, 6, 7, 5], class_names=["a", "b"]), "2 class_names"),
        (spoiled(sfreq=0), "positive"),
        ({"data": np.ones((4, 2, 8))}, "no array named X. It holds: data"),
    ],
)
def test_a_bad_npz_is_refused_with_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "bad.npz")


@pytest.mark.parametrize("name", ["broken.npz", "broken-epo.fif", "notes.txt"])
def test_a_file_that_is_not_data_is_named(tmp_path, name):
    (tmp_path / name).write_text("not data")
    with pytest.raises(InputError, match=name):
        load_data(tmp_path / name)


def test_an_npz_that_declares_100_gb_is_refused_from_its_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("X.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (25_000, 1000, 1000)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="declares 93 GiB"):
        load_data(tmp_path / "huge.npz")


def test_letter_case_plurals_and_one_hot_labels_are_understood():
    data = load_data({"x": np.ones((3, 2, 8)), "Y": np.eye(3)[[2, 0, 1]], "subjects": [7, 7, 9]})
    assert (data.y.tolist(), data.subjects.tolist()) == ([2, 0, 1], ["7", "7", "9"])


def test_mne_epochs_live_and_saved_keep_volts_and_names_and_drop_the_trigger(tmp_path):
    _, x, y = problem(count=10)
    info = mne.create_info(["C3", "C4", "STI"], 64, ["eeg", "eeg", "stim"])
    events = np.stack([np.arange(10) * 64, np.zeros(10, int), y + 769], axis=1)
    epochs = mne.EpochsArray(
        x * 1e-5, info, events, event_id={"left": 769, "right": 770}, verbose=False
    )
    epochs.save(tmp_path / "run-epo.fif", verbose=False)
    for data in (load_data(epochs), load_data(tmp_path / "run-epo.fif")):
        np.testing.assert_allclose(data.read(range(10)), x[:, :2] * 1e-5, rtol=1e-6)
        assert (data.domain.unit, data.domain.sfreq, data.domain.ch_names) == (
            "V",
            64,
            ("C3", "C4"),
        )
        assert (data.classes.names, data.y.tolist()) == (("left", "right"), y.tolist())


def test_a_real_epochs_file_is_audited(real_data):
    path = real_data / "eeg/formats/S001R04-epo.fif"
    epochs = mne.read_epochs(path, verbose=False)
    model = Linear(epochs.get_data().shape[1:], classes=len(epochs.event_id))
    report = audit(model, path, attack="white-box", eps="1uV")
    assert (report.clean.n, report.runs[0].eps) == (len(epochs), pytest.approx(1e-6))
    assert report.runs[0].distortion.linf == pytest.approx(1e-6, rel=1e-3)


def test_the_pool_is_whole_subjects_and_the_test_share_keeps_the_classes():
    data = load_data(simulate_eeg("p300", subjects=10, epochs=30, channels=2))
    rest, pool = split_pool(data, 0.2, stream(0))
    assert len(set(pool.subjects)) == 2 and not set(pool.subjects) & set(rest.subjects)
    used, test = split_share(rest, 0.25, stream(0))
    assert np.bincount(test.y).tolist() == [50, 10]
    assert sorted([*pool.rows, *used.rows, *test.rows]) == list(range(300))


@pytest.mark.parametrize(
    ("paradigm", "times", "rarest"),
    [("p300", 128, 1 / 6), ("ern", 166, 0.29), ("motor", 256, 0.25)],
)
def test_simulated_eeg_is_pink_mixed_and_imbalanced(paradigm, times, rarest):
    data = simulate_eeg(paradigm, subjects=2, epochs=120, channels=8)
    assert data["X"].shape == (240, 8, times)
    assert np.bincount(data["y"]).min() / 240 == pytest.approx(rarest, abs=0.01)
    power = (np.abs(np.fft.rfft(data["X"])) ** 2).mean((0, 1))
    assert power[round(3 * times / 128)] / power[round(30 * times / 128)] == pytest.approx(
        10, rel=0.4
    )
    assert np.corrcoef(data["X"].transpose(1, 0, 2).reshape(8, -1))[0, 1:].max() > 0.4


@pytest.mark.parametrize(
    "labels", [[str(n) for n in range(12)], ["-2", "-1", "8.57", "10", "12.5"], ["02", "9", "10"]]
)
def test_text_labels_that_are_all_numbers_sort_as_numbers_and_survive_prepare(labels):
    names = [f"class {label}" for label in labels]
    fields = {"X": np.ones((len(labels), 2, 8)), "y": labels[::-1], "class_names": names}
    assert load_data(fields).classes.labels == tuple(labels)
    for data in (load_data(fields), load_data(prepare(fields))):
        assert data.y.tolist() == list(range(len(labels)))[::-1]
        assert data.classes.names == tuple(names)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 30), "continuous"),
        (np.linspace(0, 1, 30).astype(str), "continuous"),
        (np.eye(3)[np.arange(30) % 3] + np.eye(3)[[0] * 30] > 0, "multi-label: input 1"),
        ([[0], [0, 1]] * 15, "multi-label"),
        (np.full((30, 2), 0.5), "argmax"),
    ],
)
def test_labels_that_are_not_classes_are_refused_by_name(y, message):
    with pytest.raises(InputError, match=message):
        load_data((np.ones((30, 2, 8)), y))


def test_fractions_that_repeat_are_classes():
    assert load_data((np.ones((6, 2, 8)), [10, 8.57, 12] * 2)).classes.labels == (
        "8.57",
        "10",
        "12",
    )


@pytest.mark.parametrize(
    "options",
    [
        {"resample": 1e12},
        {"resample": 1e308},
        {"resample": 1e-9},
        {"window": (0, 1e12)},
        {"window": (-1e300, 1e300)},
        {"window": (0, 1e-9)},
        {"filter": (1e-12, 30)},
        {"filter": (1, 128 - 1e-11)},
    ],
)
def test_absurd_sizes_are_refused_for_recordings_and_epochs(options):
    epochs = {"X": np.ones((4, 2, 256)), "sfreq": 256}
    for data in (raw_of(), epochs):
        with pytest.raises(InputError, match=f"--{next(iter(options))}"):
            prepare(data, **options)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1000, 1000, 500), "1.0 GiB of memory free"),
        ((10**30, 0, 10**30), "1.0 GiB of memory free"),
        ((100, 100, 100), "4,000,000 bytes, but the file holds only 0"),
    ],
)
def test_a_header_may_not_declare_more_than_the_machine_or_the_file_has(
    tmp_path, monkeypatch, shape, message
):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**30))
    with (tmp_path / "X.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "X.npz", "w") as archive:
        archive.write(tmp_path / "X.npy", "X.npy")
    for name in ("X.npy", "X.npz"):
        with pytest.raises(InputError, match=message):
            load_data(tmp_path / name)


def test_files_are_listed_through_reshaping_and_joining(tmp_path):
    paths = [tmp_path / name for name in ("a.npy", "y.npy", "b.npy")]
    for path, array in zip(paths, (np.ones((2, 3, 8)), [0, 1], np.ones((2, 3, 8))), strict=True):
        np.save(path, array)
    data = load_data(paths[::2], Preparation(pick=("1",), labels=str(paths[1])))
    assert data.take(np.array([0])).files == tuple(paths) and data.shape == (1, 8)


def test_a_folder_or_a_pattern_skips_an_audits_output(tmp_path):
    for name in ("one/a.npz", "audit/runs/0.npz", "audit/journal/0.npz", "one/.b.npz"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / name, X=np.ones((2, 3, 8)))
    (tmp_path / "audit/.lock").touch()
    for data in (tmp_path, f"{tmp_path}/*", f"{tmp_path}/**/*.npz", f"{tmp_path}/**"):
        found = load_data(data)
        assert (len(found), found.files) == (2, (tmp_path / "one/a.npz",))
