"""Run one attack on a model and inputs, through an audit's oracle and judge but with no files."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from foolmeter.attacks import Attack, Search
from foolmeter.attacks.search.state import Memory
from foolmeter.auditing.attacker import Attacker
from foolmeter.auditing.opening import check_gradients
from foolmeter.auditing.plan import Run
from foolmeter.auditing.setup import read_setup
from foolmeter.auditing.tasks import show_part
from foolmeter.auditing.under_attack import ModelUnderAttack
from foolmeter.core import progress
from foolmeter.core.errors import AttackError, InputError, ModelError
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import Arrays
from foolmeter.core.samples import to_tensor
from foolmeter.core.streams import seeded, stream
from foolmeter.evaluation.checks import PROBES, check_model
from foolmeter.options.audit import AttackOptions, CheckOptions
from foolmeter.runtime.devices import full_precision
from foolmeter.runtime.journal import Journal
from foolmeter.targets.fingerprint import without_fingerprints


@dataclass(frozen=True, repr=False)
class AttackResult:
    """What an attack made, as the model judged it. Each array has a row for each input.

    Attributes:
        adversarial: The perturbed inputs, exactly as they were judged. Epochs are float32. Images
            have the layout and type of the array that was given, on whole grey levels.
        fooled: Whether the model's answer changed. With a ``target``, whether it is now that class.
        queries: The queries that the attack spent on each input.
        setup_queries: The one-off queries that it spent on a substitute.
        before: The model's class number for each clean input, or -1 where it gave no answer.
        after: The same for each adversarial input.
        status: ``"fooled"``, ``"held"``, ``"error"`` if the model failed, or ``"untested"`` if
            the attack could not really run on the input. Only ``"held"`` is a sign of robustness.
        smallest: The norm of the smallest perturbation that fooled, within eps or beyond it, or
            infinity for none. It is None unless the attack is a search, or white box minimises.
        classes: The label that each class number stands for.
        outcomes: The arrays of an audit's shard, such as ``linf`` and ``l2``, apart from ``ssim``.
    """

    adversarial: np.ndarray
    fooled: np.ndarray
    queries: np.ndarray
    setup_queries: int
    before: np.ndarray
    after: np.ndarray
    status: np.ndarray
    smallest: np.ndarray | None
    classes: tuple[str, ...]
    outcomes: Arrays

    def __repr__(self) -> str:
        untested = int(np.isin(self.status, ["error", "untested"]).sum())
        return (
            f"<AttackResult: {self.fooled.sum():,} of {len(self.fooled):,} inputs fooled, "
            f"{untested:,} untested, {self.setup_queries + self.queries.sum():,} queries>"
        )


def run_alone(attack: Attack, given: AttackOptions) -> AttackResult:
    """Attack every input once, at one eps."""
    options = CheckOptions.of(given).replace(attack=(attack,))
    if len(options.eps) > 1:
        raise InputError(f"An attack takes one eps, not {len(options.eps)}. For more, use audit.")
    with (
        progress.muted(options.quiet),
        without_fingerprints(),
        full_precision(),
        seeded(stream(options.seed, "checks")),
    ):
        model = _open(options)
        attacker, setup_queries = _learn(model, model.setup.runs[0])
        outcomes = _attack(attacker)
    if "which is no class" in (error := model.checked.reading.last_error or ""):
        raise ModelError(f"{error} List all of the model's labels as classes=[...].")
    fooled = outcomes["status"] == "fooled"
    return AttackResult(
        adversarial=_in_format_of(options.data, outcomes["X"]),
        fooled=fooled if model.target is None else outcomes["after"] == model.target,
        queries=outcomes["queries"],
        setup_queries=setup_queries,
        before=outcomes["before"],
        after=outcomes["after"],
        status=outcomes["status"],
        smallest=outcomes.get("smallest"),
        classes=model.classes.labels,
        outcomes=outcomes,
    )


def _open(options: CheckOptions) -> ModelUnderAttack:
    setup, journal = read_setup(options, alone=True), Journal()
    if len(set(setup.data.shapes)) > 1:
        raise InputError(f"{setup.data.name} holds images of several sizes. For those, use audit.")
    probes = min(PROBES, len(setup.data))
    checked = check_model(
        setup.model, setup.data, options.classes, journal, options.batch_size, probes
    )
    model = ModelUnderAttack(setup, check_gradients(setup, checked, journal))
    model.check_attacks()
    return model


def _learn(model: ModelUnderAttack, run: Run) -> tuple[Attacker, int]:
    """Train the attack's substitute if it has one, and return the one-off queries that it took."""
    if run.learner is None:
        return Attacker(model, run, None), 0
    oracle = Oracle(model.meter(Journal()), model.options.access or "labels", run.queries)
    snapshot = None
    try:
        snapshot = run.learner.learn(model.resources, oracle, stream(model.options.seed, "learn"))[
            -1
        ]
    except AttackError as error:
        if not run.searches:
            raise AttackError(f"{run.name} could not be mounted: {error}.") from error
    return Attacker(model, run, snapshot, oracle.failures > 0), oracle.spent


def _attack(attacker: Attacker) -> Arrays:
    attack, count, shards = attacker.run.attack, len(attacker.model.batches), []
    memory: Memory = {}
    with progress.bar(attacker.run.title) as show:
        for number in range(count):
            memory = memory if isinstance(attack, Search) and attack.remembers else {}
            shards.append(attacker.shard(number, Journal(), memory, show_part(show, number, count)))
    if count == 1:
        return shards[0]
    return {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]}


def _in_format_of(given: Any, stored: np.ndarray) -> np.ndarray:
    """Bring inputs from the form in which they are stored to that of the array that was given."""
    x = given[0] if isinstance(given, tuple) else given
    if not isinstance(x, np.ndarray | torch.Tensor):
        return to_tensor(stored).numpy()
    values = stored if x.dtype in (np.uint8, torch.uint8) else to_tensor(stored).numpy()
    if values.ndim == x.ndim == 4 and values.shape != x.shape:
        return values.transpose(0, 2, 3, 1)
    return values.reshape(x.shape) if values.size == np.prod(x.shape) else values
