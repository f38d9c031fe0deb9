"""Decide which inputs are audited and which the attacker holds, and say so in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.records import Rows
from foolmeter.core.samples import Samples
from foolmeter.core.streams import stream
from foolmeter.data.load import in_units_of, load_data
from foolmeter.data.splits import POOL_SHARE, split_pool, spread_over_classes
from foolmeter.options.audit import CheckOptions
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class DataSplit:
    """The parts into which the data is divided.

    Attributes:
        audited: The inputs that are attacked.
        pool: The attacker's own inputs, if it has any.
        account: How they were chosen, in words.
        trained_on: How many of the audited inputs the model or a defence was trained on.
        lost_classes: The classes of the data that have no audited input.
    """

    audited: Samples
    pool: Samples | None
    account: str
    trained_on: int = 0
    lost_classes: tuple[str, ...] = ()


def all_of(data: Samples, options: CheckOptions) -> DataSplit:
    """Attack every input. Without ``--pool``, the attacker learns from those same inputs."""
    return DataSplit(data, data if options.pool is None else _own_pool(options, data), "")


def divide(
    data: Samples,
    model: Model,
    options: CheckOptions,
    needs_pool: bool,
    also_trained: Sequence[Rows] = (),
) -> DataSplit:
    """Honour ``--pool`` first, then the parts that the model's file records, and else split.

    ``also_trained`` has the marks of the inputs that each defence was trained on.
    """
    noun = data.domain.noun
    trained, pooled = (data.among(model.parts.get(p, [])) for p in ("train", "pool"))
    by_defence = data.among(np.concatenate([data.rows[:0], *also_trained])) & ~trained
    trained, owner = trained | by_defence, "A defence" if by_defence.any() else "The model"
    audited, pool = data, None
    sentences = []
    if options.pool is not None:
        pool = _own_pool(options, data)
        sentences.append(f"The attacker holds the {len(pool):,} {noun} of {pool.name}, unlabelled.")
    elif trained.any() or pooled.any():
        if (trained | pooled).all():
            raise InputError(
                f"{owner if by_defence.any() else model.name} was trained on all of {data.name}, "
                "or set it aside for the attacker. Give other data, or train with a --test-share."
            )
        audited = data.take(np.flatnonzero(~trained & ~pooled))
        sentences.append(
            f"{owner}'s file records how its data was divided. Its {trained.sum():,} training "
            f"{noun} are left out, and the {len(audited):,} held-out ones are audited."
        )
        if (pooled & ~trained).sum() > 1:
            pool = data.take(np.flatnonzero(pooled & ~trained))
    if pool is None and needs_pool:
        audited, pool = split_pool(audited, POOL_SHARE, stream(options.seed, "pool"))
    if pool is not None and needs_pool and len(pool) < 2:
        raise InputError(
            f"The attacker's pool would hold {len(pool)} of the {noun}, and needs at least 2. "
            "Give more data, or a --pool."
        )
    if pool is not None and needs_pool and options.pool is None:
        sentences.append(f"The attacker holds {len(pool):,} other {noun}{_whose(pool, audited)}.")
    if options.limit is not None and options.limit < len(audited):
        sentences.append(f"The audit is limited to {options.limit:,} of {len(audited):,} {noun}.")
        rng = stream(options.seed, "limit")
        audited = audited.take(spread_over_classes(audited.y, len(audited), options.limit, rng))
    account = " ".join(sentences) or f"All {len(data):,} {noun} are audited."
    trained_on = int(np.isin(audited.rows, data.rows[trained]).sum())
    return DataSplit(audited, pool, account, trained_on, _lost_classes(data, audited))


def _lost_classes(data: Samples, audited: Samples) -> tuple[str, ...]:
    """Return the names of the data's classes that have no input among the audited ones."""
    if data.y is None or audited.y is None or data.classes is None:
        return ()
    return tuple(data.classes.names[number] for number in np.setdiff1d(data.y, audited.y))


def _whose(pool: Samples, audited: Samples) -> str:
    if pool.subjects is None or audited.subjects is None:
        return ", unlabelled"
    if np.isin(pool.subjects, audited.subjects).any():
        return ", unlabelled, from the same subjects"
    return f", unlabelled, from other subjects (named {listed(dict.fromkeys(pool.subjects))})"


def _own_pool(options: CheckOptions, data: Samples) -> Samples:
    pool = load_data(options.pool, options.replace(labels=None))
    fits = pool.shape == data.shape or (
        pool.domain.is_image and data.domain.is_image and pool.shape[0] == data.shape[0]
    )
    if not fits:
        raise InputError(
            f"The pool holds {pool.domain.noun} of shape {shape_text(pool.shape)}, but the data "
            f"holds {data.domain.noun} of shape {shape_text(data.shape)}."
        )
    return in_units_of(pool, data.domain)
