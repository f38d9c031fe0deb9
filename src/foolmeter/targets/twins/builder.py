"""Build the twin of a step or a pipeline, and check each part against the real one."""

from typing import Any

import numpy as np
import torch

from foolmeter.targets.twins.call import BUILDERS, Call, class_names
from foolmeter.targets.twins.differences import by_differences
from foolmeter.targets.twins.layers import Layers, agree, gradient, run, same_scores
from foolmeter.targets.twins.probing import recover_affine
from foolmeter.targets.twins.registry import NoTwinError, name_of, no_twin, users_twin
from foolmeter.targets.twins.tracing import traced

# The classes that hand their inputs on to one fitted estimator, and the attribute that holds it.
WRAPPERS = {
    "sklearn.BaseSearchCV": "best_estimator_",
    "sklearn.FrozenEstimator": "estimator",
    "sklearn.SelfTrainingClassifier": "estimator_",
    "mne.LinearModel": "model_",
    "pyriemann.TSClassifier": "_pipe",
    "pyriemann.TSclassifier": "_pipe",
}


def steps_of(estimator: Any) -> list[Any]:
    """List the steps that an input passes through, with nested pipelines and searches opened."""
    names = class_names(estimator)
    if users_twin(estimator) is not None:
        return [estimator]
    if "sklearn.Pipeline" in names:
        # imbalanced-learn's samplers act only while the pipeline is fitted.
        inner = [step for _, step in estimator.steps if not hasattr(step, "fit_resample")]
        return [
            one for step in inner if step not in (None, "passthrough") for one in steps_of(step)
        ]
    for name in names:
        if name in WRAPPERS and hasattr(estimator, WRAPPERS[name]):
            return steps_of(getattr(estimator, WRAPPERS[name]))
    return [estimator]


def build_transforms(steps: list[Any], example: np.ndarray) -> tuple[Layers, np.ndarray]:
    """Return the twin of several transformers in a row, and their own output for ``example``."""
    layers: Layers = []
    for step in steps:
        more, example = _build_step(Call(step, "transform", example))
        layers += more
    return layers, example


def build(call: Call) -> Layers:
    """Return a twin that agrees with a step or a pipeline on the example.

    Raises:
        NoTwinError: It names the first step for which none was found.
    """
    if not (steps := steps_of(call.step)):
        return []
    layers, x = build_transforms(steps[:-1], call.example)
    return layers + _build_step(Call(steps[-1], call.method, x, call.is_whole_model))[0]


def _build_step(call: Call) -> tuple[Layers, np.ndarray]:
    try:
        real = call.real(call.example)
    except Exception as error:
        raise NoTwinError(
            f"the step {name_of(call.step)} did not give an array of real numbers when it was "
            f"called alone ({type(error).__name__}: {error}). Join it with the steps beside it, "
            "and give the whole a twin with foolmeter.register_twin."
        ) from error
    if users_twin(call.step) is not None:
        return _registered(call, real), real
    known = [
        one for name in class_names(call.step) for one in BUILDERS.get((name, call.method), ())
    ]
    for builder in known + ([] if call.is_whole_model else [_probed, traced, by_differences]):
        try:
            if (layers := builder(call)) is not None and _matches(layers, call, real):
                return layers, real
        except NoTwinError:
            raise
        except Exception:  # a step may refuse a probe, and a subclass may lack an attribute
            continue
    raise no_twin(call.step, "is not one that foolmeter can differentiate")


def _probed(call: Call) -> Layers | None:
    layer = recover_affine(call.real, call.example)
    return None if layer is None else [layer]


@torch.no_grad()
def _matches(layers: Layers, call: Call, real: np.ndarray) -> bool:
    mine = run(layers, torch.from_numpy(call.example.copy()))
    if call.method == "predict_proba":
        return same_scores(mine, torch.from_numpy(real))
    return agree(mine, real)


def _registered(call: Call, real: np.ndarray) -> Layers:
    """Return the twin that the user registered. One that is wrong is not passed over in silence."""
    twin = users_twin(call.step)
    assert twin is not None
    layers: Layers = [torch.clone, twin, call.as_twin_gives]
    whose = f"the twin that is registered for {name_of(call.step)}"
    try:
        matches = _matches(layers, call, real)
        slopes = gradient(layers, torch.from_numpy(call.example))
    except Exception as error:
        raise NoTwinError(
            f"{whose} raised {type(error).__name__} ({error}). It must take a float64 tensor, and "
            "use only torch's differentiable operations."
        ) from error
    if not matches:
        raise NoTwinError(
            f"{whose} does not give the values of that step's {call.method}. Compare the two on "
            "a few inputs, and correct the twin."
        )
    if not slopes.any():
        raise NoTwinError(f"{whose} has a gradient of zero. Use differentiable operations in it.")
    return layers
