"""The Open Inference Protocol, against a local stand-in that misbehaves, or acts as Triton."""

import time

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from foolmeter import InputError, ModelError
from foolmeter.core.errors import UnreachableError
from foolmeter.data.load import load_data
from foolmeter.targets import connection
from foolmeter.targets.loading import Loading
from foolmeter.targets.server import load_server
from tests.stand_in import TOKEN
from tests.toys import audit, problem, shards

SEARCH = {"attack": "square", "access": "scores", "eps": "0.3sd", "queries_per_input": 12}


def test_requests_are_batched_and_paced_and_every_retry_is_counted(server, tmp_path):
    _, x, y = problem()
    troubles = {
        2: (429, {"Retry-After": "7"}),
        4: (503, {"Retry-After": "Thu, 01 Jan 1970 00:00:20 GMT"}),
    }
    server.trouble = (troubles | {6: "hang up", 8: (500, {})}).get
    report = audit(server.url + "/infer", (x, y), out=tmp_path)
    gaps = np.diff(server.times)
    assert gaps.min() == pytest.approx(0.1) and (gaps[1], gaps[3]) == pytest.approx((7, 20))
    assert report.queries_sent == server.rows > 30 * server.posts
    assert report.results["ledger"]["retries"] > 0 and report.clean.accuracy == 1
    assert server.tokens == {f"Bearer {TOKEN}"}
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and TOKEN.encode() in f.read_bytes()]


@pytest.mark.parametrize(
    ("trouble", "posts", "message"),
    [
        ((307, {"Location": "/elsewhere"}), 1, "follows no redirect"),
        ((401, {}), 1, "FOOLMETER_TOKEN"),
        ((503, {}), 6, "resumes"),
        ((429, {"Retry-After": "86400"}), 1, "86400 s"),
    ],
)
def test_a_closed_door_ends_the_audit_soon_and_without_the_token(server, trouble, posts, message):
    server.trouble = lambda number: trouble
    with pytest.raises(ModelError, match=message) as caught:
        audit(server.url, problem()[1])
    assert server.posts == posts and "/elsewhere" not in server.paths
    assert TOKEN not in str(caught.value)


def test_a_server_that_is_too_slow_is_given_up(server):
    server.trouble = lambda number: time.sleep(0.1) or "hang up"
    with pytest.raises(ModelError, match="--timeout"):
        audit(server.url, problem()[1], timeout=0.05)


def test_after_a_server_goes_away_the_audit_resumes_and_pays_for_no_answer_twice(server, tmp_path):
    _, x, y = problem(count=40)
    whole = audit(server.url, (x, y), **SEARCH)
    server.posts = server.rows = 0
    server.trouble = lambda number: "hang up" if number > 10 else None
    with pytest.raises(ModelError, match="resumes"):
        audit(server.url, (x, y), out=tmp_path, **SEARCH)
    server.trouble = lambda number: None
    resumed = audit(server.url, (x, y), out=tmp_path, **SEARCH)
    assert np.array_equal(shards(resumed)["X"], shards(whole)["X"]) and resumed.runs[0].errors == 0
    assert resumed.queries_sent == server.rows
    ledger, unbroken = resumed.results["ledger"], whole.results["ledger"]
    assert ledger["per_input"] - unbroken["per_input"] == ledger["retries"] / 5  # the lost request


def test_secrets_are_kept_out_of_urls(server):
    for url in (server.url.replace("//", "//me:pa55@"), server.url + "?key=pa55"):
        with pytest.raises(InputError, match="FOOLMETER_TOKEN") as caught:
            audit(url, problem()[1])
        assert "pa55" not in str(caught.value)
    with pytest.raises(InputError, match="/v2/models/NAME"):
        audit(server.url.removesuffix("/m"), problem()[1])
    assert not server.paths


def test_a_token_is_not_sent_unencrypted_to_another_machine(server, monkeypatch):
    monkeypatch.setattr(connection, "_is_loopback", lambda host: False)
    with pytest.raises(InputError, match="unencrypted"):
        audit(server.url, problem()[1])
    assert not server.paths


def in_process_and_served(server, function, data, **options):
    """Audit ``function`` directly and the server, check that they agree, and return the latter."""
    own, served = (audit(one, data, **SEARCH | options) for one in (function, server.url))
    for name in ("X", "before", "after", "status"):
        np.testing.assert_array_equal(shards(served)[name], shards(own)[name])
    assert served.runs[0].errors == 0 and "fooled" in shards(served)["status"]
    return served


