"""Query synthesis (Jiang, Zhang and Wu): Algorithms 1 and 2, for all pairs in one batch."""

from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor, nn

from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.jacobian import PublishedStart
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.core.distortion import TINY, perpendicular, unit
from foolmeter.core.spatial import per_input, trailing
from foolmeter.core.streams import gaussian_like
from foolmeter.models.fitting import predict

PAPER_ROUND = 200


def _white(like: Tensor, std: float, rng: torch.Generator) -> Tensor:
    return std * gaussian_like(like, rng)


def _literal(like: Tensor, std: float, rng: torch.Generator) -> Tensor:
    """The paper's words taken literally: q is the length of the whole vector."""
    return std * unit(_white(like, 1.0, rng))


def _band_limited(like: Tensor, std: float, rng: torch.Generator) -> Tensor:
    """Noise with the mean spectrum of the inputs, which is harder for a server to spot."""
    axes = trailing(like)
    amplitude = torch.fft.rfftn(like - like.mean(axes, keepdim=True), dim=axes).abs().mean((0, 1))
    spectrum = torch.fft.rfftn(_white(like, 1.0, rng), dim=axes) * amplitude
    noise: Tensor = torch.fft.irfftn(spectrum, like.shape[2:], dim=axes)
    return noise * (std / noise.std().clamp_min(TINY))


NOISES = {"white": _white, "band": _band_limited, "literal": _literal}


def binary_search(
    model: nn.Module, positive: Tensor, negative: Tensor, classes: Tensor, steps: int
) -> tuple[Tensor, Tensor]:
    """Algorithm 1: halve each pair's gap on the substitute. Any class but its own is negative."""
    for _ in range(steps):
        middle = (positive + negative) / 2
        inside = per_input(predict(model, middle).argmax(1) == classes, middle)
        positive, negative = middle.where(inside, positive), negative.where(inside, middle)
    return positive, negative


def opposite_pairs(y: Tensor, agreed: Tensor, count: int, rng: torch.Generator) -> Tensor:
    """Rows ``(count, 2)``, taking each pair of classes in turn.

    Within a class it draws from the rows that the substitute also puts there, if there are any.
    """
    members = []
    for label in y.unique():
        own = y == label
        members.append((own & agreed if (own & agreed).any() else own).nonzero()[:, 0].tolist())
    duels = list(combinations(members, 2))
    turns = torch.randperm(len(duels), generator=rng)[torch.arange(count) % len(duels)].tolist()
    draws = torch.randint(2**31, (count, 2), generator=rng).tolist()
    return torch.tensor(
        [
            [rows[draw % len(rows)] for rows, draw in zip(duels[turn], pair, strict=True)]
            for turn, pair in zip(turns, draws, strict=True)
        ]
    )


@dataclass(frozen=True)
class SynthesisQueries(PublishedStart):
    """Bisect opposite pairs to the substitute's boundary, then step aside along it.

    ``bisections`` and ``spread`` are the paper's m and q; ``spread`` is in standard deviations.
    """

    bisections: int = 10
    spread: float = 0.8
    noise: str = "white"

    def round_size(self, known: Labelled, spent: int) -> int:
        # The paper's fixed 200 would make a large budget take quadratic time.
        return max(PAPER_ROUND, -(-spent // 2))

    def queries(
        self,
        model: nn.Module,
        known: Labelled,
        count: int,
        resources: AttackerResources,
        rng: torch.Generator,
    ) -> Tensor:
        guesses = predict(model, known.x).argmax(1)
        first, second = (
            opposite_pairs(known.y, guesses == known.y, count, rng).to(resources.device).T
        )
        positive, negative, classes = known.x[first], known.x[second], known.y[first]
        # Algorithm 3 searches, and then Algorithm 2 searches again.
        near = binary_search(model, positive, negative, classes, 2 * self.bisections)
        separated = per_input((guesses[first] == classes) & (guesses[second] != classes), positive)
        middle = torch.where(separated, near[0] + near[1], positive + negative) / 2
        noise = NOISES[self.noise](positive, resources.audited.std, rng)
        return middle + self.spread * perpendicular(noise, positive - negative)
