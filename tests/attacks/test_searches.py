"""The per-input attacks: known optima, budgets, curves, and models that give nothing away."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from foolmeter import InputError
from foolmeter.attacks.search.prior_weight import full_space_weight, subspace_weight
from foolmeter.core import samples
from tests.toys import Linear, audit, problem, shards

SCORED = ["rgf", "rgf-d", "prgf", "prgf-full", "prgf-average", "square", "gfcs"]
LABELLED = ["rays", "hopskipjump"]
EVERY = [(name, "scores") for name in [*SCORED, "guided"]]
EVERY += [(name, "labels") for name in [*LABELLED, "guided"]]
SIZE, PROBES, COARSE = 268_203, 50, 7_500
ENERGY = 3.5 * COARSE / SIZE


def search(model, x, name, access, **options):
    defaults = {"surrogate": Linear(x.shape[1:], seed=1), "queries": 0, "classes": "0,1"}
    return audit(model, x, attack=name, access=access, **defaults | options)


def distances(model, x, norm):
    """How far each input is from a linear model's boundary."""
    dual = float(model.weight.detach().diff(dim=0).norm(1 if norm == "linf" else 2))
    return np.abs(np.diff(model.logits(x))[:, 0]) / dual


def test_the_weight_of_the_prior_matches_the_published_table():
    cosines = torch.tensor([0.001, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04])
    full, coarse = (
        [0, 0.0091, 0.0132, 0.0248, 1, 1, 1],
        [0, 0.005, 0.0096, 0.0115, 0.0141, 0.0322, 1],
    )
    assert full_space_weight(cosines, SIZE, PROBES).tolist() == pytest.approx(full, abs=6e-5)
    assert subspace_weight(cosines, COARSE, PROBES, ENERGY).tolist() == pytest.approx(
        coarse, abs=6e-5
    )


@given(st.floats(1e-4, 0.1), st.integers(5, 100), st.booleans())
def test_no_other_weight_gives_a_better_estimate(cosine, probes, coarse):
    share = cosine**2
    across, size = (ENERGY / COARSE, COARSE) if coarse else ((1 - share) / (SIZE - 1), SIZE - 1)

    def quality(weight):
        mean = weight * share + (1 - weight) * across
        spread = weight**2 * share + (1 - weight) ** 2 * across / size
        return mean**2 / ((1 - 1 / probes) * spread + mean / probes)

    given = torch.tensor(cosine)
    chosen = (
        subspace_weight(given, COARSE, probes, ENERGY)
        if coarse
        else full_space_weight(given, SIZE, probes)
    )
    grid = np.concatenate([[0], np.geomspace(1e-6, 1, 20_000)])
    assert quality(float(chosen)) >= 0.9999 * quality(grid).max()


@pytest.mark.parametrize(("name", "access"), EVERY)
@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_a_linear_model_is_fooled_near_its_known_optimum_and_never_inside_it(name, access, norm):
    model, x, _ = problem((2, 12), count=24)
    least = distances(model, x, norm)
    eps = float(np.median(least))
    found = shards(search(model, x, name, access, norm=norm, eps=eps, queries_per_input=800))
    fooled = found["status"] == "fooled"
    # Corners, bumps and coarse steps can only come so near to the gradient.
    near = 0.6 if name in ("rays", "square", "rgf-d", "prgf", "prgf-average") else 0.8
    assert fooled[least < near * eps].all() and not fooled[least > 1.0001 * eps].any()
    assert (found["smallest"] >= 0.9999 * least).all()
    seen = found["fooled_at"] > 0
    assert fooled[seen].all() and (found["queries"][seen] == found["fooled_at"][seen]).all()
    assert (found["queries"][~fooled] == 800).all()