def reload_at(server, post, seconds, refusal, readiness):
    """From POST number ``post``, refuse every request for ``seconds``."""
    until = []

    def reloading():
        return bool(until) and server.now < until[0]

    def trouble(number):
        if number == post:
            until.append(server.now + seconds)
        return refusal if reloading() else None

    server.trouble = trouble
    server.get["/ready"] = lambda: readiness if reloading() else (200, "")
    server.get[""] = lambda: (404, {}) if reloading() and refusal[0] == 404 else (200, {})


@pytest.mark.parametrize(
    ("seconds", "refusal", "readiness"),
    [
        (40, (400, {}), (400, "")),
        (40, (404, {}), (404, "")),
        (40, (500, {}), (503, "")),
        (40, (503, {}), (200, {"ready": False})),
        (0.01, (400, {}), (400, "")),
        (3, (400, {}, {"error": "Model m is not ready yet."}), (200, "")),
        (3, (400, {}, {"error": "'m' version 1 is not at ready state"}), (404, "")),
        (3, (400, {}, {"error": "Request for unknown model: 'm' is not found"}), (200, "")),
    ],
    ids=[
        "400",
        "404",
        "500",
        "503",
        "over at once",
        "MLServer replica",
        "no endpoint",
        "Triton replica",
    ],
)
def test_a_reloading_model_is_waited_for_and_resent_rows_are_counted(
    server, seconds, refusal, readiness
):
    model, x, y = problem(count=20)
    reload_at(server, 8, seconds, refusal, readiness)
    report = in_process_and_served(server, model, (x, y))
    assert report.queries_sent == server.rows and report.results["ledger"]["retries"] > 0


def test_a_model_that_stays_unloaded_stops_the_audit_which_then_resumes(server, tmp_path):
    model, x, y = problem(count=20)
    reload_at(server, 8, 1000, (400, {}), (400, ""))
    with pytest.raises(UnreachableError, match=r"not ready within the --timeout of 60 s.*resumes"):
        audit(server.url, (x, y), out=tmp_path, **SEARCH)
    assert server.posts == 8
    server.now += 1000
    resumed = audit(server.url, (x, y), out=tmp_path, **SEARCH)
    assert np.array_equal(shards(resumed)["X"], shards(audit(model, (x, y), **SEARCH))["X"])
    assert (resumed.runs[0].errors, resumed.queries_sent) == (0, server.rows)


@pytest.mark.parametrize("ready", [200, 404, 403])
@pytest.mark.parametrize(("status", "posts"), [(400, 2), (500, 3)])
def test_inputs_are_blamed_only_if_a_ready_model_keeps_refusing_them(server, ready, status, posts):
    server.trouble, server.get["/ready"] = lambda number: (status, {}), lambda: (ready, "")
    with pytest.raises(ModelError, match=f"answered HTTP {status}") as caught:
        connection.Connection(server.url, 10, 60).infer({"inputs": [{"shape": [1]}]}, 1)
    assert not isinstance(caught.value, UnreachableError) and server.posts == posts


def test_a_page_in_place_of_an_answer_stops_the_audit(server):
    server.trouble = lambda number: (200, {}, "Starting up") if number > 5 else None
    with pytest.raises(UnreachableError, match="Starting up"):
        audit(server.url, problem(count=20)[1], **SEARCH)


def test_a_new_version_in_mid_audit_stops_it(server):
    server.trouble = lambda number: setattr(server, "version", "2" if number > 5 else "1")
    with pytest.raises(UnreachableError, match="from version 1 of the model to version 2"):
        audit(server.url, problem(count=20)[1], **SEARCH)


def as_triton(server, dims, max_batch_size, datatype="FP32", outputs=(("y", "FP32"),)):
    """Triton puts -1 before the configured dims only if ``max_batch_size`` is at least 1."""
    shape = [-1] * (max_batch_size > 0) + list(dims)
    metadata = {
        "inputs": [{"name": "x", "datatype": datatype, "shape": shape}],
        "outputs": [{"name": name, "datatype": kind, "shape": [-1]} for name, kind in outputs],
    }
    server.get[""] = lambda: (200, metadata)
    server.get["/config"] = lambda: (200, {"max_batch_size": max_batch_size})


def shapes_sent(server):
    return {tuple(request["inputs"][0]["shape"]) for request in server.requests}


