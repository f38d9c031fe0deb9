"""The rate, the gaps, the markers and the subject of a headset's table."""

from pathlib import Path

import numpy as np
import pytest

import foolmeter
from foolmeter import InputError
from foolmeter.data.subjects import subject_of
from tests import recording_files as files

COUNT = 6000
ROWS = np.arange(COUNT)
RNG = np.random.default_rng(0)


def read(folder, stamps, rows=ROWS, heading="timestamps", **options):
    """Read a table whose channel holds each sample's number, with an event every 100 samples."""
    columns = {heading: stamps[rows], "C3": rows, "Marker": (rows % 100 == 50) * 1}
    return foolmeter.prepare(files.write_table(folder, columns), window="0..0.1", **options)


def in_bursts(rate, size):
    return (ROWS // size * size) / rate + RNG.uniform(0, 0.008, COUNT)[ROWS // size]


@pytest.mark.parametrize(
    ("stamps", "rate"),
    [
        ((1.7e9 + ROWS / 256).round(3), 256),
        ((1.7e9 + ROWS / 255.4).round(3), 256),
        (ROWS / 251, 251),
        (ROWS / 333, 333),
        (ROWS / 173.61, 173.61),
        (ROWS * 2.0, 500),
        (1.7e12 + ROWS, 1000),
        (1.7e15 + ROWS * 4000, 250),
        (1.7e12 + 4 * (ROWS + ROWS // 230 + (ROWS % 10 == 4)), 250),
        (ROWS / 250 + RNG.normal(0, 0.002, COUNT), 250),
        (in_bursts(256, 12), 256),
        (in_bursts(250, 120), 250),
        (np.floor(ROWS / 128), 128),
    ],
)
def test_the_rate_is_one_that_the_timestamps_support_and_no_epoch_is_lost(tmp_path, stamps, rate):
    found = read(tmp_path, stamps)
    assert found["sfreq"] == rate and len(found["X"]) >= COUNT // 100 - 1


@pytest.mark.parametrize("sfreq", [None, 256])
@pytest.mark.parametrize(
    ("stamps", "is_lost"),
    [
        ((ROWS / 256).round(3), ROWS // 12 % 42 == 5),
        ((ROWS / 256).round(3), ROWS // 12 % 7 == 5),
        ((ROWS / 256).round(3), (ROWS > 1055) & (ROWS < 4000)),
        (ROWS / 256 - 500 * (ROWS > 1055), ROWS == 1056),
        (in_bursts(256, 12), ROWS // 12 % 400 == 5),
    ],
)
def test_lost_samples_change_no_rate_and_lie_within_no_epoch(tmp_path, stamps, is_lost, sfreq):
    found = read(tmp_path, stamps, ROWS[~is_lost], sfreq=sfreq)
    whole = [start for start in ROWS[50::100] if not is_lost[start : start + 26].any()]
    assert found["sfreq"] == 256 and found["X"][:, 0, 0].tolist() == whole


@pytest.mark.parametrize("share", [0.01, 0.023, 0.1])
@pytest.mark.parametrize("size", [1, 12])
@pytest.mark.parametrize("bursts", [False, True])
def test_random_losses_give_the_true_rate_or_a_question(tmp_path, share, size, bursts):
    kept = np.random.default_rng(1).uniform(size=COUNT)[ROWS // size] > share
    stamps = in_bursts(256, 12) if bursts and size > 1 else (ROWS / 256).round(3)
    try:
        assert read(tmp_path, stamps, ROWS[kept])["sfreq"] == 256
    except InputError as error:
        assert "--sfreq" in str(error)


@pytest.mark.parametrize(
    "stamps", [ROWS, np.zeros(COUNT), -ROWS / 256, 1.7e9 + ROWS / 2, in_bursts(237, 12)]
)
def test_timestamps_that_support_no_rate_ask_for_it(tmp_path, stamps):
    with pytest.raises(InputError, match="--sfreq"):
        read(tmp_path, stamps)
    assert read(tmp_path, stamps, sfreq=100)["X"].shape == (60, 1, 10)


@pytest.mark.parametrize("sfreq", [None, 256])
def test_mind_monitor_at_intervals_is_no_raw_eeg(tmp_path, sfreq):
    path, _ = files.mind_monitor(tmp_path, 1.7e9 + np.arange(files.LENGTH) / 2)
    with pytest.raises(InputError, match=r"every 0\.5 s.*Constant"):
        foolmeter.prepare(path, sfreq=sfreq)


def test_a_stated_rate_must_not_be_contradicted(tmp_path):
    with pytest.raises(InputError, match=r"256 Hz, and --sfreq as 128.*--resample"):
        foolmeter.prepare(files.emotiv(tmp_path)[0], sfreq=128)


def test_the_column_of_markers_can_be_chosen(tmp_path):
    columns = files.signal_columns() | {"Marker0": files.TRIGGER, "Marker1": 2 * files.TRIGGER}
    path = files.write_table(tmp_path, columns, "Sampling rate: 256 Hz\n")
    with pytest.raises(InputError, match=r"Marker0, Marker1.*--markers"):
        foolmeter.prepare(path)
    found = foolmeter.prepare(path, markers="marker1")
    assert (found["X"].shape, found["y"].tolist()) == ((5, 4, 256), [2, 4, 4, 2, 4])
    path = files.write_table(tmp_path, files.signal_columns() | {"cue": files.TRIGGER})
    assert foolmeter.prepare(path, markers="cue", sfreq=256)["X"].shape == (5, 4, 256)


@pytest.mark.parametrize("line", [2, 1500])
def test_a_row_with_too_many_cells_is_named_and_a_second_header_is_skipped(tmp_path, line):
    path = files.muselsl(tmp_path)[0]
    lines, wanted = path.read_text().splitlines(keepends=True), foolmeter.prepare(path)["X"]
    path.write_text("".join([*lines[: line - 1], lines[0], *lines[line - 1 :]]))
    assert np.array_equal(foolmeter.prepare(path)["X"], wanted)
    path.write_text("".join([*lines[: line - 1], "1,2,3,", *lines[line - 1 :]]))
    with pytest.raises(InputError, match=f"Line {line} .* more cells"):
        foolmeter.prepare(path)


@pytest.mark.parametrize(
    ("path", "subject"),
    [
        ("study/subject0002/session001/recording.csv", "0002"),
        ("study/sub-anna/ses-1/eeg/run.edf", "anna"),
        ("study/Participant 7/day2/s1_rest.csv", "7"),
        ("study/P03/day1/run.csv", "P03"),
        ("subject_data/S001R04.edf", "S001"),
        ("sub-01/sub-02_task-mi.edf", "02"),
        ("subjects/subset2/run.csv", None),
    ],
)
def test_a_subject_comes_from_the_file_or_its_folders(path, subject):
    assert subject_of(Path("/", path)) == subject


def test_a_last_row_that_was_cut_short_is_left_out_but_any_other_is_refused(tmp_path):
    rows = [f"{n / 256:.6f},{n},{-n},{int(n % 100 == 50)}" for n in range(1000)]
    path = tmp_path / "stopped.csv"
    path.write_text("\n".join(["timestamps,C3,C4,Marker", *rows, "3.906250,10"]))
    found = foolmeter.prepare(path, window="0..0.1")
    assert found["sfreq"] == 256 and found["X"][:, 0, 0].tolist() == list(range(50, 1000, 100))
    path.write_text("\n".join(["timestamps,C3,C4,Marker", "0,10", *rows]))
    with pytest.raises(InputError, match=r"Line 2 .* a blank under C4"):
        foolmeter.prepare(path)