@pytest.mark.parametrize(
    ("name", "access", "norm"),
    [
        ("hopskipjump", "labels", "l2"),
        ("hopskipjump", "labels", "linf"),
        ("rays", "labels", "linf"),
        ("square", "scores", "linf"),
        ("guided", "labels", "l2"),
        ("guided", "scores", "linf"),
    ],
)
def test_minimise_spends_the_whole_budget_and_ends_near_the_optimum(name, access, norm):
    model, x, _ = problem((2, 12), count=12)
    report = search(
        model, x, name, access, norm=norm, eps="3sd", queries_per_input=600, minimise=True
    )
    found = shards(report)
    assert (found["queries"] == 600).all() and (found["status"] == "fooled").all()
    assert found[norm] == pytest.approx(found["smallest"], rel=1e-4)
    assert 1 <= np.median(found["smallest"] / distances(model, x, norm)) < 1.25
    assert report.runs[0].smallest.median == pytest.approx(np.median(found["smallest"]))


@pytest.mark.parametrize(("name", "access"), EVERY)
@pytest.mark.parametrize("cap", [2, 7, 65])
def test_the_cap_is_kept_exactly_and_every_row_is_counted(name, access, cap):
    model, x, _ = problem(count=9)
    report = search(model, x, name, access, eps="0.0001sd", queries_per_input=cap)
    assert shards(report)["queries"].tolist() == [cap] * 9
    assert report.results["ledger"]["per_input"] == 9 * cap
    assert report.queries_sent == model.rows <= report.results["most_queries"]


@pytest.mark.parametrize(("name", "access"), EVERY)
def test_a_success_on_an_image_is_seen_on_the_very_image_that_is_judged(name, access):
    model, x, _ = problem((3, 12, 12), count=16)
    found = shards(search(model, x, name, access, norm="l2", eps=1.5, queries_per_input=300))
    seen = found["fooled_at"] > 0
    assert seen.sum() > 3 and (found["status"][seen] == "fooled").all()


def test_one_run_gives_the_curve_that_smaller_budgets_would():
    model, x, y = problem()
    long, short = (
        audit(model, (x, y), attack="square", access="scores", queries_per_input=cap).runs[0]
        for cap in (1000, 100)
    )
    curve = {point["queries"]: point["flip_rate"] for point in long.by_queries_per_input}
    assert curve[100] == short.flip_rate < curve[500] <= curve[1000] == long.flip_rate
    assert long.queries.per_input_mean == long.queries.per_input_total / len(x)


def test_logits_log_probabilities_and_probabilities_give_the_same_attack():
    model, x, _ = problem(classes=3, count=30)
    forms = [lambda s: s, lambda s: s.log_softmax(1), lambda s: s.softmax(1)]
    runs = [
        audit(
            lambda batch, f=form: f(model(torch.tensor(batch)).double()),
            x,
            attack="square",
            access="scores",
        )
        for form in forms
    ]
    assert len({shards(run)["queries"].tobytes() for run in runs}) == 1


@pytest.mark.parametrize(("name", "access"), EVERY)
def test_a_constant_model_ends_soon_with_a_reason_and_is_never_called_robust(name, access):
    _, x, _ = problem(count=6)
    report = search(
        lambda batch: np.tile([0.7, 0.3], (len(batch), 1)), x, name, access, queries_per_input=10**6
    )
    reason = "scores carried no signal" if access == "scores" else "no input of another class"
    assert reason in report.runs[0].failure and reason in repr(report)
    assert report.runs[0].queries.per_input_median < 1000
    assert "inconclusive" in repr(report) and report.robust_balanced_accuracy is None


def test_rounded_scores_are_reported_and_guided_goes_on_by_labels():
    model, x, _ = problem(count=40)

    def rounded(batch):
        return torch.tensor(1000 * model.logits(batch)).softmax(1).numpy().round(2)

    square, guided = (
        search(rounded, x, name, "scores", eps="0.3sd") for name in ("square", "guided")
    )
    assert "scores carried no signal" in repr(square)
    assert guided.runs[0].flip_rate > square.runs[0].flip_rate + 0.1


def test_a_start_is_found_in_the_pool_when_noise_and_all_audited_inputs_are_one_class():
    model, x, y = problem(count=60)

    def wary(batch):
        return np.where(batch.std((1, 2)) > 1.2, 0, model.labels(batch))

    report = audit(
        wary,
        x[y == 0][:5],
        pool=x[y == 1],
        attack=["hopskipjump", "jacobian"],
        queries=16,
        classes="0,1",
    )
    assert np.isfinite(shards(report)["smallest"]).all()


