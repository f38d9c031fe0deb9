"""The forms in which users bring a model and its labels."""

import copy

import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from foolmeter import InputError
from tests.toys import audit, problem, shards

FORMS = {
    "logits": lambda z: z,
    "log-probabilities": lambda z: log_softmax(z, axis=1),
    "probabilities": lambda z: softmax(z, axis=1),
    "a tensor": torch.from_numpy,
    "labels": lambda z: z.argmax(1),
    "a column of labels": lambda z: z.argmax(1)[:, None],
    "labels as floats": lambda z: z.argmax(1).astype(float),
    "a list": lambda z: z.argmax(1).tolist(),
}
BINARY_FORMS = {
    "one sigmoid column": lambda z: expit(np.diff(z)),
    "one logit": lambda z: np.diff(z)[:, 0],
    "booleans": lambda z: z.argmax(1) == 1,
}


@pytest.mark.parametrize(("classes", "forms"), [(2, FORMS | BINARY_FORMS), (3, FORMS)])
def test_every_form_of_output_gives_the_same_audit(classes, forms):
    model, x, y = problem(classes=classes)
    found = {}
    for name, form in forms.items():
        report = audit(
            lambda batch, form=form: form(model.logits(batch)), (x, y[:, None]), eps="1sd"
        )
        assert report.clean.accuracy == 1, name
        found[name] = shards(report)["after"].tolist()
    assert all(after == found["logits"] != y.tolist() for after in found.values())


@pytest.mark.parametrize("labels", [(769, 770), (1, 2), ("9.25", "11.25"), (1.0, 2.0), (-1, 1)])
def test_any_labels_work_and_clean_accuracy_is_the_estimators_own_score(labels):
    _, x, y = problem()
    y = np.array(labels)[y]
    flatten = FunctionTransformer(lambda batch: batch.reshape(len(batch), -1))
    pipeline = make_pipeline(flatten, LogisticRegression()).fit(x[:60], y[:60])
    for model in (pipeline, pipeline.predict, pipeline.predict_proba):
        assert audit(model, (x, y)).clean.accuracy == pytest.approx(pipeline.score(x, y))


def test_classes_says_what_each_column_or_index_stands_for():
    model, x, y = problem()
    names = np.array(["rest", "move"])[y]
    assert audit(model, (x, names)).clean.accuracy == 0
    assert audit(model, (x, names), classes="rest,move").clean.accuracy == 1
    assert audit(model.labels, (x, names), classes=["rest", "move"]).clean.accuracy == 1


@pytest.mark.parametrize(
    ("form", "shift", "options", "message"),
    [
        ("labels", 769, {}, "answers 0, 1, 2, and the known labels are 769"),
        ("logits", 0, {"classes": "0,1"}, "names 2 classes"),
        ("logits", 0, {"classes": "0,1,5"}, "does not know: 2"),
        ("logits", 0, {"classes": "0,1,1"}, "each once"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(form, shift, options, message):
    model, x, y = problem(classes=3)
    with pytest.raises(InputError, match=message):
        audit(getattr(model, form), (x, y + shift), **options)


def test_labels_1_and_2_for_three_columns_are_ambiguous_but_0_and_2_are_not():
    model, x, y = problem(classes=3)
    with pytest.raises(InputError, match="--classes"):
        audit(model, (x[y > 0], y[y > 0]))
    assert audit(model, (x[y != 1], y[y != 1])).clean.accuracy == 1


def test_flips_need_no_labels():
    model, x, _ = problem()
    for form in (model.logits, model.labels):
        report = audit(form, x, eps="1sd")
        assert report.clean.accuracy is None
        assert 0.1 < report.runs[0].flip_rate < 0.5


def test_a_module_in_train_mode_is_audited_as_in_eval_mode_and_left_as_it_was():
    _, x, y = problem()
    torch.manual_seed(0)
    module = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), nn.Flatten(), nn.Linear(192, 2))
    module[2].eval()
    state = copy.deepcopy(module.state_dict())
    reports = [audit(m, (x, y), attack="white-box") for m in (module, copy.deepcopy(module).eval())]
    np.testing.assert_array_equal(*(shards(report)["X"] for report in reports))
    assert [layer.training for layer in module] == [True, True, False, True]
    assert all(weight.grad is None and weight.requires_grad for weight in module.parameters())
    torch.testing.assert_close(module.state_dict(), state)


def test_a_module_that_wants_a_plane_or_float64_works():
    model, x, y = problem()
    planar = nn.Sequential(nn.BatchNorm2d(1, eps=1e-12), copy.deepcopy(model))
    expected = audit(model, (x, y), attack="white-box").runs[0].flip_rate
    for module in (planar, model.double()):
        assert audit(module, (x, y), attack="white-box").runs[0].flip_rate == expected


def test_a_function_that_alters_its_batch_harms_nothing():
    model, x, y = problem()

    def careless(batch):
        labels = model.labels(batch)
        batch *= 0
        return labels

    assert np.abs(shards(audit(careless, (x, y), eps=0.25))["X"] - x).max() == pytest.approx(0.25)


def test_an_attack_that_needs_what_was_not_given_is_refused_before_any_query():
    model, x, y = problem()
    for attack, message in [
        ("white-box", "torch module"),
        ("fgsm", "--surrogate"),
        ("wgap", "--generator"),
    ]:
        with pytest.raises(InputError, match=message):
            audit(model.labels, (x, y), attack=attack)
    assert model.rows == 0


@pytest.mark.parametrize(("codes", "fitted"), [((1, 2), False), ((769, 770), True)])
def test_classes_renames_the_models_own_labels_in_order(codes, fitted):
    from sklearn.linear_model import RidgeClassifier

    linear, x, y = problem(shape=(1, 8))
    model = RidgeClassifier(1e-6).fit(x[:, 0], np.array(codes)[y])
    given = model if fitted else lambda batch: linear.labels(batch) + 1
    report = audit(given, (x, np.array(["right", "left"])[y]), classes="right,left")
    assert report.clean.accuracy > 0.9
