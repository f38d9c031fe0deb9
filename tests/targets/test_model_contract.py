"""The contract of every kind of MODEL: our clean labels are the model's own, on every input."""

import numpy as np
import pytest
import torch

from tests.model_kinds import KINDS, reading_of
from tests.toys import audit, shards

pytestmark = pytest.mark.filterwarnings("ignore")


def clean_labels(case, access):
    """Return the clean label that an audit records for each input, as text."""
    numbers = shards(audit(case.model, case.data, access=access, **case.options))["before"]
    assert numbers.min() >= 0
    classes = reading_of(case.model, case.data, access, **case.options)[0].classes
    return [classes.labels[number] for number in numbers]


@pytest.mark.parametrize("kind", KINDS)
def test_our_labels_are_the_models_own_under_both_kinds_of_access(kind, tmp_path):
    torch.manual_seed(0)
    case = KINDS[kind](tmp_path)
    own = [str(label) for label in np.asarray(case.own).tolist()]
    assert len(set(own)) > 1
    assert clean_labels(case, "labels") == own
    assert clean_labels(case, "scores") == own


@pytest.mark.parametrize("kind", [name for name in KINDS if "SVC" in name or "threshold" in name])
def test_scores_have_a_column_for_each_class_and_point_to_the_decision(kind, tmp_path):
    torch.manual_seed(0)
    case = KINDS[kind](tmp_path)
    reading, x = reading_of(case.model, case.data, **case.options)
    with torch.no_grad():
        scores, labels = reading(x).scores, (reading.decide or reading)(x).labels
    assert scores.shape == (len(x), len(set(case.data[1])))
    assert (scores.argmax(1) == labels).float().mean() > 0.75


@pytest.mark.parametrize(
    "kind", ["LDA", "forest", "binary SVC", "pyriemann pipeline", "search around skorch"]
)
def test_an_estimator_whose_largest_score_wins_needs_no_second_call(kind, tmp_path):
    case = KINDS[kind](tmp_path)
    assert reading_of(case.model, case.data)[0].decide is None


def test_the_decision_passes_through_a_front_and_is_not_asked_for_with_the_scores(monkeypatch):
    case, calls = KINDS["fixed threshold"](None), []
    predict, (x, y) = case.model.predict, case.data
    monkeypatch.setattr(case.model, "predict", lambda x: calls.append(len(x)) or predict(x))
    reading, small = reading_of(case.model, (x / 8, y), input_scale="8")
    calls.clear()
    assert reading(small).scores is not None and not calls
    assert reading.decide(small).labels.tolist() == case.own.tolist() and calls == [len(x)]
