"""The rule that an input has held only if the attack really ran on it."""

import numpy as np

from foolmeter.core.records import FAILED, Arrays

# Why an attack may have shown nothing about an input. The first that applies is the one given.
UNTESTED = {
    "depends_on_others": "the model's answer depends on other inputs, in its batch or before it",
    "model_error": "the model failed on a query",
    "not_mounted": "the attack could not be mounted",
    "flat_scores": "the model's scores carried no signal, being constant or coarsely rounded",
    "no_start": "no input of another class was found to start from",
    "no_perturbation": "the attack made no perturbation at all",
    "unconfirmed": "a perturbation that fooled the model did not when it was sent again",
}
# For some of those reasons, whether each input is affected.
Doubts = dict[str, np.ndarray]


def statuses(before: np.ndarray, after: np.ndarray, doubts: Doubts) -> Arrays:
    """Return each input's ``status``, and in ``untested`` why it is neither fooled nor held.

    A flip that the judge saw stands, whatever else went wrong. Without one, any doubt leaves the
    input ``untested``, or an ``error`` if the model failed on a query about it.
    """
    failed = (before == FAILED) | (after == FAILED)
    fooled = ~failed & (before != after)
    doubts = doubts | {"model_error": failed | doubts.get("model_error", False)}
    applies = [doubts.get(reason, False) & ~fooled for reason in UNTESTED]
    reasons = np.select(applies, list(UNTESTED), "")
    conditions = [fooled, doubts["model_error"], reasons != ""]
    return {
        "status": np.select(conditions, ["fooled", "error", "untested"], "held"),
        "untested": reasons,
    }
