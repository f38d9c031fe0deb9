"""The typed results, and their form in results.json."""

import json
import pickle

import pytest

import foolmeter
from foolmeter.evaluation.results import AuditResults, RunResult
from tests.toys import Signs, audit


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    options = {"attack": ["square", "noise"], "access": "scores", "eps": [0.05, 0.1], "target": 1}
    return audit(Signs(), Signs().data(30), out=tmp_path_factory.mktemp("audit"), **options)


def test_results_are_typed_and_can_still_be_read_by_key(report):
    run, stored = report.runs[0], json.loads((report.folder / "results.json").read_text())
    assert isinstance(run, RunResult) and not isinstance(run, dict)
    assert run["queries"]["setup"] == run.queries.setup == 0 and run.get("nothing") is None
    assert run == stored["runs"][0] and report.results == stored
    assert "stops" in run and "stops" not in report.runs[1] and not report.runs[1].stops
    assert pickle.loads(pickle.dumps(run)) == run
    with pytest.raises(AttributeError):
        run.flip_rate = 0


def test_reading_and_writing_lose_nothing_even_of_a_later_version(report):
    later = report.results | {"novelty": [1, {"a": 2}]}
    assert AuditResults(**later).to_json() == later


def test_a_frame_has_a_row_for_each_run_or_each_input(report):
    frame = foolmeter.load_report(report.folder).to_frame()
    assert frame["attack"].tolist() == ["square", "noise"] * 2
    assert frame["target_rate"].tolist() == [run.target_rate for run in report.runs]
    inputs = report.to_frame(per_input=True)
    assert len(inputs) == 4 * 30
    assert (inputs["status"] == "fooled").sum() == round(30 * frame["flip_rate"].sum())
