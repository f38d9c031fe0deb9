"""Learn one perturbation for all inputs, on the substitute and from the attacker's pool."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from foolmeter.attacks.ascent import VALUES_PER_PASS
from foolmeter.attacks.base import Batch
from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.attack import Substitute
from foolmeter.core.constraints import Constraint
from foolmeter.core.losses import log_odds, margin
from foolmeter.core.spatial import resize
from foolmeter.core.training import TrainingLength, optimise
from foolmeter.data.splits import shuffled
from foolmeter.models.fitting import BATCH, predict
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

MOST_STARTS = 4
MOST_EXAMPLES, MOST_VALUES = 256, 2**24


@dataclass(kw_only=True)
class Universal(Substitute):
    """Add the same pattern to every input, without any query about the inputs themselves.

    The pattern is learnt on the substitute of `Substitute`, from the attacker's own inputs. It
    minimises the total loss under a hard bound, after Liu et al. (2021), "Universal adversarial
    perturbations for CNN classifiers in EEG-based BCIs".

    Attributes:
        steps: The number of optimisation steps on the pattern.
    """

    asks_label: ClassVar[bool] = False
    steps: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, steps=parsers.count)

    def prepare(
        self, resources: AttackerResources, constraint: Constraint, rng: torch.Generator
    ) -> Callable[[Batch], Tensor]:
        assert resources.substitute is not None and resources.pool is not None
        shape = resources.audited.shape
        count = min(MOST_EXAMPLES, max(1, MOST_VALUES // torch.Size(shape).numel()))
        x = resources.pool.read(shuffled(len(resources.pool), rng)[:count], shape[1:]).to(
            resources.device
        )
        search = _PatternSearch(resources.substitute, x, constraint, resources.target, rng)
        pattern = search.best(self.steps)
        return lambda batch: resize(pattern, batch.x.shape[2:]).expand_as(batch.x)


class _PatternSearch:
    """The optimisation of one pattern ``(1, channels, *axes)`` on the inputs ``x``.

    The pattern is held in units of eps. If eps is relative, the median over the inputs is used.
    """

    def __init__(
        self,
        model: nn.Module,
        x: Tensor,
        constraint: Constraint,
        target: int | None,
        rng: torch.Generator,
    ) -> None:
        self.model, self.x, self.target, self.rng = model, x, target, rng
        self.labels = predict(model, x).argmax(1)
        self.radius = constraint.radius(x).median()
        # The pattern has no pixel bounds of its own, since each image clips it differently.
        free = replace(constraint.domain, axes=1)
        self.unit = replace(constraint, domain=free, eps=1.0, relative=False, quoted_for=None)
        self.batch = max(1, min(BATCH, VALUES_PER_PASS // x[0].numel()))

    @torch.enable_grad()
    def best(self, steps: int) -> Tensor:
        """Return the pattern after ``steps`` steps, in the data's unit.

        One pattern cannot move all classes alike, so a first step is taken against each of the
        commonest classes, and the most successful of those is optimised.
        """
        common = self.labels.bincount().argsort(descending=True, stable=True)[:MOST_STARTS]
        groups = [(self.labels == label).nonzero()[: self.batch, 0] for label in common]
        pattern = nn.Parameter(
            max((self._start(rows) for rows in groups if len(rows)), key=self._success)
        )
        rate = 0.2 if self.unit.norm == "linf" else 0.2 / pattern.numel() ** 0.5

        def loss_at(step: int) -> Tensor:
            rows = torch.randperm(len(self.x), generator=self.rng)[: self.batch]
            odds = log_odds(self._scores(pattern, rows), self.labels[rows], self.target)
            return -odds.sigmoid().mean()

        def project(step: int) -> None:
            pattern.data = self.unit.project(pattern.data, pattern.data)

        optimiser = torch.optim.Adam([pattern], rate, eps=1e-20)
        optimise(
            nn.ParameterList([pattern]),
            optimiser,
            loss_at,
            TrainingLength(steps),
            after_step=project,
        )
        return pattern.detach() * self.radius

    def _scores(self, pattern: Tensor, rows: Tensor) -> Tensor:
        x = self.x[rows]
        return self.model(x + self.radius * self.unit.land(pattern.expand_as(x), self.rng))

    def _start(self, rows: Tensor) -> Tensor:
        """Return the pattern that one full step along the gradient on these rows gives."""
        zero = torch.zeros_like(self.x[:1], requires_grad=True)
        odds = log_odds(self._scores(zero, rows), self.labels[rows], self.target)
        return self.unit.saturate(zero.detach(), torch.autograd.grad(odds.sum(), zero)[0])

    @torch.no_grad()
    def _success(self, pattern: Tensor) -> float:
        """Return the share of the inputs on which the pattern fools the substitute."""
        parts = torch.arange(len(self.x)).split(self.batch)
        scores = torch.cat([self._scores(pattern, rows) for rows in parts])
        return float((margin(scores, self.labels, self.target) > 0).float().mean())
