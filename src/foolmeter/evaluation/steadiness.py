"""Whether a model gives an input the same answer every time, and in any company."""

from typing import NamedTuple

import torch
from torch import Tensor

from foolmeter.core.meter import Answers, Meter
from foolmeter.core.records import FAILED
from foolmeter.core.streams import stream

# A margin that moves by this share of the median one has changed, even if its label has not.
MARGIN_CHANGE = 0.25
REPEATS, WARM_UPS = 3, 2
FEWEST_DEPENDENT = 2


class Steadiness(NamedTuple):
    """What asking about the same inputs again showed.

    Attributes:
        unsteady: The share of labels that changed by chance.
        score_noise: The largest change of a log-probability from one asking to the next.
        depends_on_others: Whether answers follow the other inputs of the batch, or earlier ones.
    """

    unsteady: float = 0.0
    score_noise: float = 0.0
    depends_on_others: bool = False


def steadiness(meter: Meter, x: Tensor, first: Answers) -> Steadiness:
    """Ask about ``x`` again, in other batches and another order, and compare with ``first``.

    That costs one more pass. Only if answers change are both arrangements repeated, to tell chance
    from dependence on other inputs.
    """
    plain = [torch.arange(len(x))]
    regrouped = _regrouped(first.labels.cpu())
    second = _ask(meter, x, regrouped)
    unsteady, noise = _share_relabelled(first, second), 0.0
    if first.scores is not None and second.scores is not None:
        noise = float((first.scores - second.scores).nan_to_num(0.0, 0.0, 0.0).abs().max())
    if meter.random or not _changed(first, second).any():
        return Steadiness(unsteady, noise)
    repeats = [
        [_ask(meter, x, batches) for _ in range(WARM_UPS + REPEATS)][WARM_UPS:]
        for batches in (plain, regrouped)
    ]
    pairs = [(answers[0], later) for answers in repeats for later in answers[1:]]
    by_chance = torch.stack([_changed(*pair) for pair in pairs]).any(0)
    shares = [_share_relabelled(*pair) for pair in pairs]
    by_company = _changed(repeats[0][0], repeats[1][0]) & ~by_chance
    if by_company.sum() >= FEWEST_DEPENDENT + by_chance.sum() / 2:
        return Steadiness(0.0, noise, depends_on_others=True)
    return Steadiness(sum(shares) / len(shares), noise)


def _regrouped(labels: Tensor) -> list[Tensor]:
    """Return two shuffled batches: the inputs that got the commonest label, and the others."""
    order = torch.randperm(len(labels), generator=stream("regrouped"))
    common = labels[order] == labels.mode().values
    if common.all():
        common[: len(order) // 2] = False
    return [order[common], order[~common]]


def _ask(meter: Meter, x: Tensor, batches: list[Tensor]) -> Answers:
    """Return the answers to these batches of positions, back in the order of ``x``."""
    parts = [meter.decisions(x[positions], "checks") for positions in batches]
    order = torch.cat(batches).argsort()
    labels = torch.cat([part.labels for part in parts])[order]
    scores = [part.scores for part in parts if part.scores is not None]
    return Answers(labels, torch.cat(scores)[order] if len(scores) == len(parts) else None)


def _share_relabelled(first: Answers, second: Answers) -> float:
    answered = (first.labels != FAILED) & (second.labels != FAILED)
    return float((first.labels != second.labels)[answered].sum() / answered.sum().clamp_min(1))


def _changed(first: Answers, second: Answers) -> Tensor:
    changed = first.labels != second.labels
    if first.scores is not None and second.scores is not None:
        best = first.scores.nan_to_num(0.0).topk(2).indices
        before, after = (one.gather(1, best).diff()[:, 0] for one in (first.scores, second.scores))
        changed |= (after - before).abs() > MARGIN_CHANGE * before.abs().nanmedian()
    return changed & (first.labels != FAILED) & (second.labels != FAILED)
