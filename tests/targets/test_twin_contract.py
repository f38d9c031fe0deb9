"""The contract of every twin: the model's own labels, and the gradient of its own scores."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import BaggingClassifier

from tests.targets.pipeline_kinds import PIPELINES, fit, simulated, twin_for

pytestmark = pytest.mark.filterwarnings("ignore")
# With more than two classes an SVC's scores count votes, so they have no gradient to compare with.
VOTING = {"Riemannian SVC", "reference and decimation", "search", "normalizer"}
ON_REAL_DATA = ["CSP of two", "xDAWN covariances", "FgMDM of two", "filter bank by union of two"]


def real_margins(pipeline, x, votes):
    """The second class's score less the first's."""
    if votes:
        head = getattr(pipeline[-1], "best_estimator_", pipeline)[-1]
        head.decision_function_shape = "ovo"
        first, second, third = pipeline.decision_function(x).T
        return np.minimum(-first, third) - np.minimum(first, second)
    if not hasattr(pipeline, "decision_function") or isinstance(pipeline[-1], BaggingClassifier):
        return np.diff(np.log(pipeline.predict_proba(x)[:, :2]))[:, 0]
    values = pipeline.decision_function(x)
    return values if values.ndim == 1 else values[:, 1] - values[:, 0]


def assert_contract(name, x, y, access):
    pipeline = fit(PIPELINES[name], x[: len(x) * 2 // 3], y[: len(x) * 2 // 3])
    twin, batch = twin_for(pipeline, x, y, access), torch.tensor(x, requires_grad=True)
    scores = twin(batch)
    assert scores.dtype == torch.float32
    assert scores.argmax(1).tolist() == pipeline.predict(x.astype(float)).tolist()
    (slopes,) = torch.autograd.grad((scores[:, 1] - scores[:, 0]).sum(), batch)
    slopes = slopes.double().numpy()
    assert np.isfinite(slopes).all()
    # Half of the direction is the gradient itself, so that the difference is never near zero.
    along = slopes / np.sqrt((slopes**2).mean((1, 2), keepdims=True))
    size = 1e-3 if name == "skorch" else 1e-6  # only that one computes in float32
    step = size * x.std() * (along + np.random.default_rng(0).standard_normal(x.shape))
    above, below = (real_margins(pipeline, x + s, name in VOTING) for s in (step, -step))
    errors = np.abs((slopes * step).sum((1, 2)) / ((above - below) / 2) - 1)
    # Support vectors lie exactly on kinks of the margins, so only held-out epochs count.
    return errors[len(x) * 2 // 3 :]


@pytest.mark.parametrize("name", PIPELINES)
def test_a_twin_has_the_labels_and_the_gradient_of_its_pipeline(name):
    x, y = simulated(2 if name.endswith("of two") else 3)
    # The probabilities of these distances saturate in microvolts, and are all equal in volts.
    scale = {"distance euclid": 0.1, "distance wasserstein": 0.1, "distance logchol": 0.1}
    access = ("labels", "scores")[list(PIPELINES).index(name) % 2]
    errors = assert_contract(name, x * np.float32(scale.get(name, 1e-6)), y, access)
    assert np.quantile(errors, 0.9) < 0.01


@pytest.mark.parametrize("unit", [1, 1e-6])
@pytest.mark.parametrize("name", ON_REAL_DATA)
def test_the_contract_holds_on_real_epochs_in_microvolts_and_volts(name, unit, real_data):
    data = np.load(real_data / "eeg/motor2.npz")
    errors = assert_contract(name, data["X"][:60] * np.float32(unit), data["y"][:60], "labels")
    assert np.quantile(errors, 0.9) < 0.01
