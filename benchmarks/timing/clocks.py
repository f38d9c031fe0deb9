"""Wall time, peak memory, and the time that is spent inside the user's models."""

import os
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from unittest import mock

import psutil
import torch

from foolmeter.runtime.store import Store
from foolmeter.targets.model import Model, TorchModel

spent = Counter()
_depth = 0


class _Mark(torch.autograd.Function):
    """Two of these, around a model, time its backward pass."""

    @staticmethod
    def forward(context, x, sign):
        context.sign = sign
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        spent["model"] += context.sign * time.perf_counter()
        return gradient, None


def _clocked(call):
    def timed(model, x):
        global _depth
        if _depth or getattr(model, "network", None) is not None or torch.onnx.is_in_onnx_export():
            return call(model, x)
        marked = x.requires_grad and torch.is_grad_enabled()
        started, _depth = time.perf_counter(), 1
        try:
            output = call(model, _Mark.apply(x, 1) if marked else x)
        finally:
            _depth = 0
            spent["model"] += time.perf_counter() - started
        return _Mark.apply(output, -1) if marked else output

    return timed


def install():
    """Time every model that foolmeter or a peer calls, and an audit's attacks apart from the rest.

    A generator's features do not pass through here, so its training has no share.
    """
    TorchModel.forward, Model.__call__ = _clocked(TorchModel.forward), _clocked(Model.__call__)
    task = Store.task

    def timed_task(store, name, work):
        if not name.startswith(("runs/", "tasks/substitute")):
            return task(store, name, work)

        def timed_work(journal):
            started, before = time.perf_counter(), spent["model"]
            arrays = work(journal)
            spent["attack"] += time.perf_counter() - started
            spent["attack's model"] += spent["model"] - before
            return arrays

        return task(store, name, timed_work)

    Store.task = timed_task


@contextmanager
def training_the_model():
    """While the user's model is itself trained, every ``backward`` is its own."""
    backward = torch.Tensor.backward

    def timed(*arguments, **options):
        spent["model"] -= time.perf_counter()
        backward(*arguments, **options)
        spent["model"] += time.perf_counter()

    with mock.patch.object(torch.Tensor, "backward", timed):
        yield


def _resident(process):
    total = 0
    for one in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            total += one.memory_info().rss
    return total


def measure(job):
    """``peak_mb`` is over what this process held before. A quick job is timed twice."""
    process, done = psutil.Process(os.getpid()), threading.Event()
    sizes = [_resident(process)]

    def watch():
        while not done.wait(0.05):
            sizes.append(_resident(process))

    threading.Thread(target=watch, daemon=True).start()
    for _ in range(2):
        spent.clear()
        started = time.perf_counter()
        extra = job()
        if (seconds := time.perf_counter() - started) > 0.5:
            break
    done.set()
    figures = {"seconds": seconds, "peak_mb": (max(*sizes, _resident(process)) - sizes[0]) / 2**20}
    if 0 < spent["model"] < seconds:
        figures["model_share"] = spent["model"] / seconds
    if spent["attack"]:
        figures |= {
            "attack_seconds": spent["attack"],
            "attack_share": spent["attack's model"] / spent["attack"],
        }
    return figures | (extra if isinstance(extra, dict) else {})