@pytest.mark.parametrize(("name", "access"), [("square", "scores"), ("guided", "labels")])
def test_chance_flips_of_a_random_model_do_not_end_a_search(name, access):
    model, x, _ = problem(count=40)
    rng = np.random.default_rng(0)

    def unsteady(batch):
        return model.logits(batch) * np.where(rng.random((len(batch), 1)) < 0.1, -1, 1)

    found = shards(search(unsteady, x, name, access, eps="0.0001sd", queries_per_input=40))
    assert (found["fooled_at"] > 0).sum() <= 1 and not (found["status"] == "fooled").any()


@pytest.mark.parametrize(("name", "access"), EVERY)
def test_a_target_and_a_band_are_kept_to_and_failed_probes_do_no_harm(name, access):
    model, x, y = problem(classes=3, count=30)

    def flaky(batch):
        return np.where(batch[:, :1, 0] * 1000 % 1 < 0.03, np.nan, model.logits(batch))

    options = {"target": 2, "band": "0-8", "eps": "1sd", "norm": "l2", "queries_per_input": 400}
    data = {"X": x, "y": y, "sfreq": 64}
    report = audit(
        flaky, data, attack=name, access=access, queries=0, surrogate=Linear((3, 64), 3), **options
    )
    assert report.runs[0].target_rate > 0.7
    assert report.runs[0].distortion.leak < 1e-6


def test_a_model_that_takes_only_small_batches_is_attacked_as_hard_as_any():
    model, x, _ = problem(count=80)

    def choosy(batch):
        assert len(batch) <= 10
        return model.logits(batch)

    small, whole = (search(one, x, "square", "scores", eps="0.3sd") for one in (choosy, model))
    assert np.array_equal(shards(small)["queries"], shards(whole)["queries"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attack": "square"}, "--access scores"),
        ({"attack": "gfcs", "access": "scores"}, "--surrogate"),
        ({"attack": "rays", "queries_per_input": 1}, "at least 2"),
        ({"attack": "guided", "jitter": 50}, "--jitter"),
        ({"attack": "noise", "minimise": True}, "per-input attacks"),
    ],
)
def test_what_cannot_run_is_refused_before_any_query(options, message):
    model, x, y = problem()
    with pytest.raises(InputError, match=message):
        audit(model, {"X": x, "y": y, "sfreq": 64}, **options)
    assert model.rows == 0


def test_score_access_to_a_model_of_labels_is_refused():
    model, x, y = problem()
    with pytest.raises(InputError, match="labels only"):
        audit(model.labels, (x, y), attack="square", access="scores")


def test_later_inputs_cost_less_and_a_resumed_run_learns_the_same(tmp_path, monkeypatch):
    model, x, y = problem(count=160)
    monkeypatch.setattr(samples, "VALUES_PER_BATCH", 80 * x[0].size)
    options = {"attack": "guided", "queries": 0, "eps": "0.2sd", "out": tmp_path}
    report = audit(model.labels, (x, y), **options)
    found = shards(report)
    costs = [
        found["queries"][half][found["status"][half] == "fooled"]
        for half in np.split(np.arange(160), 2)
    ]
    assert len(costs[1]) > 30 and costs[1].mean() < 0.6 * costs[0].mean()
    last = tmp_path / report.runs[0].adversarial[1]
    written, model.rows = last.read_bytes(), 0
    last.unlink()
    audit_again = audit(model.labels, (x, y), **options)
    assert last.read_bytes() == written
    ledger, before = audit_again.results["ledger"], report.results["ledger"]
    assert ledger["per_input"] == before["per_input"] and ledger["judging"] > before["judging"]
    assert model.rows == audit_again.queries_sent - report.queries_sent


def test_gfcs_moves_an_image_when_a_tenth_of_eps_is_under_one_grey_level():
    model, x, y = problem((3, 16, 16), count=20)
    options = {"access": "scores", "surrogate": model, "eps": "3/255", "queries_per_input": 12}
    searched, ceiling = audit(model, (x, y), attack=["gfcs", "white-box"], **options).runs
    assert searched.flip_rate == ceiling.flip_rate > 0
