"""The typed rates that are measured on a set of inputs.

Every rate is a share from 0 to 1, or None where it cannot be measured. Each has its 95% interval
beside it, as ``[low, high]``.
"""

from foolmeter.core.entries import Counts, Entry

Interval = list[float] | None


class Accuracies(Entry):
    """How often the model's answers are right.

    Attributes:
        accuracy: The share of right answers, which the EEG literature calls RCA.
        balanced_accuracy: The mean of that share over the classes, which it calls BCA.
        errors: How many inputs the model failed on.
    """

    errors: int | None
    accuracy: float | None
    accuracy_interval: Interval
    balanced_accuracy: float | None
    balanced_accuracy_interval: Interval


class Clean(Accuracies):
    """How the model does on the clean inputs.

    Attributes:
        n: The number of inputs.
        chance: The balanced accuracy of guessing.
    """

    n: int
    chance: float | None


class Robustness(Entry):
    """How the model fares under one attack, or under the worst of several.

    Attributes:
        flip_rate: The share of predictions that changed, whether they were right or wrong.
        target_rate: Under a target, the share of the other inputs that now get that class.
        robust_accuracy: The share of inputs that were tested, and are right before and after.
        robust_balanced_accuracy: The mean of that share over the classes.
        robust_balanced_accuracy_at_most: What it would be if every untested input held.
        untested: For each reason, how many inputs the attack did not really run on.
    """

    flip_rate: float | None
    flip_rate_interval: Interval
    robust_accuracy: float | None
    robust_accuracy_interval: Interval
    robust_balanced_accuracy: float | None
    robust_balanced_accuracy_interval: Interval
    target_rate: float | None = None
    target_rate_interval: Interval = None
    robust_balanced_accuracy_at_most: float | None = None
    untested: Counts = Counts()

    @property
    def is_targeted(self) -> bool:
        return "target_rate" in self

    @property
    def success(self) -> float | None:
        """The target rate if there is a target, and otherwise the flip rate."""
        return self.target_rate if self.is_targeted else self.flip_rate


class Attacked(Robustness, Accuracies):
    """The figures of one attack. Its accuracies are those on the adversarial inputs."""


class CurvePoint(Entry):
    """One point of a curve, at a smaller budget of ``queries`` or at another ``eps``."""

    flip_rate: float | None
    flip_rate_interval: Interval
    robust_balanced_accuracy: float | None
    queries: int = 0
    eps: float = 0.0


class Smallest(Entry):
    """The norms of the smallest perturbations that fooled, whether within eps or not.

    Attributes:
        found: The number of inputs for which one was found.
        least: The smallest of all.
        median: The median over all inputs. It is None if half or more were never fooled.
        half_fall_at: For white box, the eps at which half of the right answers have fallen, or half
            of all answers if there are no labels. It is in the same terms as the run's eps.
    """

    found: int
    least: float | None
    median: float | None
    half_fall_at: float | None = None
