"""Let one attack work on a batch, through the oracle, and have the judge rule on what it made."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks import Batch, Search, WhiteBox
from foolmeter.attacks.registry import is_built_in
from foolmeter.attacks.resources import AttackerResources, Snapshot
from foolmeter.attacks.search.state import BudgetSpent, Memory, SearchState, Stop
from foolmeter.auditing.attacks import blaming
from foolmeter.auditing.plan import Run
from foolmeter.auditing.under_attack import ModelUnderAttack
from foolmeter.core.distortion import l2
from foolmeter.core.errors import InputError, ModelError, shape_text
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import FAILED, Arrays
from foolmeter.core.spatial import per_input
from foolmeter.core.streams import stream
from foolmeter.evaluation.distances import confirmed
from foolmeter.evaluation.judge import Judge
from foolmeter.evaluation.untested import Doubts
from foolmeter.runtime.journal import Journal

STOP_NAMES = np.array([stop.name.lower() for stop in Stop])
# A perturbation that differs from its input by under this share of the input is surely their sum.
LIKE_THE_INPUT = 0.3
Show = Callable[[float], None]


@dataclass
class Attacker:
    """One run's attack, with its substitute as it stood at one ``snapshot``.

    ``learnt_with_errors`` says whether the model failed on any query that the substitute needed.
    """

    model: ModelUnderAttack
    run: Run
    snapshot: Snapshot | None
    learnt_with_errors: bool = False
    _gradients_failed: bool = False

    def shard(self, number: int, journal: Journal, memory: Memory, show: Show) -> Arrays:
        """Attack one batch, and return its adversarial inputs with their outcomes.

        A search reads and adds to ``memory``, and tells ``show`` the share that it has done.
        """
        model, run = self.model, self.run
        x, clean, access = model.read(number), model.clean_labels(number), model.options.access
        oracle = Oracle(model.meter(journal), access or "labels", 0, run.per_input, clean)
        doubts: Doubts = {}
        if run.searches:
            rows, doubts = self._search(number, x, oracle, journal, memory, show)
        else:
            told = oracle.labels(x, torch.arange(len(x))) if run.asks_label else None
            if told is not None:
                model.confirm(number, told)
            rows = self._propose(number, x, told, journal)
        could_move = (run.constraint.radius(x).flatten() > 0).cpu().numpy()
        on_target = rows["before"] == model.target
        doubts["no_perturbation"] = (rows["linf"] == 0) & could_move & ~on_target
        if "smallest" in rows and not run.searches:
            doubts["unconfirmed"] = rows["smallest"] <= rows["radius"]
        doubts["model_error"] = oracle.failed_by_input.numpy() | (
            self.learnt_with_errors or self._gradients_failed
        )
        rows["queries"] = oracle.spent_by_input.numpy()
        return model.conclude(number, rows, doubts)

    def predictions(self, journal: Journal, number: int) -> np.ndarray:
        """Return one batch's predictions for a curve. It reuses the labels that were paid for."""
        told = self.model.clean_labels(number) if self.run.asks_label else None
        return self._propose(number, self.model.read(number), told, journal)["after"]

    def _propose(self, number: int, x: Tensor, told: Tensor | None, journal: Journal) -> Arrays:
        model, run, resources = self.model, self.run, self._resources
        clean, rng = model.clean_labels(number), stream(model.options.seed, "batch", number)
        if not run.black_box:
            told, resources = clean, replace(resources, white_box=model.gradients.scorer(journal))
        labels = torch.full_like(clean, FAILED) if told is None else told.clone()
        batch = Batch(self._own(x), labels, run.constraint, resources, rng)
        try:
            with blaming(run.name, self._is_users):
                made, self._gradients_failed = self._perturb(batch), False
        except ModelError:
            if run.black_box:
                raise
            made, self._gradients_failed = torch.zeros_like(x), True
        if not isinstance(made, Tensor | np.ndarray) or made.shape != x.shape:
            shape = f" of shape {shape_text(made.shape)}" if hasattr(made, "shape") else ""
            raise InputError(
                f"The attack {run.name} returned {type(made).__name__}{shape}. Expected a "
                f"perturbation in the shape of the batch, which is {shape_text(x.shape)}."
            )
        change, judge = torch.as_tensor(made).to(x), model.judge(journal)
        if self._is_users and (l2(change - x) < LIKE_THE_INPUT * l2(x)).all():
            raise InputError(
                f"The attack {run.name} seems to return the perturbed inputs. Return only the "
                "perturbation, which foolmeter adds to them."
            )
        if isinstance(run.attack, WhiteBox) and run.minimises and model.votes == 1:
            with suppress(ModelError):  # beyond eps, a model may refuse what it is sent
                nearest = run.attack.nearest(batch, change)
                return self._minimised(x, change, nearest, clean, judge, rng)
            unknown = dict.fromkeys(("smallest", "radius"), np.full(len(x), np.nan, np.float32))
            return judge.decide(x, change, run.constraint, clean, rng) | unknown
        return judge.decide(x, change, run.constraint, clean, rng)

    def _minimised(
        self,
        x: Tensor,
        change: Tensor,
        nearest: Tensor,
        clean: Tensor,
        judge: Judge,
        rng: torch.Generator,
    ) -> Arrays:
        """Judge each input's smallest perturbation if it is within eps, and else ``change``."""
        constraint, target = self.run.constraint, self.model.target

        def fools(rows: Tensor, after: Tensor) -> Tensor:
            changed = (after != clean[rows]) & (after != FAILED) & (clean[rows] != FAILED)
            return changed if target is None else after == target

        nearest, sizes = confirmed(judge, x, nearest, constraint, fools)
        radius = constraint.radius(x)
        within = per_input(sizes, x) <= radius
        rows = judge.decide(x, nearest.where(within, change), constraint, clean, rng)
        after = torch.from_numpy(rows["after"]).to(clean)
        fooled = fools(torch.arange(len(x), device=x.device), after).cpu().numpy()
        smallest = sizes.cpu().numpy()
        smallest = np.where(fooled, np.minimum(smallest, rows[constraint.norm]), smallest)
        smallest[rows["before"] == target] = np.nan
        return rows | {"smallest": smallest, "radius": radius.flatten().cpu().numpy()}

    @torch.no_grad()
    def _search(
        self, number: int, x: Tensor, oracle: Oracle, journal: Journal, memory: Memory, show: Show
    ) -> tuple[Arrays, Doubts]:
        model, attack, constraint = self.model, self.run.attack, self.run.constraint
        assert isinstance(attack, Search)
        rng, needs_scores = stream(model.options.seed, "batch", number), "scores" in attack.needs
        state = SearchState(
            self._own(x),
            oracle,
            constraint,
            model.resources,
            rng,
            scored=needs_scores or (attack.uses_scores and model.options.access == "scores"),
            needs_scores=needs_scores,
            offers_attempts=self._is_users,
            snapshot=self.snapshot,
            memory=memory,
            show=show,
        )
        model.confirm(number, state.labels)
        with blaming(self.run.name, self._is_users), suppress(BudgetSpent):
            attack.search(state)
        judge = model.judge(journal)
        rows = judge.decide(x, state.best, constraint, model.clean_labels(number), rng)
        found = {
            "fooled_at": state.fooled_at,
            "smallest": _smallest_of_search(state, judge, rows["after"]),
        }
        rows |= {name: values.cpu().numpy() for name, values in found.items()}
        stop = STOP_NAMES[state.endings().cpu().numpy()]
        # A search that tried its own guesses has run, unless nothing fooled the model at any size.
        stuck = (rows["linf"] == 0) | ~np.isfinite(rows["smallest"]).any()
        doubts = {
            "flat_scores": (stop == "flat_scores") & (stuck | needs_scores),
            "no_start": (stop == "no_start") & stuck,
            "unconfirmed": (rows["fooled_at"] > 1) & (model.votes == 1),
        }
        return rows | {"radius": state.bound.cpu().numpy(), "stop": stop}, doubts

    @cached_property
    def _is_users(self) -> bool:
        return not is_built_in(self.run.attack)

    def _own(self, x: Tensor) -> Tensor:
        """Give a user's attack a copy, so that it cannot change what the judge measures from."""
        return x.clone() if self._is_users else x

    @cached_property
    def _resources(self) -> AttackerResources:
        resources, learner = self.model.resources, self.run.learner
        if learner is None or self.snapshot is None:
            return resources
        return replace(resources, substitute=learner.restore(self.snapshot, resources))

    @cached_property
    def _perturb(self) -> Callable[[Batch], Tensor]:
        attack, rng = self.run.attack, stream(self.model.options.seed, "prepare")
        if isinstance(attack, WhiteBox):
            attack = self.model.adapted(attack)
        return attack.prepare(self._resources, self.run.constraint, rng)


def _smallest_of_search(state: SearchState, judge: Judge, after: np.ndarray) -> Tensor:
    """Return the sizes of the smallest perturbations that fooled, if the judge sees them fool too.

    It has seen those within eps already. The size is infinite where there is none, and NaN for an
    input that was on target from the start.
    """
    answers = torch.from_numpy(after).to(state.labels, copy=True)
    beyond = state.smallest.isfinite() & (state.fooled_at == 0)
    sent = state.constraint.domain.storable(state.x[beyond] + state.best[beyond])
    answers[beyond] = judge.predict(sent, "judging")
    return state.smallest.where(state.fools(answers), torch.inf).where(
        ~state.clean.fooled, torch.nan
    )
