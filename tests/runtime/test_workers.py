"""Audits on local processes and on Dask, and the graph of jobs beneath them."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from foolmeter import InputError, ModelError
from foolmeter.core.errors import FoolmeterError
from foolmeter.runtime.cluster import DaskPool
from foolmeter.runtime.graph import Job, WorkerError, carry_out
from foolmeter.runtime.local import wait_for_exit
from foolmeter.runtime.store import Store, opened
from foolmeter.runtime.worker import gpu_slot
from tests.cluster import cluster, scheduler_and_workers, without_times
from tests.toys import Linear, audit, problem

# It logs each row, and kills the worker that is the first to pass DIE_AFTER rows.
MODEL_FILE = """
import os, signal
from pathlib import Path
import numpy as np

def model(x):
    here = Path(__file__).parent
    with (here / "rows").open("a") as file:
        file.write("." * len(x))
    if (here / "rows").stat().st_size > 1500 and (here / "die").exists():
        (here / "die").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return np.stack([x[:, 0].mean(1), x[:, 1].mean(1)], 1)
"""
OPTIONS = {"attack": ["synthesis", "square", "noise"], "queries": 100, "access": "scores"}
OPTIONS |= {"queries_per_input": 20, "defence": "shift:20", "sfreq": 100, "limit": 30}


def figures(report):
    results = without_times(report.results)
    shards = [
        (report.folder / name).read_bytes() for run in report.runs for name in run.adversarial
    ]
    return [results[part] for part in ("clean", "runs", "worst_case", "defences", "id")], shards


@pytest.fixture
def named(tmp_path, monkeypatch):
    """A model and data under relative paths, and their audit in this process."""
    monkeypatch.chdir(tmp_path)
    x = problem(count=100)[1]
    np.savez("data.npz", X=x, y=x[:, :2].mean(2).argmax(1))
    (tmp_path / "model.py").write_text(MODEL_FILE)
    alone = audit("model.py:model", "data.npz", **OPTIONS)
    (tmp_path / "rows").unlink()
    return alone


def check_same_with_no_query_hidden(report, alone, folder):
    assert not (folder / "die").exists()
    assert figures(report) == figures(alone)
    assert report.queries_sent == (folder / "rows").stat().st_size
    # Only the call in flight, or the judging of one shard, is paid for again.
    assert 0 < report.queries_sent - alone.queries_sent <= 18 * 30


def test_local_workers_give_the_same_audit_though_one_is_killed(named, tmp_path):
    (tmp_path / "die").touch()
    report = audit("model.py:model", "data.npz", workers=2, out="audit", **OPTIONS)
    check_same_with_no_query_hidden(report, named, tmp_path)


def test_dask_gives_the_same_audit_though_a_worker_is_killed(named, tmp_path):
    (tmp_path / "die").touch()
    with cluster(tmp_path / "dask") as (address, workers):
        report = audit("model.py:model", "data.npz", scheduler=address, out="audit", **OPTIONS)
        assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
    check_same_with_no_query_hidden(report, named, tmp_path)


def test_a_live_model_on_a_worker_matches_two_threads_here_with_no_extra_query():
    model, x, y = problem(count=60)
    options = {"attack": ["guided", "substitute"], "queries": 40, "queries_per_input": 5}
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        here = audit(model, (x, y), **options)
    finally:
        torch.set_num_threads(threads)
    there = audit(model, (x, y), workers=1, **options)
    assert (figures(there), there.queries_sent) == (figures(here), here.queries_sent)


def test_a_file_that_builds_another_model_each_time_is_refused(tmp_path):
    (tmp_path / "m.py").write_text(
        "import os, torch\ntorch.manual_seed(os.getpid())\n"
        "net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2))"
    )
    with pytest.raises(FoolmeterError, match="must build the same model"):
        audit(f"{tmp_path}/m.py:net", problem()[1], workers=1)


def test_a_model_that_changes_during_an_audit_is_refused():
    (model, x, _), other = problem(), Linear((3, 64), seed=1)
    with pytest.raises(ModelError, match="otherwise than before"):
        audit(lambda b: (other if model.rows > 300 else model).labels(b), x, attack="rays")


def test_what_cannot_work_is_refused_with_its_cause():
    model, x, _ = problem()
    with pytest.raises(InputError, match="not both"):
        audit(model, x, workers=2, scheduler="tcp://127.0.0.1:1")
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to workers"):
        audit(lambda batch: lock and model.labels(batch), x, workers=2)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr("foolmeter.runtime.cluster.SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            audit(*problem()[:2], scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


@pytest.mark.parametrize(
    ("blow", "message"), [("SIGKILL", "closed the connection"), ("SIGSTOP", "has not answered")]
)
def test_a_killed_or_frozen_scheduler_ends_the_run_with_a_clear_error(
    tmp_path, monkeypatch, caplog, blow, message
):
    monkeypatch.setattr("foolmeter.runtime.graph.SECONDS_BETWEEN_CHECKS", 0.1)
    monkeypatch.setattr("foolmeter.runtime.cluster.SECONDS_TO_CLOSE", 0.5)
    check = DaskPool.check
    with scheduler_and_workers(tmp_path / "dask", 0) as (address, [scheduler]):

        def check_and_strike(pool):
            check(pool)
            scheduler.send_signal(getattr(signal, blow))
            monkeypatch.setattr("foolmeter.runtime.cluster.SECONDS_TO_ANSWER", 1)

        monkeypatch.setattr(DaskPool, "check", check_and_strike)
        monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
        with pytest.raises(WorkerError, match=f"{address} {message}.*same command"):
            audit(*problem(count=10)[:2], scheduler=address)
    assert "Traceback" not in caplog.text


def test_a_cluster_that_cannot_import_foolmeter_is_named(tmp_path, monkeypatch):
    (tmp_path / "foolmeter.py").write_text("raise ImportError('it is not installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (
        scheduler_and_workers(tmp_path / "dask", 0) as (address, _),
        pytest.raises(WorkerError, match="cannot load foolmeter: it is not installed"),
    ):
        audit(*problem(count=10)[:2], scheduler=address)


def test_a_parents_death_is_noticed_without_getppid_and_before_it_is_reaped(monkeypatch):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        monkeypatch.setattr(os, "getppid", lambda: parent.pid)  # as on Windows
        watcher = threading.Thread(target=wait_for_exit, args=(parent.pid,), daemon=True)
        watcher.start()
        watcher.join(0.3)
        assert watcher.is_alive()
        parent.kill()
        watcher.join(60)
        assert not watcher.is_alive()


def test_two_workers_never_do_one_task_twice(tmp_path):
    both, done = threading.Barrier(2), []

    def work(journal):
        done.append(threading.Event().wait(0.2))
        return {}

    def take(_):
        both.wait()
        return Store(tmp_path, shared=True).task("tasks/one", work).name

    with opened(tmp_path), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(take, range(2))) == ["tasks/one.npz"] * 2
    assert len(done) == 1


def test_each_worker_on_a_host_gets_its_own_gpu_and_a_freed_one_is_reused(tmp_path):
    (first, lock), second = gpu_slot.__wrapped__(tmp_path), gpu_slot.__wrapped__(tmp_path)
    lock.release()
    assert (first, second[0], gpu_slot.__wrapped__(tmp_path)[0]) == (0, 1, 0)


class AtOnce:
    capacity = 2

    def submit(self, work):
        future = Future()
        try:
            future.set_result(work(None))
        except ValueError as error:
            future.set_exception(error)
        return future


@given(st.lists(st.tuples(st.sets(st.integers(0, 9)), st.booleans()), min_size=1, max_size=10))
def test_a_job_runs_after_its_forerunners_and_only_if_they_all_succeeded(plan):
    ran, broken, jobs, doomed = [], [], [], set()
    for number, (earlier, fails) in enumerate(plan):
        after = tuple(str(one) for one in earlier if one < number)

        def work(_, name=str(number), after=after, fails=fails):
            assert set(after) <= set(ran).difference(broken)
            ran.append(name)
            if fails:
                broken.append(name)
                raise ValueError(name)

        jobs.append(Job(str(number), work, after))
        doomed |= {str(number)} if fails or doomed & set(after) else set()
    endings = list(carry_out(jobs[::-1], AtOnce()))
    assert len(endings) == len(jobs)
    assert {ending.name for ending in endings if ending.error} == doomed
