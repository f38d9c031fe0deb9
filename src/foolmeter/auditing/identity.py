"""Decide whether a model is one that this folder already holds work for.

What can be seen of a model is hashed into its source key. That cannot cover a server, or weights
that a function fetches as it runs, so the model must also give the answers that it gave before:
on the probes, and on some of the adversarial inputs that were stored for it.
"""

from dataclasses import replace

import numpy as np
import torch

from foolmeter.core.keys import key_of
from foolmeter.core.meter import Answers, Meter
from foolmeter.core.records import FAILED, Arrays
from foolmeter.core.samples import to_tensor
from foolmeter.evaluation.checks import CheckedModel
from foolmeter.runtime.devices import full_precision
from foolmeter.runtime.store import Store

SAMPLES_PER_RUN, SAMPLE_VALUES, RUNS_SAMPLED = 16, 2**20, 4
SCORE_TOLERANCE = 1e-3
CHANCE_ALLOWANCE = 0.15


@full_precision()
def identify(checked: CheckedModel, source: str, store: Store, meter: Meter) -> CheckedModel:
    """Give the model the key of its stored work, or else a key that no other model here has.

    ``source`` is a key of all that can be seen of the model, and of the data that it was probed on.
    """
    if (answers := checked.answers) is None:
        return checked
    prefix = f"tasks/model-{key_of(source, checked.reading.classes, checked.reading.form)}-"
    known = [name.removeprefix(prefix) for name in store.names(prefix)]
    for key in known:
        if _same_probes(store.get(prefix + key), answers, checked) and all(
            _same_answers(store.get(name), meter, checked)
            for name in store.names(f"tasks/sample-{key}-")[:RUNS_SAMPLED]
        ):
            return replace(checked, key=key)
    key = key_of(source, checked.key, len(known))
    named = answers._asdict().items()
    store.put(prefix + key, {name: part.cpu().numpy() for name, part in named if part is not None})
    return replace(checked, key=key)


def keep_sample(store: Store, checked: CheckedModel, run_key: str, shard: Arrays) -> None:
    """Keep a few of a run's adversarial inputs to send again, starting with those that held."""
    if checked.answers is None:
        return
    rows = np.concatenate([np.flatnonzero(shard["status"] == one) for one in ("held", "fooled")])
    rows = rows[: min(SAMPLES_PER_RUN, max(1, SAMPLE_VALUES // shard["X"][0].size))]
    sample = {"X": shard["X"][rows], "labels": shard["after"][rows]}
    store.put(f"tasks/sample-{checked.key}-{run_key}", sample)


def _same_probes(stored: Arrays, answers: Answers, checked: CheckedModel) -> bool:
    if "labels" not in stored or not _same_labels(stored["labels"], answers, checked):
        return False
    if answers.scores is None or "scores" not in stored or checked.random:
        return True
    change = (answers.scores.cpu() - torch.from_numpy(stored["scores"])).nan_to_num(0.0)
    return bool(change.abs().max() <= _tolerance(checked))


def _same_answers(stored: Arrays, meter: Meter, checked: CheckedModel) -> bool:
    if not len(stored.get("X", ())):
        return True
    answers = meter.decisions(to_tensor(stored["X"]), "checks")
    return _same_labels(stored["labels"], answers, checked)


def _same_labels(stored: np.ndarray, answers: Answers, checked: CheckedModel) -> bool:
    """Failures are passed over, and so are labels that noise in the scores could have changed."""
    labels = answers.labels.cpu().numpy()
    differ = (labels != stored) & (labels != FAILED) & (stored != FAILED)
    if answers.scores is not None:
        leads = -answers.scores.topk(2).values.diff()[:, 0]
        differ &= ~(leads <= _tolerance(checked)).cpu().numpy()
    by_chance = 2 * checked.steadiness.unsteady + CHANCE_ALLOWANCE if checked.random else 0
    return bool(differ.mean() <= by_chance)


def _tolerance(checked: CheckedModel) -> float:
    return SCORE_TOLERANCE + 4 * checked.steadiness.score_noise
