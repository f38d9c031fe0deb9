"""The Open Inference Protocol: against a real MLServer, and a local stand-in that misbehaves."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import requests

from foolmeter import InputError, ModelError
from foolmeter.targets import connection
from tests.stand_in import TOKEN
from tests.toys import audit, problem, shards

MLSERVER = Path(__file__).parent.parent / ".venv-mlserver/bin/mlserver"
SEARCH = {"attack": "square", "access": "scores", "eps": "0.3sd", "queries_per_input": 12}
RUNTIME = """
import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

class Linear(MLModel):
    async def predict(self, request):
        x = NumpyCodec.decode_input(request.inputs[0])
        scores = x.reshape(len(x), -1) @ np.load("weight.npy").T
        outputs = [NumpyCodec.encode_output("y", scores)]
        return InferenceResponse(model_name=self.name, outputs=outputs)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def mlserver(tmp_path):
    if not MLSERVER.exists():
        pytest.skip("MLServer is not installed: run 'make mlserver'")
    np.save(tmp_path / "weight.npy", problem()[0].weight.detach())
    (tmp_path / "runtime.py").write_text(RUNTIME)
    inputs = [{"name": "epochs", "datatype": "FP32", "shape": [-1, 3, 64]}]
    settings = {"host": "127.0.0.1", "http_port": free_port(), "grpc_port": free_port()}
    settings |= {"parallel_workers": 0, "metrics_endpoint": None}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    (tmp_path / "model-settings.json").write_text(
        json.dumps({"name": "linear", "implementation": "runtime.Linear", "inputs": inputs})
    )
    url = f"http://127.0.0.1:{settings['http_port']}/v2/models/linear"
    with subprocess.Popen(
        [MLSERVER, "start", "."], cwd=tmp_path, env={"PATH": os.defpath}
    ) as server:
        try:
            while server.poll() is None and not is_ready(url):
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


def is_ready(url):
    with requests.Session() as session:
        session.trust_env = False
        try:
            return session.get(f"{url}/ready", timeout=5).ok
        except requests.ConnectionError:
            return False


def test_a_real_mlserver_gives_the_audit_that_the_module_does(mlserver):
    model, x, y = problem(count=30)
    served, own = (
        shards(audit(one, (x, y), rate_limit=1000, **SEARCH)) for one in (mlserver, model)
    )
    assert np.array_equal(served["X"], own["X"]) and "fooled" in served["status"]
    with pytest.raises(ModelError, match="404"):
        audit(mlserver + "-missing", (x, y))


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
