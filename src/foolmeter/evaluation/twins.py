"""Find the differentiable twin of a pipeline or an ONNX file, and check it against the model."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from foolmeter.core.meter import Answers
from foolmeter.core.records import FAILED
from foolmeter.core.streams import seeded, signs, stream
from foolmeter.evaluation.checks import IMAGE_NOISE, SIGNAL_NOISE, CheckedModel
from foolmeter.runtime.devices import full_precision, to_float64
from foolmeter.runtime.journal import Journal
from foolmeter.targets.classes import find
from foolmeter.targets.model import Model
from foolmeter.targets.reading import Reading
from foolmeter.targets.scores import ARRANGEMENTS
from foolmeter.targets.twins.layers import Layers, Scoring, gradient, run, same_scores
from foolmeter.targets.twins.registry import NoTwinError
from foolmeter.targets.twins.twin import Twin, build_scoring, needs_float64

__all__ = ["NoTwinError", "find_twin", "may_have_twin", "rows_to_find_twin"]

SCORE_TOLERANCE = 1e-2
# An input is too near the boundary to compare labels on, if its margin is this share of the mean.
TIE = 1e-3
# Logits that differ by less than this are enlarged, since float32 would round their softmax.
LEAST_SPREAD = 1e-2


def may_have_twin(model: Model) -> bool:
    """Say, without a query, whether a model is an estimator or an ONNX file."""
    return model.source is not None


def rows_to_find_twin(checked: CheckedModel, inputs: int) -> int:
    """Return the rows that `find_twin` enters in the journal when it finds a twin."""
    return 2 * inputs * (2 + (checked.reading.decide is not None))


def find_twin(checked: CheckedModel, x: Tensor, journal: Journal) -> Callable[[Tensor], Tensor]:
    """Build a model's twin, and check it on a few clean inputs ``x`` and on perturbed ones.

    The twin maps a float32 batch in the data's units to differentiable log-probabilities
    ``(n, classes)``, in the order of ``checked.reading.classes``. The rows that the checks send
    through the model are entered in ``journal``.

    Raises:
        NoTwinError: A step has no twin, or the twin's answers are not the model's.
    """
    return checked_twin(checked, x, journal)


@full_precision()
def checked_twin(checked: CheckedModel, x: Tensor, journal: Journal) -> Twin:
    """Do what `find_twin` does, and return the twin as a torch module."""
    # The twin shares any defence with the model, so only what lies behind that is compared. A
    # random defence would make the two differ.
    fronts, model = checked.reading.model.unwrapped()
    with torch.no_grad(), seeded(stream("twin")):
        probes = run(fronts, _with_perturbed(x))
    given = model.converted(probes)
    journal.enter(phase="checks", rows=len(given))  # they pass through it step by step
    scoring = build_scoring(model, given)
    layers = [*scoring.layers, *_in_class_order(scoring, checked.reading)]
    float64 = not scoring.float32_only and needs_float64(layers, given)
    given = to_float64(given) if float64 else given
    with torch.no_grad():
        logits = to_float64(run(layers, given)).cpu()
    real = _answers(checked.of(model), probes, journal)
    _compare(logits, real, scoring.same_scores, model.name, len(checked.reading.classes))
    slopes = gradient(layers, given[:4])
    if not (slopes.any() and slopes.isfinite().all()):
        raise NoTwinError(
            f"the gradient of {model.name} is zero or not finite at these inputs. Check that the "
            "data is in the unit that the model was fitted on."
        )
    if 0 < (spread := float((logits.amax(1) - logits.amin(1)).mean())) < LEAST_SPREAD:
        layers.append(lambda logits: logits / spread)
    return Twin([*fronts, model.converted], layers, float64)


def _with_perturbed(x: Tensor) -> Tensor:
    """Append a noisy blend of each input with another, which lies nearer to the boundary."""
    noise = signs(x.shape, stream("twin")).to(x)
    blends = 0.7 * x + 0.3 * x.roll(1, 0)
    if x.ndim == 4:
        return torch.cat([x, (blends + IMAGE_NOISE * noise).clamp(0, 1)])
    return torch.cat([x, blends + SIGNAL_NOISE * x.std(2, keepdim=True).nan_to_num() * noise])


def _in_class_order(scoring: Scoring, reading: Reading) -> Layers:
    """Return the layers that give the twin one column for each of the reading's classes."""
    if reading.form != "labels":
        return [ARRANGEMENTS[reading.arrangement]]
    labels = scoring.labels or [str(number) for number in range(len(reading.classes))]
    numbers = [find(reading.index, label) for label in labels]
    if set(numbers) != set(range(len(reading.classes))):
        return []
    columns = [numbers.index(number) for number in range(len(numbers))]
    return [] if columns == sorted(columns) else [lambda logits: logits[:, columns]]


def _answers(checked: CheckedModel, x: Tensor, journal: Journal) -> Answers:
    meter = replace(checked, scores_agree=True, fine_scores=False).meter(journal)
    labels, scores = meter.decisions(x, "checks")
    if checked.reading.decide is not None:
        scores = meter.scores(x, "checks").scores
    return Answers(labels.cpu(), None if scores is None else scores.cpu())


def _compare(logits: Tensor, real: Answers, by_scores: bool, name: str, classes: int) -> None:
    if logits.shape[1] != classes:
        raise NoTwinError(
            f"{name} has {logits.shape[1]} scores, but {classes} classes are known. List the class "
            "of each score with --classes."
        )
    answered = real.labels != FAILED
    best, second = logits.topk(2, 1).values.T
    clear = answered & ~(best - second < TIE * (best - second).mean())
    wrong = int((logits.argmax(1) != real.labels)[clear].sum())
    if wrong or not answered.any():
        raise NoTwinError(
            f"the labels of {name} do not follow from the scores of its steps on "
            f"{wrong or len(logits)} of {len(logits)} inputs. If it applies a threshold, set that "
            "with scikit-learn's FixedThresholdClassifier."
        )
    if by_scores and real.scores is not None:
        scores = real.scores[answered].double()
        if not same_scores(logits[answered], scores, SCORE_TOLERANCE):
            raise NoTwinError(
                f"the scores of {name} differ from those of its steps in turn. If it has code of "
                "its own between them, give its class a twin with foolmeter.register_twin."
            )
