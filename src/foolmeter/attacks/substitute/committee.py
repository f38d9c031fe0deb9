"""Train the committee's members on all labels, and weight them by how they predict new ones."""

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

INPUTS_TO_CALIBRATE, VALUES_TO_CALIBRATE = 256, 2**24
FEWEST_TO_SPLIT = 30
FEWEST_STEPS = 30
# Once there are this many labels, a member whose weight is zero trains only every few rounds.
LABELS_BEFORE_PRUNING, ROUNDS_BETWEEN_RETRIES = 150, 3
PASSES = 12
SPARSITY = 0.02
USUAL_LEAD = 1.5
# A member that fits a little by chance can have a huge and useless gradient.
SMALLEST_INFLUENCE = 0.35


@dataclass(frozen=True)
class CommitteeSubstitute:
    """The `SubstituteKind` for EEG, which is a `Committee` of several model families."""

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
        affordable = max(2, VALUES_TO_CALIBRATE // math.prod(resources.audited.shape))
        unlabelled = real_inputs(resources, min(INPUTS_TO_CALIBRATE, affordable), rng)
        model.set_scaling(unlabelled)
        model.network.calibrate(model.scale(unlabelled))
        shrink(model)
        return model.eval(), _CommitteeTrainer(model, rng, _temperature(first))

    def resume(self, model: Classifier, known: Labelled, rng: torch.Generator) -> Trainer:
        """Return a trainer that goes on training only the members whose weight is above zero."""
        rounds = _CommitteeTrainer(
            model.requires_grad_(), rng, _temperature(known), trusted_only=True
        )
        rounds.features.append(rounds.tangent(known.x))
        return rounds


def _temperature(known: Labelled) -> float:
    """Return the softmax temperature at which the best score typically leads by `USUAL_LEAD`.

    Soft labels are then equally sharp for every model, however confident it is.
    """
    if known.scores is None:
        return 1.0
    leads = -known.scores[:INPUTS_TO_CALIBRATE].topk(2).values.diff()
    return float(leads.median()) / USUAL_LEAD


@dataclass
class _CommitteeTrainer:
    """The committee's `Trainer`, which is called once for each round of queries.

    ``features`` holds each round's tangent-space features. ``predictions`` holds the members'
    logits ``(queries, classes, members)`` for each round, from before they were trained on it.
    """

    model: Classifier
    rng: torch.Generator
    temperature: float
    trusted_only: bool = False
    features: list[Tensor] = field(default_factory=list)
    predictions: list[Tensor] = field(default_factory=list)

    @property
    def committee(self) -> Committee:
        assert isinstance(self.model.network, Committee)
        return self.model.network

    @cached_property
    def _members(self) -> list[Graphed]:
        return [Graphed(member) for member in self.committee.networks]

    def tangent(self, x: Tensor) -> Tensor:
        """Return the tangent-space features ``(n, bands, rank²)`` of epochs in the data's unit."""
        return torch.cat([self.committee.tangent(self.model.scale(p)) for p in x.split(BATCH)])

    def __call__(self, known: Labelled, new: int) -> None:
        if not self.features and new >= FEWEST_TO_SPLIT:
            # A third of the first set is held back, to weight the members on labels new to them.
            new //= 3
            self._round(known.take(torch.arange(len(known) - new)), len(known) - new)
        if new:
            self._round(known, new)

    def _round(self, known: Labelled, new: int) -> None:
        """Weight the members on the last ``new`` examples, and then train them on all examples."""
        committee, x = self.committee, self.model.scale(known.x)
        features, y = self.tangent(known.x[-new:]), known.y
        if known.scores is not None and 0 < self.temperature < torch.inf:
            y = (known.scores / self.temperature).softmax(1)
        if self.features:
            with torch.no_grad():
                own = torch.stack([predict(member, x[-new:]) for member in committee.networks], 2)
                self.predictions.append(torch.cat([own, committee.heads(features)], 2))
            self._weigh(y)
        self.features.append(features)
        trains_all = (
            len(known) < LABELS_BEFORE_PRUNING or len(self.features) % ROUNDS_BETWEEN_RETRIES == 0
        )
        self._fit_heads(torch.cat(self.features), y)
        schedule, trusts = schedule_for(new, PASSES, FEWEST_STEPS), committee.trust.tolist()
        due = [
            member
            for member, trust in zip(self._members, trusts, strict=False)
            if trust or (trains_all and not self.trusted_only)
        ]
        due.sort(key=lambda member: -sum(weight.numel() for weight in member.parameters()))
        side_by_side([partial(fit, one, (x, y), schedule, fork(self.rng)) for one in due], x.device)

    def _fit_heads(self, features: Tensor, y: Tensor) -> None:
        """Fit each band's logistic regression to the tangent-space features."""
        heads, weights = self.committee.heads, class_weights(y)

        def loss_at(step: int) -> Tensor:
            prior = heads.weight.square().sum() / (2 * len(y))
            return cross_entropy(heads(features), y, weights) + prior

        optimise(
            heads, torch.optim.Adam(heads.parameters(), 0.03), loss_at, TrainingLength(steps=60)
        )

    def _weigh(self, y: Tensor) -> None:
        """Weight the members by stacking, which finds the non-negative mix that predicts best.

        Each label is predicted by members that had not yet seen it, and later labels count for
        more.
        """
        predictions = torch.cat(self.predictions)
        predictions = predictions - predictions.mean(1, keepdim=True)
        spread = predictions.square().mean((0, 1)).sqrt().clamp_min(1e-6)
        predictions, y = predictions / spread, y[-len(predictions) :]
        recency = torch.linspace(0.5, 1.5, len(y), device=y.device)
        mix = nn.ParameterList([torch.full_like(spread, 0.1)])

        def loss_at(step: int) -> Tensor:
            losses = F.cross_entropy(predictions @ mix[0], y, reduction="none")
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
