"""Turn ``--minutes`` and ``--steps`` into a limit on training."""

from foolmeter.core.errors import InputError
from foolmeter.core.training import TrainingLength
from foolmeter.options.training import BudgetOptions


def training_limit(options: BudgetOptions, default: TrainingLength) -> TrainingLength:
    """Return the limit that the options set, or ``default`` if they set none."""
    if options.steps is not None and options.minutes is not None:
        raise InputError("Give --minutes or --steps, not both.")
    if options.steps is not None:
        return TrainingLength(steps=options.steps)
    return default if options.minutes is None else TrainingLength(seconds=60 * options.minutes)
