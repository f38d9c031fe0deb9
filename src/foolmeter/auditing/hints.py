"""Once the clean predictions are in: is the model being fed as it expects?"""

import numpy as np

from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.records import Arrays
from foolmeter.evaluation.checks import PROBES, probe_positions
from foolmeter.evaluation.diagnosis import SCALES, Sample, better_order, better_scale
from foolmeter.evaluation.metrics import Metrics, at_chance
from foolmeter.runtime.journal import Journal


def _may_be_misscaled(bench: AuditedModel) -> bool:
    """Models that we built hold their own scaling."""
    model = bench.case.setup.model
    return bench.case.audited.y is not None and model.key is None and model.input_scale is None


def most_hint_queries(bench: AuditedModel) -> int:
    return _may_be_misscaled(bench) * PROBES * len(SCALES[bench.case.audited.domain.noun])


def hints(bench: AuditedModel) -> list[str]:
    """Signs that it is not. A model that works, but surely far better otherwise, is refused.

    An image model without its normalisation is often well above chance, so its audit would look
    sound and be wrong.
    """
    case, data, answers = bench.case, bench.case.audited, bench.before
    if data.y is None:
        return []
    hopeless, y, found = at_chance(Metrics(answers, data.y).clean()), data.y, []

    def work(journal: Journal) -> Arrays:
        rows = np.unique(probe_positions(data))
        sample = Sample(data.read(rows).to(case.resources.device), y[rows], answers[rows])
        hint, sure = better_scale(case.checked.reading, data, sample, journal, bench.batch_size)
        return {"hint": np.array(hint), "sure": np.array(sure)}

    imperfect = data.domain.is_image and (answers == y).mean() < 0.9
    if _may_be_misscaled(bench) and (hopeless or imperfect):
        tried = bench.task(f"tasks/scale-{key_of(bench.key, y)}", work).read()
        if hint := tried["hint"].item():
            found.append(
                f"{case.setup.model.name} seems to expect its inputs scaled otherwise. {hint}"
            )
        if hint and tried["sure"] and not hopeless:
            raise InputError(
                f"{found[0]} Give that option, or --input-scale 1 to audit it as it is."
            )
    if hopeless:
        found += filter(None, [better_order(answers, data)])
    return found
