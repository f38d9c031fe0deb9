"""Audits of a real MLServer on loopback. They skip unless ``make mlserver`` has been run."""

import json
import os
import socket
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import requests
from scipy.special import log_softmax

from foolmeter.core.errors import UnreachableError
from foolmeter.targets import connection
from tests.cluster import wait_for
from tests.toys import audit, problem, shards

MLSERVER = Path(__file__).parents[2] / ".venv-mlserver/bin/mlserver"
SEARCH = {"attack": "square", "access": "scores", "eps": "0.3sd", "queries_per_input": 12}
MODEL, X, Y = problem(count=30, classes=3)
RUNTIME = """
import asyncio, os
import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

class Linear(MLModel):
    async def load(self):
        while os.path.exists("hold-loading"):
            await asyncio.sleep(0.02)
        return True

    async def predict(self, request):
        x = NumpyCodec.decode_input(request.inputs[0])
        scores = (x.reshape(len(x), -1) @ np.load("weight.npy").T).astype(x.dtype)
        if self.name == "masked":
            scores[np.arange(len(x)), scores.argmin(1)] = -np.inf
            scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
        outputs = [NumpyCodec.encode_output("y", scores)]
        return InferenceResponse(model_name=self.name, outputs=outputs)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def call(url, body=None):
    """POST ``body``, or GET without one. Return None if the server is not listening yet."""
    with requests.Session() as session:
        session.trust_env = False
        try:
            return session.request("GET" if body is None else "POST", url, json=body, timeout=60)
        except requests.ConnectionError:
            return None


@pytest.fixture(scope="module")
def mlserver(tmp_path_factory):
    """One server with three models: ``linear``, ``masked`` and ``half``, which is in FP16."""
    if not MLSERVER.exists():
        pytest.skip("MLServer is not installed: run 'make mlserver'")
    folder, datatypes = (
        tmp_path_factory.mktemp("mlserver"),
        {"linear": "FP32", "masked": "FP32", "half": "FP16"},
    )
    np.save(folder / "weight.npy", MODEL.weight.detach())
    settings = {"host": "127.0.0.1", "http_port": free_port(), "grpc_port": free_port()}
    settings |= {"parallel_workers": 0, "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(settings))
    for name, datatype in datatypes.items():
        inputs = [{"name": "epochs", "datatype": datatype, "shape": [-1, 3, 64]}]
        (folder / name).mkdir()
        (folder / name / "runtime.py").write_text(RUNTIME)
        (folder / name / "model-settings.json").write_text(
            json.dumps({"name": name, "implementation": "runtime.Linear", "inputs": inputs})
        )
    root = f"http://127.0.0.1:{settings['http_port']}/v2"
    with subprocess.Popen([MLSERVER, "start", "."], cwd=folder, env={"PATH": os.defpath}) as server:
        try:
            wait_for(lambda: all(call(f"{root}/models/{name}/ready") for name in datatypes))
            yield SimpleNamespace(root=root, folder=folder)
        finally:
            server.kill()


def audit_served(mlserver, name):
    return audit(f"{mlserver.root}/models/{name}", (X, Y), rate_limit=1000, **SEARCH)


def check_same(report, model):
    served, own = shards(report), shards(audit(model, (X, Y), **SEARCH))
    assert np.array_equal(served["X"], own["X"]) and "fooled" in served["status"]
    assert report.runs[0].errors == 0


def test_a_real_mlserver_gives_the_audit_that_the_module_does(mlserver):
    check_same(audit_served(mlserver, "linear"), MODEL)
    with pytest.raises(UnreachableError, match=r"404.*Check the model's name"):
        audit_served(mlserver, "missing")


def test_minus_infinity_arrives_as_null_and_is_read_as_a_score(mlserver):
    def masked(x):
        scores = MODEL.logits(x).copy()
        scores[np.arange(len(x)), scores.argmin(1)] = -np.inf
        return log_softmax(scores, axis=1)

    tensor = {"name": "epochs", "datatype": "FP32", "shape": [1, 3, 64], "data": X[0].tolist()}
    reply = call(f"{mlserver.root}/models/masked/infer", {"inputs": [tensor]})
    assert reply.json()["outputs"][0]["data"].count(None) == 1
    check_same(audit_served(mlserver, "masked"), masked)


def test_fp16_works(mlserver):
    def half(x):
        return np.float16(np.float16(x).reshape(len(x), -1) @ MODEL.weight.detach().numpy().T)

    check_same(audit_served(mlserver, "half"), half)


@pytest.mark.parametrize("status", [404, 400], ids=["unloaded", "loading"])
def test_a_reload_in_mid_audit_changes_nothing_but_the_retries(mlserver, monkeypatch, status):
    """The model goes away before the eighth inference, and comes back once it is waited for."""
    repository, hold = f"{mlserver.root}/repository/models/linear", mlserver.folder / "hold-loading"
    loader = threading.Thread(target=call, args=(f"{repository}/load", {}))
    send, posts = connection.Connection._request, []

    def request(self, path, content=None):
        if content is not None and len(posts) == 7:
            assert call(f"{repository}/unload", {}).ok
            if status == 400:
                hold.touch()
                loader.start()
                wait_for(lambda: call(f"{self.url}/ready").status_code == 400)
        reply = send(self, path, content)
        if content is not None:
            posts.append((reply.status, json.loads(content)["inputs"][0]["shape"][0]))
        elif path == "/ready" and reply.status == status == 400:
            hold.unlink(missing_ok=True)
        elif path == "" and reply.status == 404 and loader.ident is None:
            loader.start()
        return reply

    monkeypatch.setattr(connection.Connection, "_request", request)
    monkeypatch.setattr(connection, "SECONDS_BETWEEN_POLLS", 0.05)
    report = audit_served(mlserver, "linear")
    loader.join()
    check_same(report, MODEL)
    assert [post for post in posts if post[0] != 200] == [
        (status, report.results["ledger"]["retries"])
    ]
    assert report.queries_sent == sum(rows for _, rows in posts)
