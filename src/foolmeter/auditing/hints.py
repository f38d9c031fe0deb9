"""Use the clean predictions to find out whether the model is being fed as it expects."""

import numpy as np

from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.records import Arrays
from foolmeter.evaluation.checks import PROBES, probe_positions
from foolmeter.evaluation.diagnosis import SCALES, Sample, better_order, better_scale
from foolmeter.evaluation.metrics import Metrics, at_chance
from foolmeter.runtime.journal import Journal


def _may_be_misscaled(model: AuditedModel) -> bool:
    """Return whether other scalings are worth trying. Models that we built hold their own."""
    given = model.setup.model
    return model.data.y is not None and given.key is None and given.input_scale is None


def most_hint_queries(model: AuditedModel) -> int:
    """Return the most rows that `hints` sends."""
    return _may_be_misscaled(model) * PROBES * len(SCALES[model.data.domain.noun])


def hints(model: AuditedModel) -> list[str]:
    """Name any signs of a wrong scaling or order of classes.

    A model that works, but surely works far better with another scaling, is refused. An image model
    without its normalisation is often well above chance, so its audit would look sound.
    """
    data, answers = model.data, model.before
    if data.y is None:
        return []
    hopeless, y, found = at_chance(Metrics(answers, data.y).clean()), data.y, []

    def work(journal: Journal) -> Arrays:
        rows = np.unique(probe_positions(data))
        sample = Sample(data.read(rows).to(model.setup.device), y[rows], answers[rows])
        hint, sure = better_scale(model.checked.reading, data, sample, journal, model.batch_size)
        return {"hint": np.array(hint), "sure": np.array(sure)}

    imperfect = data.domain.is_image and (answers == y).mean() < 0.9
    if _may_be_misscaled(model) and (hopeless or imperfect):
        tried = model.task(f"tasks/scale-{key_of(model.key, y)}", work).read()
        if hint := tried["hint"].item():
            found.append(
                f"{model.setup.model.name} seems to expect its inputs scaled otherwise. {hint}"
            )
        if hint and tried["sure"] and not hopeless:
            raise InputError(
                f"{found[0]} Give that option, or --input-scale 1 to audit it as it is."
            )
    if hopeless:
        found += filter(None, [better_order(answers, data)])
    return found