@pytest.mark.parametrize(
    ("shape", "dims", "sent"),
    [
        ((3, 64), (3, 64), (3, 64)),
        ((3, 64), (3, -1), (3, 64)),
        ((3, 64), (-1, 64), (3, 64)),
        ((3, 64), (192,), (192,)),
        ((3, 64), (1, 3, 64), (1, 3, 64)),
        ((3, 8, 8), (3, 8, 8), (3, 8, 8)),
        ((3, 8, 8), (3, -1, -1), (3, 8, 8)),
    ],
)
def test_a_model_that_takes_one_input_at_a_time_gets_one_in_each_request(server, shape, dims, sent):
    model, x, _ = problem(shape, count=6)
    as_triton(server, dims, 0)
    server.outputs = lambda one: {"y": model.logits(one.reshape(1, *shape))[0]}
    report = in_process_and_served(server, model, x, eps=0.3)
    assert shapes_sent(server) == {sent} and report.queries_sent == server.posts


@pytest.mark.parametrize(
    ("dims", "most", "largest"), [((3, 64), 5, 5), ((5, 3, 64), 0, 5), ((-1, 3, 64), 0, None)]
)
def test_batches_fit_tritons_limit_or_the_models_own_batch_axis(server, dims, most, largest):
    model, x, y = problem(count=12)
    as_triton(server, dims, most)
    report = in_process_and_served(server, model, (x, y))
    sizes = {shape[0] for shape in shapes_sent(server)}
    assert max(sizes) == largest if largest else max(sizes) >= 12
    assert report.queries_sent == server.rows


def test_data_that_fits_neither_reading_of_the_shape_is_refused(server):
    as_triton(server, (4, 64), 0)
    with pytest.raises(InputError, match=r"shape 4×64, but .* 3×64"):
        audit(server.url, problem()[1])


@pytest.mark.parametrize(
    ("given", "returned", "named"),
    [
        ("FP16", "FP32", "FP16"),
        ("FP32", "FP16", "FP16"),
        ("BF16", "FP32", "BF16"),
        ("FP32", "BF16", "BF16"),
    ],
)
def test_half_precision_on_triton_is_refused_by_name_before_any_query(
    server, given, returned, named
):
    as_triton(server, (3, 64), 8, given, [("y", returned)])
    with pytest.raises(InputError, match=f"{named}.*FP32"):
        audit(server.url, problem()[1])
    assert server.posts == 0


def test_naming_the_scores_skips_other_outputs_but_keeps_the_servers_own_decision(server):
    model, x, _ = problem(count=40)

    def outputs(batch):
        logits = model.logits(batch)
        return {"y": logits, "label": np.int64(logits[:, 1] - logits[:, 0] > 1)}

    server.outputs = outputs
    as_triton(server, (3, 64), 64, outputs=[("y", "FP32"), ("label", "INT64"), ("h", "FP16")])
    before = shards(audit(server.url, x, output="y", **SEARCH))["before"]
    assert list(before) == list(outputs(x)["label"]) != list(model.labels(x))


@pytest.mark.parametrize("spelling", [-np.inf, None, "-Infinity"])
def test_a_log_probability_of_minus_infinity_is_a_score(server, spelling):
    model, x, _ = problem(count=20, classes=3)

    def log_probabilities(batch):
        logits = model.logits(batch).copy()
        logits[np.arange(len(logits)), logits.argmin(1)] = -np.inf
        return log_softmax(logits, axis=1)

    def outputs(batch):
        scores = log_probabilities(batch).astype(object)
        scores[scores == -np.inf] = spelling
        return {"y": scores}

    server.outputs = outputs
    in_process_and_served(server, log_probabilities, x)


@pytest.mark.parametrize(
    ("sound", "broken"),
    [
        ([-0.1, -2.35], [np.nan, 0.0]),
        ([-0.1, -2.35], [None, None]),
        ([-0.1, -2.35], [None, -3.0]),
        ([0.9, 0.1], [None, 0.0]),
    ],
    ids=["NaN", "all null", "null for the likeliest class", "overflowed softmax"],
)
def test_any_other_null_or_nan_is_read_as_nan(server, sound, broken):
    server.outputs = lambda batch: {"y": np.array([sound, broken], object)}
    served = load_server(server.url, Loading(torch.device("cpu")))
    served.adapt_to(load_data(problem()[1]))
    assert np.isnan(served(torch.zeros(2, 3, 64))).any(1).tolist() == [False, True]
