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


@pytest.fixture
def server(monkeypatch):
    """``trouble`` gets each POST's number, and may return a status with headers. No time passes."""
    state = SimpleNamespace(model=problem()[0], trouble=lambda number: None, posts=0, rows=0)
    state.paths, state.tokens, state.now, state.times = [], set(), 0.0, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"name": "m"})

        def do_POST(self):
            tensor = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"][0]
            state.posts, state.rows = state.posts + 1, state.rows + tensor["shape"][0]
            state.times.append(state.now)
            if (trouble := state.trouble(state.posts)) == "hang up":
                return
            if trouble:
                self.answer(trouble[0], {"error": self.headers["Authorization"]}, trouble[1])
                return
            scores = state.model.logits(np.float32(tensor["data"]).reshape(tensor["shape"]))
            output = {
                "name": "y",
                "datatype": "FP32",
                "shape": scores.shape,
                "data": scores.tolist(),
            }
            self.answer(200, {"outputs": [output]})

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
