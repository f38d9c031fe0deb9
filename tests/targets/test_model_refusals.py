"""Models that cannot be audited as given are refused, with the cause and the fix."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foolmeter
from foolmeter import InputError
from tests import model_kinds as kinds
from tests.toys import audit, problem

X, Y = kinds.noisy(3)
FLAT = X.reshape(len(X), -1)


@pytest.mark.parametrize("pack", [lambda f, z: (-z, z), lambda f, z: {"0": -z, "1": z}])
@pytest.mark.parametrize("as_function", [False, True])
def test_outputs_that_could_each_be_the_scores_are_listed_and_one_can_be_named(pack, as_function):
    case = kinds.returning(pack, as_function)
    data = X, case.own.numpy()
    with pytest.raises(InputError, match=r"outputs: 0, 1 \(of size 3, 3.*--output"):
        audit(case.model, data)
    with pytest.raises(InputError, match=r"no output 'z'.*0, 1"):
        audit(case.model, data, output="z")
    assert audit(case.model, data, output="1").clean.accuracy == 1


def test_regressors_are_refused_however_they_are_wrapped(tmp_path):
    ridge = Ridge().fit(FLAT, Y)
    search = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {}, cv=2).fit(FLAT, Y)
    onnx_file = kinds.exported(tmp_path, kinds.Kind(ridge, None, None)).model
    for model in (ridge, ridge.predict, search, onnx_file):
        with pytest.raises(InputError, match="is a regressor"):
            audit(model, (X, Y))


def test_multi_label_models_are_refused_by_name():
    torch.manual_seed(0)
    multi_hot = FLAT[:, :3] > 0
    models = [
        kinds.Returning(lambda f, z: z.sigmoid()),
        lambda x: (x[:, 0, :3] > 0).astype(int),
        RandomForestClassifier(2).fit(FLAT, multi_hot),
        OneVsRestClassifier(LogisticRegression()).fit(FLAT, multi_hot),
    ]
    for model in models:
        with pytest.raises(InputError, match="multi-label"):
            audit(model, (X, Y))


def test_similarities_between_0_and_1_are_scores_and_not_multi_label():
    model, x, y = problem(classes=3)

    def correlations(batch):
        logits = model.logits(batch)
        return 0.35 + 0.1 * np.tanh(logits / 10) + 0.2 * (logits == logits.max(1, keepdims=True))

    assert audit(correlations, (x, y)).clean.accuracy == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": False}, "no trained classifier head"),
        ({"problem_type": "multi_label_classification"}, "multi-label"),
        ({"problem_type": "regression"}, "regressor"),
    ],
)
def test_a_checkpoint_that_is_no_classifier_is_refused(tmp_path, options, message):
    case = kinds.saved_by_transformers(tmp_path, kinds.processor_named("ConvNext"), **options)
    with pytest.raises(InputError, match=message):
        audit(case.model, case.data)


def test_a_timm_folder_needs_a_head_and_is_not_unpickled_unasked(tmp_path):
    import timm
    from timm.models._hub import save_for_hf

    data = kinds.pictures(tmp_path, count=2)[0]
    for classes, safe, message in [(0, True, "no classifier head"), (2, False, "--allow-pickle")]:
        network = timm.create_model("test_resnet", num_classes=classes)
        save_for_hf(network, folder := tmp_path / str(classes), safe_serialization=safe)
        with pytest.raises(InputError, match=message):
            audit(folder, data)
    assert kinds.reading_of(folder, data, allow_pickle=True)[0].classes.labels == ("0", "1")


def test_a_saved_model_takes_only_its_own_electrodes_in_any_spelling(tmp_path):
    _, x, y = problem((4, 64))
    path, names = tmp_path / "m.safetensors", ["O1", "O2", "T7", "FCz"]
    foolmeter.train("shallow", {"X": x, "y": y, "ch_names": names}, path, epochs=1, quiet=True)
    reading, _ = kinds.reading_of(path, {"X": x, "ch_names": ["O1..", "o2", "EEG T7", "Fcz."]})
    assert reading.model.ch_names == tuple(names)
    for given, message in [
        (["E1", "E2", "E3", "E4"], "O1, O2, T7, FCz, but .* E1, E2, E3, E4"),
        (["O1", "O2", "T7", "T8"], "trained on the channels"),
        (["O2..", "O1..", "T7..", "Fcz."], "another order"),
    ]:
        with pytest.raises(InputError, match=message):
            kinds.reading_of(path, {"X": x, "ch_names": given})
