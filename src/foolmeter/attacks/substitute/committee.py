"""Train the committee: every member on all labels, and the trust on labels new to them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.boundary import real_inputs
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Trainer
from foolmeter.attacks.substitute.single import schedule_for, shrink
from foolmeter.core.streams import fork, seeded
from foolmeter.core.threads import side_by_side
from foolmeter.core.training import TrainingLength, optimise
from foolmeter.models.classifier import COMMITTEE, Card, Classifier
from foolmeter.models.committee import Committee
from foolmeter.models.fitting import BATCH, class_weights, cross_entropy, fit, predict
from foolmeter.models.graphs import Graphed

INPUTS_TO_SETTLE, VALUES_TO_SETTLE = 256, 2**24
FEWEST_TO_SPLIT = 30
FEWEST_STEPS = 30
# Once there are this many labels, a member that has no trust trains only every so many rounds.
LABELS_TO_JUDGE, ROUNDS_BETWEEN_CHANCES = 150, 3
PASSES = 12
SPARSITY = 0.02
USUAL_LEAD = 1.5
# A member that fits a little by chance can have a huge and useless gradient.
SMALLEST_INFLUENCE = 0.35


@dataclass(frozen=True)
class CommitteeSubstitute:
    def build(self, resources: AttackerResources) -> Classifier:
        card = replace(Card.for_data("eegnet", resources.audited), architecture=COMMITTEE)
        return Classifier(card).to(resources.device)

    def encode(self, resources: AttackerResources, x: Tensor) -> Tensor:
        return x

    def start(
        self, first: Labelled, resources: AttackerResources, rng: torch.Generator
    ) -> tuple[Classifier, Trainer]:
        with seeded(rng):
            model = self.build(resources)
        assert isinstance(model.network, Committee)
        affordable = max(2, VALUES_TO_SETTLE // math.prod(resources.audited.shape))
        unlabelled = real_inputs(resources, min(INPUTS_TO_SETTLE, affordable), rng)
        model.set_scaling(unlabelled)
        model.network.settle(model.scale(unlabelled))
        shrink(model)
        return model.eval(), _Rounds(model, rng, _temperature(first))

    def resume(self, model: Classifier, known: Labelled, rng: torch.Generator) -> Trainer:
        """Go on training the members that have earned trust."""
        rounds = _Rounds(model.requires_grad_(), rng, _temperature(known), trusted_only=True)
        rounds.features.append(rounds.tangent(known.x))
        return rounds


def _temperature(known: Labelled) -> float:
    """What brings the usual lead of the best score to `USUAL_LEAD`, however sure the model is."""
    if known.scores is None:
        return 1.0
    leads = -known.scores[:INPUTS_TO_SETTLE].topk(2).values.diff()
    return float(leads.median()) / USUAL_LEAD


@dataclass
class _Rounds:
    """``opinions`` holds what each member said of each query before its label was known."""

    model: Classifier
    rng: torch.Generator
    temperature: float
    trusted_only: bool = False
    features: list[Tensor] = field(default_factory=list)
    opinions: list[Tensor] = field(default_factory=list)

    @property
    def committee(self) -> Committee:
        assert isinstance(self.model.network, Committee)
        return self.model.network

    @cached_property
    def _members(self) -> list[Graphed]:
        return [Graphed(member) for member in self.committee.networks]

    def tangent(self, x: Tensor) -> Tensor:
        return torch.cat([self.committee.tangent(self.model.scale(p)) for p in x.split(BATCH)])

    def __call__(self, known: Labelled, new: int) -> None:
        if not self.features and new >= FEWEST_TO_SPLIT:
            # Hold a third of the first set back for a moment, to have fresh labels to weigh on.
            new //= 3
            self._round(known.take(torch.arange(len(known) - new)), len(known) - new)
        if new:
            self._round(known, new)

    def _round(self, known: Labelled, new: int) -> None:
        committee, x = self.committee, self.model.scale(known.x)
        features, y = self.tangent(known.x[-new:]), known.y
        if known.scores is not None and 0 < self.temperature < torch.inf:
            y = (known.scores / self.temperature).softmax(1)
        if self.features:
            with torch.no_grad():
                own = torch.stack([predict(member, x[-new:]) for member in committee.networks], 2)
                self.opinions.append(torch.cat([own, committee.heads(features)], 2))
            self._weigh(y)
        self.features.append(features)
        chance = len(known) < LABELS_TO_JUDGE or len(self.features) % ROUNDS_BETWEEN_CHANCES == 0
        self._fit_heads(torch.cat(self.features), y)
        schedule, trusts = schedule_for(new, PASSES, FEWEST_STEPS), committee.trust.tolist()
        due = [
            member
            for member, trust in zip(self._members, trusts, strict=False)
            if trust or (chance and not self.trusted_only)
        ]
        due.sort(key=lambda member: -sum(weight.numel() for weight in member.parameters()))
        side_by_side([partial(fit, one, (x, y), schedule, fork(self.rng)) for one in due], x.device)

    def _fit_heads(self, features: Tensor, y: Tensor) -> None:
        heads, weights = self.committee.heads, class_weights(y)

        def loss_at(step: int) -> Tensor:
            prior = heads.weight.square().sum() / (2 * len(y))
            return cross_entropy(heads(features), y, weights) + prior

        optimise(
            heads, torch.optim.Adam(heads.parameters(), 0.03), loss_at, TrainingLength(steps=60)
        )

    def _weigh(self, y: Tensor) -> None:
        """Stacking: the non-negative mix that best predicts fresh labels, the later ones most."""
        opinions = torch.cat(self.opinions)
        opinions = opinions - opinions.mean(1, keepdim=True)
        spread = opinions.square().mean((0, 1)).sqrt().clamp_min(1e-6)
        opinions, y = opinions / spread, y[-len(opinions) :]
        recency = torch.linspace(0.5, 1.5, len(y), device=y.device)
        mix = nn.ParameterList([torch.full_like(spread, 0.1)])

        def loss_at(step: int) -> Tensor:
            losses = F.cross_entropy(opinions @ mix[0], y, reduction="none")
            return (losses * recency).mean() + SPARSITY * mix[0].sum()

        optimiser, limit = torch.optim.Adam(mix.parameters(), 0.04), TrainingLength(steps=80)
        optimise(mix, optimiser, loss_at, limit, after_step=lambda _: mix[0].data.clamp_(min=0))
        influence = mix[0].detach()
        if influence.any():
            influence = influence * (influence > SMALLEST_INFLUENCE * influence.max())
            self.committee.trust.copy_(influence / spread)
            self.committee.waveform_share.copy_(
                influence[: self.committee.waveform_members].sum() / influence.sum()
            )
