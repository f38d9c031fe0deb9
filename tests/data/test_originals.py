"""The readers of the paper's three sets, on files made to their documented layouts."""

from functools import partial

import numpy as np
import pytest

from foolmeter import InputError, reproduce
from foolmeter.data.folders import files_under
from foolmeter.data.originals.common import moving_standard
from foolmeter.data.originals.epfl import EPFL
from foolmeter.data.originals.graz import GRAZ
from foolmeter.data.originals.kaggle import KAGGLE
from tests.originals import write_epfl, write_graz, write_kaggle

BNCI, GDF = partial(write_graz, form="bnci"), partial(write_graz, form="gdf")


def read(original, folder):
    files = files_under(folder)
    return original.read(original.subjects(files, whole=False)[0], files, moving=False)


@pytest.mark.parametrize(
    ("original", "write", "shape", "count", "marked", "seconds"),
    [
        (EPFL, write_epfl, (32, 256), 48, "target", 0.3),
        (KAGGLE, write_kaggle, (56, 260), 30, "error", 0.3),
        (GRAZ, BNCI, (22, 256), 16, "right", 1.0),
        (GRAZ, GDF, (22, 256), 16, "right", 1.0),
    ],
)
def test_epochs_have_the_papers_shape_and_the_right_label_and_timing(
    tmp_path, original, write, shape, count, marked, seconds
):
    write(tmp_path)
    data = read(original, tmp_path)
    assert (len(data), data.shape, len(set(data.subjects))) == (count, shape, 2)
    x, place = data.read(np.arange(count)).numpy(), round(seconds * data.domain.sfreq)
    chosen = data.y == data.classes.names.index(marked)
    assert np.abs(x[chosen, 0].argmax(1) - place).max() <= 1
    assert 2 * np.abs(x[~chosen, 0, place]).max() < x[chosen, 0, place].min() < 200
    assert np.abs(x[:, 1:]).max() < 5


@pytest.mark.parametrize(
    ("write", "gone", "named"),
    [
        (write_epfl, "subject2/session3/*.mat", r"subject2/session3/eeg_\*_epochs.mat"),
        (write_kaggle, "train/Data_S06_Sess04.csv", "Data_S06_Sess04.csv"),
        (write_kaggle, "TrainLabels.csv", "TrainLabels.csv"),
        (BNCI, "A02E.mat", "A02E.gdf or .mat"),
        (GDF, "labels/A01E.mat", "A01E.mat, with the variable classlabel"),
    ],
)
def test_a_missing_file_is_named(tmp_path, write, gone, named):
    write(tmp_path)
    next(tmp_path.glob(gone)).unlink()
    with pytest.raises(InputError, match=named):
        reproduce("eeg", size="smoke", data=tmp_path, quiet=True)


def test_the_full_size_needs_every_subject_and_an_empty_folder_names_all_sets(tmp_path):
    with pytest.raises(InputError, match=r"eeg_\*_epochs.mat.*TrainLabels.csv.*A01T"):
        reproduce("eeg", data=tmp_path, quiet=True)
    BNCI(tmp_path)
    with pytest.raises(InputError, match=r"A03T\.gdf or \.mat.*A09E"):
        reproduce("eeg", size="full", data=tmp_path, quiet=True)


def test_a_recording_that_was_cut_short_is_refused(tmp_path):
    write_kaggle(tmp_path)
    file = tmp_path / "train/Data_S02_Sess02.csv"
    file.write_text("\n".join(file.read_text().splitlines()[:600]))
    with pytest.raises(InputError, match=r"2 feedbacks.*s02_sess02_fb003"):
        read(KAGGLE, tmp_path)


def test_moving_standardisation_follows_its_recurrence():
    x = np.random.default_rng(0).normal(5, 3, 1200)
    mean, variance, wanted = x[:1000].mean(), x[:1000].var(), []
    for value in x[1000:]:
        mean = 0.001 * value + 0.999 * mean
        variance = 0.001 * (value - mean) ** 2 + 0.999 * variance
        wanted.append((value - mean) / variance**0.5)
    assert np.allclose(moving_standard(x[None])[0, 1000:], wanted)
