import re

import numpy as np
import pytest

import foolmeter
from foolmeter import InputError
from tests.toys import audit, problem, shards


@pytest.fixture(scope="module")
def report(eeg_model, eeg_file):
    return audit(eeg_model, eeg_file, attack=["synthesis", "noise"], queries=200)


def test_the_page_is_self_contained_and_has_every_part_in_order(report):
    page = report.html()
    parts = ["An attacker changes", "Threat model", "white-box", "worst case per input"]
    parts += [
        "Success against one-off queries",
        "Success against eps",
        "before and after the attack",
        "spectrograms",
    ]
    parts += ["By subject", "Query ledger", "Seeds and versions"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))


def test_every_figure_of_a_run_follows_from_its_shards(report, eeg_file):
    found, run = shards(report), report.runs[0]
    y = np.load(eeg_file)["y"][found["index"]]
    assert run.flip_rate == pytest.approx((found["status"] == "fooled").mean())
    assert run.accuracy == pytest.approx((found["after"] == y).mean())
    assert run.balanced_accuracy == pytest.approx(
        np.mean([(found["after"][y == k] == k).mean() for k in (0, 1)])
    )
    assert run.queries.per_input_total == found["queries"].sum() == len(y)
    assert run.by_queries[-1]["flip_rate"] == run.flip_rate
    assert [point["queries"] for point in run.by_queries] == [100, 200]
    assert sum(report.results["ledger"].values()) == report.queries_sent


def test_a_saved_report_opens_whole(report, tmp_path):
    report.save(tmp_path)
    opened = foolmeter.load_report(tmp_path)
    assert opened.results == report.results
    np.testing.assert_array_equal(shards(opened)["X"], shards(report)["X"])
    assert opened._repr_html_().startswith('<iframe srcdoc="&lt;!doctype')


@pytest.mark.parametrize("shape", [(3, 64), (3, 16, 16)])
def test_users_names_stay_text(cli, tmp_path, shape):
    model, x, y = problem(shape)
    names = ["<script>alert(1)</script>", r"$\bad$ [/red] =cmd()"]
    data = {
        "X": x,
        "y": y,
        "class_names": names,
        "subject": np.array(names)[y],
        "ch_names": [*names, "c"],
    }
    page = audit(model, data, attack="white-box", target=names[0]).html()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_an_unknown_keyword_is_refused_with_the_likely_one():
    with pytest.raises(InputError, match=r"'attacks'\. You may mean: attack"):
        foolmeter.audit(None, None, attacks=["noise"])
