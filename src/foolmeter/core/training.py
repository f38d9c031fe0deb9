"""The shared training loop, with limits in steps or seconds, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.tensor_files import load_tensors, prefixed, save_tensors, under

SECONDS_BETWEEN_CHECKPOINTS = 30
FEWEST_STEPS_TO_LEVEL, LATE_SHARE = 1000, 0.1


@dataclass(frozen=True)
class TrainingLength:
    """An amount of training in steps and seconds. As a limit, either one ends training."""

    steps: float = math.inf
    seconds: float = math.inf

    def share_of(self, limit: "TrainingLength") -> float:
        """Return how much of ``limit`` this effort uses. Training ends when that reaches 1."""
        return max(self.steps / limit.steps, self.seconds / limit.seconds)


@dataclass(frozen=True)
class Trained(TrainingLength):
    """The effort spent. ``levelled`` says that it stopped early or the loss stopped falling."""

    levelled: bool = False


@dataclass
class EarlyStopping:
    """Score a module after every ``every`` steps, and keep the weights with the lowest score.

    Training stops once ``patience`` scores in a row have failed to improve on the best. With
    ``stops`` off it goes on to its limit, and the best weights are still the ones kept.
    """

    score: Callable[[], float]
    every: int
    patience: int
    stops: bool = True
    best: float = math.inf
    misses: int = 0
    weights: dict[str, Tensor] | None = None

    @property
    def exhausted(self) -> bool:
        """Whether the patience has run out."""
        return self.misses >= self.patience

    def review(self, module: nn.Module) -> None:
        """Score ``module`` now, and keep its weights if they are the best so far."""
        score = self.score()
        self.misses += 1
        if score < self.best:
            self.best, self.misses = score, 0
            self.weights = {name: value.clone() for name, value in module.state_dict().items()}


@torch.enable_grad()
def optimise(
    module: nn.Module,
    optimiser: Optimizer,
    loss_at: Callable[[int], Tensor],
    limit: TrainingLength,
    *,
    before_step: Callable[[TrainingLength], object] | None = None,
    after_step: Callable[[int], object] | None = None,
    stopping: EarlyStopping | None = None,
    checkpoint: Path | None = None,
    title: str = "",
) -> Trained:
    """Minimise ``loss_at(step)``, leave the module in eval mode, and return the effort spent.

    ``before_step`` is given the effort so far, and ``after_step`` the number of the step just
    taken. With ``checkpoint``, the state is saved to that file regularly. If the file exists,
    training resumes from it, and the effort recorded there counts towards ``limit``. ``title``
    labels the progress bar.
    """
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    done, losses = TrainingLength(0, 0.0), torch.zeros(0)
    if checkpoint is not None and checkpoint.exists():
        done, losses = _resume(checkpoint, module, optimiser, stopping)
        progress.say(f"Resuming after {done.steps} steps ({done.seconds:.0f} s of training).")
    started, saved = time.monotonic() - done.seconds, done
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Until then it
    # returns each step's tensors to the system, and a small network's step takes a third longer.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    module.train()
    with progress.bar(title) as show:
        while done.share_of(limit) < 1 and not (stopping and stopping.stops and stopping.exhausted):
            step = int(done.steps)
            if before_step is not None:
                before_step(done)
            optimiser.zero_grad()
            loss = loss_at(step)
            # Naming the inputs leaves the gradients of a borrowed surrogate untouched.
            loss.backward(inputs=weights)
            optimiser.step()
            if step == len(losses):
                losses = F.pad(losses.to(loss.device), (0, max(step, FEWEST_STEPS_TO_LEVEL)))
            losses[step] = loss.detach()
            if after_step is not None:
                after_step(step)
            done = TrainingLength(step + 1, time.monotonic() - started)
            show(done.share_of(limit))
            if stopping is not None and done.steps % stopping.every == 0:
                stopping.review(module.eval())
                module.train()
            if checkpoint and done.seconds - saved.seconds > SECONDS_BETWEEN_CHECKPOINTS:
                saved = _save(checkpoint, module, optimiser, stopping, done, losses)
    if checkpoint is not None and saved != done:
        _save(checkpoint, module, optimiser, stopping, done, losses)
    levelled = stopping.exhausted if stopping else has_levelled(losses[: int(done.steps)])
    module.eval()
    if stopping is not None and stopping.weights is not None:
        # This comes after the last checkpoint, so a resumed run reviews what an unbroken one does.
        if done.steps % stopping.every:
            stopping.review(module)
        module.load_state_dict(stopping.weights)
    _check_finite(module, done)
    return Trained(done.steps, done.seconds, levelled)


def has_levelled(losses: Tensor) -> bool:
    """Return whether the loss of each step, ``(steps,)``, has stopped falling.

    It has if the fall from the third quarter to the last, plus two standard errors, is under a
    tenth of the whole fall. A run of fewer than 1,000 steps never counts as levelled.
    """
    if len(losses) < FEWEST_STEPS_TO_LEVEL:
        return False
    third, last = losses.tensor_split(4)[2:]
    error = (third.var() / len(third) + last.var() / len(last)).sqrt()
    whole = losses[: len(losses) // 20].mean() - last.mean()
    return bool(third.mean() - last.mean() + 2 * error < LATE_SHARE * whole > 0)


def _check_finite(module: nn.Module, done: TrainingLength) -> None:
    if not all(weight.isfinite().all() for weight in module.parameters()):
        raise InputError(
            f"Training had produced NaN weights by step {done.steps}. Check the data for huge "
            "values, and that any surrogate gives finite scores on it."
        )


def _save(
    path: Path,
    module: nn.Module,
    optimiser: Optimizer,
    stopping: EarlyStopping | None,
    done: TrainingLength,
    losses: Tensor,
) -> TrainingLength:
    _check_finite(module, done)
    tensors = prefixed("module.", module.state_dict()) | {"losses": losses[: int(done.steps)]}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= prefixed(f"optimiser.{number}.", state)
    if stopping is not None and stopping.weights is not None:
        tensors |= prefixed("best.", stopping.weights)
        tensors["stopping"] = torch.tensor([stopping.best, stopping.misses], dtype=torch.float64)
    save_tensors(path, "checkpoint", tensors, asdict(done))
    return done


def _resume(
    path: Path, module: nn.Module, optimiser: Optimizer, stopping: EarlyStopping | None
) -> tuple[TrainingLength, Tensor]:
    tensors, details = load_tensors(path, "checkpoint")
    module.load_state_dict(under("module.", tensors))
    if stopping is not None and "stopping" in tensors:
        stopping.best, stopping.misses = float(tensors["stopping"][0]), int(tensors["stopping"][1])
        stopping.weights = under("best.", tensors)
    whole = optimiser.state_dict()
    numbers = [number for group in whole["param_groups"] for number in group["params"]]
    states = {number: under(f"optimiser.{number}.", tensors) for number in numbers}
    optimiser.load_state_dict({**whole, "state": {n: s for n, s in states.items() if s}})
    # Fused optimisers walk raw memory, so each moment must be laid out as its weight is.
    for weight, state in optimiser.state.items():
        for name, moment in state.items():
            if moment.shape == weight.shape:
                state[name] = torch.empty_like(weight).copy_(moment)
    return TrainingLength(**details), tensors["losses"]
