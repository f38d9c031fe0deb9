"""Finding a twin: other ways to give a model, steps with none, and hard inputs."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from scipy import signal
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.svm import SVC

import foolmeter
from foolmeter.core.errors import InputError
from foolmeter.evaluation.twins import NoTwinError, find_twin, may_have_twin, rows_to_find_twin
from foolmeter.runtime.journal import Journal
from foolmeter.targets.twins import matrices
from foolmeter.targets.twins.registry import REGISTERED
from tests.pretend_mps import PretendMPS
from tests.targets.pipeline_kinds import (
    FLAT,
    LDA,
    PIPELINES,
    POWER,
    TANGENT,
    Step,
    checked_model,
    fit,
    simulated,
    twin_for,
)
from tests.toys import audit, shards

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = simulated(3)


@pytest.fixture(autouse=True)
def no_twin_stays_registered():
    yield
    REGISTERED.clear()


def labels_of(twin, x=X):
    return twin(torch.tensor(x)).argmax(1).tolist()


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_a_bound_method_has_the_twin_of_its_pipeline(method):
    pipeline = fit([*TANGENT, LDA()], X, Y)
    assert labels_of(twin_for(getattr(pipeline, method), X, Y)) == pipeline.predict(X).tolist()


def test_a_twin_stands_behind_the_input_scale_and_stays_out_of_the_network():
    pipeline = fit([POWER, LDA()], X, Y)
    checked, journal = checked_model(pipeline, X / 1e6, Y, input_scale="1e6"), Journal()
    twin = find_twin(checked, torch.tensor(X[:4] / 1e6), journal)
    assert labels_of(twin, X / 1e6) == pipeline.predict(X).tolist()
    assert may_have_twin(checked.reading.model) and checked.reading.model.network is None
    assert journal.rows == {"checks": rows_to_find_twin(checked, 4)}
    assert not may_have_twin(checked_model(lambda x: pipeline.predict(x), X, Y).reading.model)


def test_columns_follow_the_classes_that_the_user_lists():
    pipeline = fit([POWER, LDA()], X, Y)
    twin = twin_for(pipeline, X, Y, "labels", ("2", "0", "1"))
    assert labels_of(twin) == ((pipeline.predict(X) + 1) % 3).tolist()


@pytest.mark.parametrize("access", ["labels", "scores"])
def test_scores_that_are_all_but_equal_in_volts_still_decide(access):
    volts = X * np.float32(1e-6)
    pipeline = fit([Covariances(), MDM("euclid")], volts, Y)
    twin = twin_for(pipeline, volts, Y, access)
    assert labels_of(twin, volts) == pipeline.predict(volts.astype(float)).tolist()


def envelope(x):
    return np.abs(signal.hilbert(x)) ** 2


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([POWER, RandomForestClassifier(3)], "RandomForestClassifier is piecewise constant"),
        ([POWER, BaggingClassifier()], "DecisionTreeClassifier is piecewise constant"),
        ([POWER, BaggingClassifier(SVC())], "BaggingClassifier is piecewise constant"),
        ([Step(np.sign), FLAT, LDA()], r"FunctionTransformer\(sign\) is piecewise constant"),
        ([Step(np.tile, kw_args={"reps": 2}), Step(envelope), POWER, LDA()], "envelope.*register"),
        ([Covariances(), TangentSpace(tsupdate=True), LDA()], "TangentSpace has tsupdate=True"),
        ([Covariances(lambda x: x @ x.T), MDM()], "Covariances uses the estimator"),
    ],
)
def test_a_step_without_a_twin_is_named(steps, message):
    with pytest.raises(NoTwinError, match=message):
        twin_for(fit(steps, X, Y), X, Y)


def test_a_model_whose_labels_are_not_its_twins_is_refused():
    pipeline = fit([POWER, LDA()], X, Y)
    pipeline.predict = lambda x: pipeline.decision_function(x).argmin(1)
    with pytest.raises(NoTwinError, match="labels of Pipeline do not follow"):
        twin_for(pipeline, X, Y, "labels")


@pytest.mark.parametrize(
    ("twin", "message"),
    [(torch.square, "does not give the values"), (lambda x: x.no_such_method(), "AttributeError")],
)
def test_a_registered_twin_that_is_wrong_is_named(twin, message):
    foolmeter.register_twin(envelope, twin)
    with pytest.raises(NoTwinError, match=f"registered for .*envelope.* {message}"):
        twin_for(fit([Step(envelope), POWER, LDA()], X, Y), X, Y)


def test_a_twin_is_registered_for_a_class_and_not_for_an_instance():
    with pytest.raises(InputError, match="Expected the step's class"):
        foolmeter.register_twin(LDA(), torch.abs)


def test_the_example_of_the_manual_gives_its_pipeline_a_twin():
    page, names = (Path(__file__).parents[2] / "docs/how-to/own-twin.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert names["report"].ceiling.flip_rate > 0 and names["report"].findings.no_ceiling is None


@pytest.mark.parametrize("name", ["estimator oas", "estimator lwf", "estimator sch", "FgMDM"])
def test_rank_deficient_epochs_and_repeated_eigenvalues_give_finite_gradients(name):
    twin = twin_for(fit(PIPELINES[name], X, Y), X, Y)
    x = torch.tensor(X[:4])
    x[0] -= x[0].mean(0)
    x[1, 2], x[2], x[3] = 0, 0, 10 * torch.eye(4).repeat(1, 16)
    scores = twin(x.requires_grad_())
    assert scores.isfinite().all()
    assert torch.autograd.grad(scores[:, 0].sum(), x)[0].isfinite().all()


@pytest.mark.parametrize("function", [matrices.logm, matrices.sqrtm, matrices.expm])
def test_matrix_functions_have_the_right_gradient_at_equal_eigenvalues(function):
    root = torch.tensor([1.0, 1.0, 2.0]).double().diag().requires_grad_()
    assert torch.autograd.gradcheck(lambda root: function(root @ root.T), root)


def test_no_gradient_collects_in_the_users_network():
    pipeline = fit(PIPELINES["skorch"], X, Y)
    pipeline[-1].module_.zero_grad()
    twin_for(pipeline, X, Y)(torch.tensor(X, requires_grad=True))[:, 0].sum().backward()
    assert all(w.grad is None and w.requires_grad for w in pipeline[-1].module_.parameters())


@pytest.mark.parametrize("name", ["FgMDM", "numerical steps", "search", "spectrum in NumPy"])
def test_a_twin_works_on_a_device_without_float64(name):
    pipeline = fit(PIPELINES[name], X, Y)
    checked = checked_model(pipeline, X, Y)
    with PretendMPS() as device:
        x = torch.tensor(X).to("mps")
        labels = find_twin(checked, x[:4], Journal())(x).argmax(1).cpu()
    assert labels.tolist() == pipeline.predict(X.astype(float)).tolist() and not device.faults


@pytest.mark.parametrize("attack", ["transfer", "guided", "gfcs"])
def test_a_pipeline_is_a_surrogate(attack):
    own, audited = (fit([*TANGENT, LDA()], X[half::2], Y[half::2]) for half in (0, 1))
    budgets = {"queries": 0, "queries_per_input": 20, "access": "scores", "eps": "0.1sd"}
    report = audit(audited, (X, Y), attack=attack, surrogate=own, **budgets)
    flipped = shards(report)
    assert (flipped["after"] != flipped["before"]).mean() > 0.5


def test_a_generator_trains_against_a_pipeline_and_a_forest_is_refused():
    train = {"steps": 2, "quiet": True}
    generator = foolmeter.train_generator((X, Y), surrogate=fit([*TANGENT, LDA()], X, Y), **train)
    assert generator.training["surrogates"] == ["Pipeline"]
    forest = fit([POWER, RandomForestClassifier(3)], X, Y)
    with pytest.raises(InputError, match=r"cannot be a surrogate, because .*RandomForest"):
        foolmeter.train_generator((X, Y), surrogate=forest, **train)
