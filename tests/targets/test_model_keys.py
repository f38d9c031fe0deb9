"""A model's source key changes with whatever can be seen of it, but not with its use."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import onnx
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from foolmeter.targets import file_keys
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading
from tests.targets.test_model_files import linear_onnx

W, X = np.arange(8.0).reshape(4, 2), np.ones((3, 4), np.float32)


def key(model):
    return load_model(model, Loading(torch.device("cpu"))).source_key


def product(x, w):
    return x @ w


class Holder:
    def __init__(self, w):
        self.weights, self.calls, self.log, self.last = {"w": w}, 0, [], None

    def scores(self, x):
        self.calls, self.last = self.calls + 1, x
        self.log.append(x)
        return x @ self.weights["w"]

    def __call__(self, x):
        return self.scores(x)


class Unregistered(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.w = torch.tensor(w).float()

    def forward(self, x):
        self.last = x
        return x @ self.w


def spying(w):
    last, state = None, {"rows": 0}

    def model(x):
        nonlocal last
        last = state["batch"] = x
        state["rows"] += len(x)
        return x @ w

    return model


def in_globals(w):
    return eval("lambda x: inner(x)", {"inner": eval("lambda x: x @ W", {"W": w})})


def ensemble(w):
    members = [Unregistered(W), Unregistered(w)]
    return lambda x: sum(member(torch.tensor(x)) for member in members)


def forest(w):
    steps = FunctionTransformer(lambda x: x), RandomForestClassifier(2, random_state=0)
    return make_pipeline(*steps).fit(np.tile(w, 2), [0, 0, 1, 1])


def neighbours(w):
    return KNeighborsClassifier(1, algorithm="kd_tree").fit(np.tile(w, 2), [0, 0, 1, 1])


def perceptron(w):
    estimator = MLPClassifier(2, max_iter=1, random_state=0).fit(np.tile(W, 2), [0, 0, 1, 1])
    estimator.coefs_[0] = w
    return lambda x: estimator.predict(x)


BUILDERS = {
    "closure": spying,
    "default": lambda w: lambda x, w=w: x @ w,
    "global": in_globals,
    "partial": lambda w: partial(product, w=w),
    "callable object": Holder,
    "bound method": lambda w: Holder(w).scores,
    "decorated": lambda w: torch.no_grad()(spying(w)),
    "module attribute": Unregistered,
    "modules in a list": ensemble,
    "forest": forest,
    "neighbours": neighbours,
    "estimator in a closure": perceptron,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", BUILDERS)
def test_the_key_follows_the_weights_and_not_the_calls(kind):
    model = BUILDERS[kind](W.copy())
    first = key(model)
    load_model(model, Loading(torch.device("cpu")))(torch.tensor(X))
    assert key(model) == first == key(BUILDERS[kind](W.copy())) != key(BUILDERS[kind](3 * W))


def test_the_key_follows_the_code():
    assert key(lambda x: 300 * x @ W) != key(lambda x: 301 * x @ W)


def test_another_process_gets_the_same_keys():
    script = "from tests.targets.test_model_keys import *\n"
    script += "print(*(key(b(W)) for b in BUILDERS.values()))"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    found = subprocess.check_output([sys.executable, "-Wignore", "-c", script], env=env, text=True)
    with pytest.warns(UserWarning, match="Maximum iterations"):
        assert found.split() == [key(build(W)) for build in BUILDERS.values()]


def test_onnx_external_data_counts(tmp_path):
    keys = []
    for name, weight in {"a": W, "b": W, "c": 3 * W}.items():
        (tmp_path / name).mkdir()
        path = linear_onnx(tmp_path / name / "m.onnx", weight.T, ["n", 4])
        where = {"location": "weights" * 20, "size_threshold": 0}
        onnx.save(onnx.load(path), path, save_as_external_data=True, **where)
        keys.append(key(path))
    assert (tmp_path / "c/m.onnx").read_bytes() == (tmp_path / "a/m.onnx").read_bytes()
    assert keys[0] == keys[1] != keys[2]


def test_files_that_a_python_file_reads_or_imports_count_and_its_log_does_not(tmp_path):
    (tmp_path / "my.py").write_text(
        "import json, pathlib, numpy as np\n"
        "import helper_of_my\n"
        "HERE = pathlib.Path(__file__).parent\n"
        "W, GAIN = np.load(HERE / 'w.npy'), json.loads((HERE / 'gain.json').read_text())\n"
        "LOG = open(HERE / 'calls.txt', 'a', buffering=1)\n"
        "def model(x):\n"
        "    print(len(x), file=LOG)\n"
        "    return helper_of_my.FACTOR * GAIN * x @ W + np.load(HERE / 'bias.npy')\n"
    )
    changes = [
        lambda n: np.save(tmp_path / "w.npy", n * W),
        lambda n: np.save(tmp_path / "bias.npy", np.full(2, n - 1.0)),
        lambda n: (tmp_path / "gain.json").write_text(str(n)),
        lambda n: (tmp_path / "helper_of_my.py").write_text(f"FACTOR = {n}"),
    ]
    for change in changes:
        change(1)
    spec, keys = f"{tmp_path}/my.py:model", []
    for change in changes:
        keys.append(key(spec))
        change(2)
    model = load_model(spec, Loading(torch.device("cpu")))
    np.testing.assert_array_equal(model(torch.tensor(X)), 8 * X @ W + 1)
    assert model.source_key == key(spec) and len({*keys, model.source_key}) == 5


def test_weights_beyond_the_allowance_are_sampled(monkeypatch):
    monkeypatch.setattr(file_keys, "FULL_BYTES", 2**10)
    terabytes = [np.broadcast_to(one, (2**20, 2**20)) for one in (0.0, 1.0)]
    assert key(spying(terabytes[0])) != key(spying(terabytes[1]))
