"""Seeds, interruptions, and folders that are used again."""

import errno
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

from foolmeter import InputError, load_report
from foolmeter.auditing.identity import SAMPLES_PER_RUN
from tests.toys import Linear, audit, problem

OPTIONS = {"attack": ["jacobian", "noise"], "queries": 120}


def shard_bytes(report):
    return [(report.folder / name).read_bytes() for run in report.runs for name in run.adversarial]


def test_the_same_seed_gives_the_same_bytes_and_another_seed_does_not():
    model, x, y = problem()
    first, second, other = (audit(model, (x, y), seed=seed, **OPTIONS) for seed in (3, 3, 4))
    assert shard_bytes(first) == shard_bytes(second) != shard_bytes(other)


MODEL_FILE = """
import os, signal
from pathlib import Path

def model(x):
    log = Path(__file__).with_name("rows")
    with log.open("a") as file:
        file.write("." * len(x))
    if log.stat().st_size > int(os.environ.get("DIE_AFTER", 10**9)):
        os.kill(os.getpid(), signal.SIGKILL)
    return (x[:, 0].mean(1) > 0).astype(int)
"""


def test_a_killed_audit_resumes_to_the_same_results_and_hides_no_query(tmp_path):
    _, x, _ = problem(count=300)
    np.savez(data := tmp_path / "data.npz", X=x)
    (tmp_path / "model.py").write_text(MODEL_FILE)
    spec, log = f"{tmp_path}/model.py:model", tmp_path / "rows"
    whole = audit(spec, data, attack="jacobian", queries=120)
    log.unlink()
    checks, clean, first_set = whole.results["ledger"]["checks"], 240, 60
    command = [sys.executable, "-m", "foolmeter", "audit", spec, data, "--attack", "jacobian"]
    command += ["--queries", "120", "--out", tmp_path / "audit"]
    killed = subprocess.run(
        command, env={"DIE_AFTER": str(checks + clean + first_set)}, check=False
    )
    assert killed.returncode == -9
    sent = log.stat().st_size
    resumed = audit(spec, data, attack="jacobian", queries=120, out=tmp_path / "audit")
    assert shard_bytes(resumed) == shard_bytes(whole)
    assert log.stat().st_size - sent == whole.queries_sent - clean - first_set
    assert resumed.queries_sent == log.stat().st_size


def test_finished_work_is_not_queried_again(tmp_path):
    model, x, y = problem()
    first = audit(model.labels, (x, y), out=tmp_path, **OPTIONS)
    model.rows = 0
    again = audit(model.labels, (x, y), out=tmp_path, **OPTIONS)
    assert model.rows == first.results["ledger"]["checks"] + SAMPLES_PER_RUN * len(first.runs)
    assert again.queries_sent == first.queries_sent + model.rows
    assert again.runs == first.runs
    assert not list(tmp_path.glob("results-*"))


@pytest.mark.parametrize("change", ["eps", "model", "data", "labels"])
def test_old_results_are_neither_reused_nor_destroyed(tmp_path, change):
    model, x, y = problem()
    old = audit(model.labels, (x, y), out=tmp_path, eps="1sd")
    old_bytes = shard_bytes(old)
    function = Linear((3, 64), seed=1).labels if change == "model" else model.labels
    data = x[::-1] if change == "data" else x, 1 - y if change == "labels" else y
    eps = "2sd" if change == "eps" else "1sd"
    new = audit(function, data, out=tmp_path, eps=eps)
    assert shard_bytes(new) == shard_bytes(audit(function, data, eps=eps)) != old_bytes
    (earlier,) = tmp_path.glob("results-*.json")
    assert json.loads(earlier.read_text()) == old.results
    assert shard_bytes(load_report(earlier)) == old_bytes
    assert len(list(tmp_path.glob("report*.html"))) == 2


def test_a_folder_in_use_is_refused(tmp_path):
    model, x, y = problem()
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another audit is running"):
        audit(model, (x, y), out=tmp_path)
    assert model.rows == 0


@pytest.mark.parametrize("fault", ["ctrl-c", "full disk"])
def test_an_interrupted_search_resumes_without_paying_twice(tmp_path, monkeypatch, fault):
    model, x, y = problem(count=40)
    options = {"attack": "square", "access": "scores", "queries_per_input": 20}

    def scores(batch):
        if fault == "ctrl-c" and model.rows > limit:
            raise KeyboardInterrupt
        return model.logits(batch)

    def no_space(_):
        if fault == "full disk" and model.rows > limit:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    limit = np.inf
    whole = audit(scores, (x, y), **options)
    model.rows, limit = 0, 500
    with pytest.raises((KeyboardInterrupt, OSError)):
        audit(scores, (x, y), out=tmp_path, **options)
    assert not list(tmp_path.rglob("*.part"))
    limit = np.inf
    resumed = audit(scores, (x, y), out=tmp_path, **options)
    assert shard_bytes(resumed) == shard_bytes(whole)
    assert model.rows <= whole.queries_sent + whole.results["ledger"]["checks"] + len(x)


def test_a_search_behind_a_random_defence_resumes_to_the_same_bytes(tmp_path):
    model, x, y = problem(count=20)
    options = {"attack": "square", "access": "scores", "queries_per_input": 30}
    options |= {"defence": "shift:20", "sfreq": 100}

    def scores(batch):
        if model.rows > limit:
            raise KeyboardInterrupt
        return model.logits(batch)

    limit = np.inf
    whole = audit(scores, (x, y), **options)
    model.rows, limit = 0, whole.queries_sent - 500
    with pytest.raises(KeyboardInterrupt):
        audit(scores, (x, y), out=tmp_path, **options)
    limit = np.inf
    assert shard_bytes(audit(scores, (x, y), out=tmp_path, **options)) == shard_bytes(whole)
