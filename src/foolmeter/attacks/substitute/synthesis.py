"""Choose queries by synthesis, as in Algorithms 1 and 2 of Jiang, Zhang and Wu (2019)."""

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
    """Draw noise whose whole L2 norm is ``std``, which is the paper's q if read literally."""
    return std * unit(_white(like, 1.0, rng))


def _band_limited(like: Tensor, std: float, rng: torch.Generator) -> Tensor:
    """Draw noise with the mean spectrum of the inputs, which is harder for a server to spot."""
    axes = trailing(like)
    amplitude = torch.fft.rfftn(like - like.mean(axes, keepdim=True), dim=axes).abs().mean((0, 1))
    spectrum = torch.fft.rfftn(_white(like, 1.0, rng), dim=axes) * amplitude
    noise: Tensor = torch.fft.irfftn(spectrum, like.shape[2:], dim=axes)
    return noise * (std / noise.std().clamp_min(TINY))


NOISES = {"white": _white, "band": _band_limited, "literal": _literal}


def binary_search(
    model: nn.Module, positive: Tensor, negative: Tensor, classes: Tensor, steps: int
) -> tuple[Tensor, Tensor]:
    """Halve the gap of each pair of inputs ``steps`` times, and return the two new ends.

    This is the paper's Algorithm 1, run on the substitute. A midpoint replaces the ``positive`` end
    if it is given the pair's entry in ``classes``, and otherwise the ``negative`` end.
    """
    for _ in range(steps):
        middle = (positive + negative) / 2
        inside = per_input(predict(model, middle).argmax(1) == classes, middle)
        positive, negative = middle.where(inside, positive), negative.where(inside, middle)
    return positive, negative


def opposite_pairs(y: Tensor, agreed: Tensor, count: int, rng: torch.Generator) -> Tensor:
    """Draw ``(count, 2)`` row numbers of inputs of two classes, taking class pairs in turn.

    Within a class it draws from the rows that the substitute also puts there, if there are any.
    """
    members = []
    for label in y.unique():
        own = y == label
        members.append((own & agreed if (own & agreed).any() else own).nonzero()[:, 0].tolist())
    class_pairs = list(combinations(members, 2))
    turns = torch.randperm(len(class_pairs), generator=rng)[
        torch.arange(count) % len(class_pairs)
    ].tolist()
    draws = torch.randint(2**31, (count, 2), generator=rng).tolist()
    return torch.tensor(
        [
            [rows[draw % len(rows)] for rows, draw in zip(class_pairs[turn], pair, strict=True)]
            for turn, pair in zip(turns, draws, strict=True)
        ]
    )


@dataclass(frozen=True)
class SynthesisQueries(PublishedStart):
    """Bisects pairs of different classes to the substitute's boundary, and steps along it.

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
