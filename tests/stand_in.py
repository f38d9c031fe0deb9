"""A local server of the Open Inference Protocol, which misbehaves on request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from foolmeter.targets import connection
from tests.toys import problem

TOKEN = "s3cret-t0ken"


def encoded(name, array):
    """Python's json writes infinities and NaN as bare words, and None as null."""
    datatype = "INT64" if array.dtype.kind == "i" else "FP32"
    return {"name": name, "datatype": datatype, "shape": array.shape, "data": array.tolist()}


@pytest.fixture
def server(monkeypatch):
    """Serve ``model`` on loopback, on a pretend clock, so that waiting takes no time.

    ``trouble`` is given each POST's number. It may return "hang up", or a status with headers and,
    if wanted, a body. ``get`` maps the end of a GET's path to a function that returns a status and
    a body. ``outputs`` turns the request's tensor into the response's arrays, by name.
    """
    state = SimpleNamespace(model=problem()[0], trouble=lambda number: None, posts=0, rows=0)
    state.paths, state.tokens, state.now, state.times = [], set(), 0.0, []
    state.get, state.requests, state.version = {}, [], "1"
    state.outputs = lambda x: {"y": state.model.logits(x)}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = state.get.get(self.path.removeprefix("/v2/models/m"))
            self.answer(*(answer() if answer else (200, {"name": "m"})))

        def do_POST(self):
            state.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            tensor = state.requests[-1]["inputs"][0]
            state.posts, state.rows = state.posts + 1, state.rows + tensor["shape"][0]
            state.times.append(state.now)
            if (trouble := state.trouble(state.posts)) == "hang up":
                return
            if trouble:
                status, headers, body = (*trouble, {"error": self.headers["Authorization"]})[:3]
                self.answer(status, body, headers)
                return
            arrays = state.outputs(np.float32(tensor["data"]).reshape(tensor["shape"]))
            wanted = [one["name"] for one in state.requests[-1].get("outputs", [])] or arrays
            outputs = [encoded(name, arrays[name]) for name in wanted]
            self.answer(200, {"model_version": state.version, "outputs": outputs})

        def answer(self, status, body, headers=()):
            state.paths.append(self.path), state.tokens.add(self.headers["Authorization"])
            self.send_response(status)
            for header in dict(headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    def sleep(seconds):
        state.now += seconds

    clock = SimpleNamespace(sleep=sleep, monotonic=lambda: state.now, time=lambda: 0.0)
    monkeypatch.setattr(connection, "time", clock)
    monkeypatch.setenv("FOOLMETER_TOKEN", TOKEN)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{listener.server_port}/v2/models/m"
        yield state
        listener.shutdown()
