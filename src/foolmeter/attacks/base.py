"""The base class of every attack, and the batch that an attack is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import torch
from torch import Tensor

from foolmeter.attacks.resources import AttackerResources, Learner
from foolmeter.core.constraints import Constraint
from foolmeter.options.audit import AttackOptions
from foolmeter.options.base import document

if TYPE_CHECKING:
    from foolmeter.auditing.standalone import AttackResult

Need = Literal["labels", "scores", "surrogate", "generator", "gradients"]
Needs = tuple[Need, ...]


@dataclass(frozen=True)
class Batch:
    """The inputs that `Attack.perturb` is given, with all that it may use.

    Attributes:
        x: The clean inputs in float32. Epochs are ``(n, channels, times)`` in the data's unit, and
            images are ``(n, channels, height, width)`` from 0 to 1.
        labels: ``(n,)``, the model's class number for each input, or -1 where it is not known.
        constraint: The perturbations that are allowed. ``constraint.radius(x)`` is eps for each
            input, in a shape that broadcasts against ``x``.
        resources: The attacker's surrogates, generator, substitute and target class.
        rng: The source of random numbers. Use it, so that the same seed gives the same result.
    """

    x: Tensor
    labels: Tensor
    constraint: Constraint
    resources: AttackerResources
    rng: torch.Generator


@dataclass(frozen=True)
class Threat:
    """What is known before the first query, from which an attack chooses how to learn."""

    is_image: bool
    has_surrogates: bool = False
    sees_scores: bool = False
    queries: int = 1000


@dataclass(kw_only=True)
class Attack:
    """An attack with its settings. Call it on a model and inputs, or give it to `audit`.

    To write an attack that makes its perturbations in one go, derive from this class and implement
    `perturb`. To write one that queries the model about each input, derive from `Search`.

    Attributes:
        needs: What the attack cannot do without: ``"labels"`` (one-off queries), ``"scores"``, a
            ``"surrogate"``, a ``"generator"``, or the audited model's own ``"gradients"``.
        asks_label: Whether it spends one query for each input on the clean label.
    """

    needs: ClassVar[Needs] = ()
    asks_label: ClassVar[bool] = True

    def __call__(self, model: Any, x: Any, **options: Any) -> "AttackResult":
        """Attack every input of ``x``, and judge the results on the model. No file is written.

        ``x`` is an array or a tensor of epochs ``(n, channels, times)`` or of images, or any other
        data that `audit` takes.
        """
        from foolmeter.auditing.standalone import run_alone

        return run_alone(self, AttackOptions(model, x, **options))

    def perturb(self, batch: Batch) -> Tensor:
        """Return a perturbation for each input, in the shape and the unit of ``batch.x``.

        foolmeter projects it onto what is allowed, adds it, and asks the model about the result.
        """
        raise NotImplementedError("an Attack must implement perturb(batch)")

    def prepare(
        self, resources: AttackerResources, constraint: Constraint, rng: torch.Generator
    ) -> Callable[[Batch], Tensor]:
        """Do any work that all batches share, and return the function that perturbs each."""
        return self.perturb

    def check(self, resources: AttackerResources) -> None:
        """Raise `InputError` if the attack cannot run. This comes before any attack's queries."""

    def learner(self, threat: Threat) -> Learner | None:
        """Return what trains this attack's substitute, if it has one."""
        return None

    def budgets(self, one_off: int, per_input: int) -> tuple[int, int]:
        """Return the caps on its one-off and per-input queries, given those of the audit."""
        return one_off, per_input


document(Attack.__call__, AttackOptions, ("self", "model", "x"))
