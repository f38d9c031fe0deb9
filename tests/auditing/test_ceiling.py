"""The ceiling in an audit: for modules, pipelines and ONNX files, or why there is none."""

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import foolmeter
from foolmeter import InputError
from foolmeter.attacks import Attack
from tests.toys import Signs, audit, shards

QUICK = {"attack": None, "queries": 0, "queries_per_input": 3}
NAMES = ["Fz", "C3..", "EEG Cz", "C4", "Pz", "O1", "O2", "T7"]


@pytest.fixture(scope="module")
def epochs():
    """Only the power at C3 tells the classes apart."""
    rng = np.random.default_rng(0)
    y, x = np.arange(160) % 2, 10 * rng.standard_normal((160, 8, 64)).astype(np.float32)
    x[y == 1, 1] *= 2
    return {"X": x, "y": y, "sfreq": 64, "unit": "uV", "ch_names": NAMES}


@pytest.fixture(scope="module")
def csp(epochs):
    from mne.decoding import CSP

    return make_pipeline(CSP(2), LinearDiscriminantAnalysis()).fit(
        epochs["X"].astype(float), epochs["y"]
    )


def test_a_pipeline_gets_a_ceiling_distances_and_a_map_by_default(csp, epochs):
    report = audit(csp, epochs, eps="5uV", limit=40, fail_under=0.5, **QUICK)
    ceiling, found = report.ceiling, report.findings
    assert ceiling.flip_rate > report.worst_case[0].flip_rate and found.no_ceiling is None
    assert found.ledger.white_box == 0 and found.queries_sent <= found.most_queries
    assert NAMES[np.argmax(found.sensitivity.by_channel)] == "C3.."

    shard = dict(np.load(report.folder / ceiling.adversarial[0]))
    assert (csp.predict(shard["X"].astype(float)) == shard["after"]).all()
    right = np.sort(shard["smallest"][shard["before"] == shard["y"]])
    assert ceiling.smallest.half_fall_at == pytest.approx(right[(len(right) - 1) // 2])
    curve = [point.robust_balanced_accuracy for point in ceiling.by_distance]
    assert curve == sorted(curve, reverse=True) and curve[0] > 0.9 and curve[-1] == 0

    assert f"half of the right answers fall at {ceiling.smallest.half_fall_at:.3g} uV".replace(
        "uV", "µV"
    ) in repr(report)
    assert "own gradients" in repr(report)
    page = report.html()
    assert "Where the model is weak" in page and "Robust balanced accuracy against eps" in page


def test_named_white_box_counts_in_the_gate_and_workers_agree(csp, epochs):
    options = {"eps": "7uV", "limit": 20, "fail_under": 0.5, "attack": ["guided", "white-box"]}
    here, shared = (
        audit(csp, epochs, workers=n, queries=0, queries_per_input=3, **options) for n in (None, 1)
    )
    assert here.passed is False and "By queries alone" in repr(here)
    assert shards(here, 1)["after"].tolist() == shards(shared, 1)["after"].tolist()
    assert shared.queries_sent <= shared.findings.most_queries


def test_an_attack_that_only_queries_is_never_shown_the_twin(csp, epochs):
    seen = []

    class Curious(Attack):
        def perturb(self, batch):
            seen.append((batch.resources.white_box, batch.resources.surrogates))
            return torch.ones_like(batch.x)

    assert audit(csp, epochs, attack=Curious(), limit=10).ceiling is not None
    assert set(seen) == {(None, ())}


def test_an_onnx_file_has_the_ceiling_of_its_module(tmp_path):
    model = Signs()
    x, y = model.data(60)
    torch.onnx.export(model.module(), (torch.tensor(x),), tmp_path / "m.onnx", verbose=False)
    report = audit(tmp_path / "m.onnx", (x, y), eps=0.05, **QUICK)
    assert report.ceiling.robust_balanced_accuracy == model.true_robustness(x, y, 0.05)


def test_without_a_ceiling_the_report_says_why_and_the_rest_runs():
    model = Signs()
    x, y = model.data(60)
    forest = RandomForestClassifier(5, random_state=0).fit(x.reshape(60, -1), y)
    for given, options, reason in [
        (model, QUICK, "can only be queried"),
        (forest, QUICK, "RandomForestClassifier"),
        (model.module(), {}, "Add --attack white-box"),
    ]:
        report = audit(given, (x, y), **options)
        assert report.ceiling is None and report.runs[0].flip_rate is not None
        assert "There is no white-box ceiling, because" in repr(report) and reason in repr(report)
    with pytest.raises(InputError, match=r"white-box cannot run.*RandomForestClassifier"):
        foolmeter.audit(forest, (x, y), attack="white-box", quiet=True)


class Picky(torch.nn.Module):
    """Raises on any value beyond ``limit``, and with ``gradients=False`` on a batch with those."""

    def __init__(self, limit, gradients=True):
        super().__init__()
        self.inner, self.limit, self.gradients = Signs().module(), limit, gradients

    def forward(self, x):
        if x.abs().max() > self.limit or (x.requires_grad and len(x) > 1 and not self.gradients):
            raise ValueError("out of range")
        return self.inner(x)


def test_a_model_that_raises_beyond_eps_keeps_its_ceiling_and_gets_no_distances():
    x, y = Signs().data(60)
    x = x.clip(-1, 1)
    report = audit(Picky(1.011), (x, y), eps=0.01, attack="white-box", minimise=True)
    exact = Signs().true_robustness(x, Signs()(x).argmax(1), 0.01)
    assert report.ceiling.flip_rate == pytest.approx(1 - exact, abs=0.02)
    assert not report.ceiling.by_distance and "fall at" not in repr(report)


def test_a_model_that_raises_under_white_box_never_passes():
    report = audit(Picky(99, gradients=False), Signs().data(60), attack="white-box", fail_under=0.1)
    assert report.passed is False and report.runs[0].errors == 60 and "out of range" in repr(report)
