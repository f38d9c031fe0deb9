"""Twins of the steps of ``mne.decoding`` that are not linear. The linear ones are probed."""

from foolmeter.targets.twins.call import Call, twin_of
from foolmeter.targets.twins.layers import Layers, elementwise, safe_log, two_sided


@twin_of("mne.CSP")
def csp(call: Call) -> Layers:
    step = call.step
    filters = two_sided(step.filters_[: step.n_components])
    if step.transform_into == "csp_space":
        return [filters]
    standardised = step.log is not None and not step.log
    last = elementwise(1 / step.std_, -step.mean_ / step.std_) if standardised else safe_log
    return [filters, lambda x: x.square().mean(2), last]
