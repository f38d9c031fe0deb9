"""Get the gradients that white box needs: those of a torch module, or of the model's twin."""

from dataclasses import dataclass

from torch import Tensor

from foolmeter.attacks.resources import Scorer
from foolmeter.core.errors import InputError, ModelError
from foolmeter.core.samples import Samples
from foolmeter.evaluation.checks import CheckedModel, probe_positions, require_gradients
from foolmeter.evaluation.twins import NoTwinError, find_twin, may_have_twin, rows_to_find_twin
from foolmeter.runtime.journal import Journal
from foolmeter.targets.model import Model

INPUTS_TO_CHECK_TWIN = 16
OPAQUE = (
    "{name} can only be queried. Give it as a torch module, a fitted pipeline or an ONNX file to "
    "get one."
)


def may_have_gradients(model: Model) -> bool:
    return model.network is not None or may_have_twin(model)


@dataclass
class Gradients:
    """The way to a model's gradients. No attack that only queries is ever given it.

    Attributes:
        checked: The model.
        data: Clean inputs, to check it on.
        missing: Why there are no gradients, as a sentence that follows "because".
    """

    checked: CheckedModel
    data: Samples
    missing: str | None = None
    _twin: Scorer | None = None

    def check(self, journal: Journal) -> None:
        """Find out with a few queries whether there are gradients, and set `missing` if not."""
        reading, model = self.checked.reading, self.checked.reading.model
        try:
            if model.network is None:
                self.scorer(journal)
            elif model.key is None:
                journal.enter(phase="checks", rows=int(reading.form != "labels"))
                require_gradients(reading, self.data.read([0]), "the model")
        except (NoTwinError, InputError) as error:
            self.missing = str(error)

    def scorer(self, journal: Journal) -> Scorer:
        """Return differentiable log-probabilities, which raise `ModelError` if the model raises.

        Rows that reach the model itself, and not only its twin, are counted in ``journal``.
        """
        reading = self.checked.reading
        if (network := reading.model.network) is None and self._twin is None:
            probes = self.data.read(probe_positions(self.data, INPUTS_TO_CHECK_TWIN))
            self._twin = find_twin(self.checked, probes, journal)

        def scores(x: Tensor) -> Tensor:
            try:
                if self._twin is not None:
                    return self._twin(x)
                assert network is not None
                journal.enter(phase="white_box", rows=len(x))
                return reading.log_probabilities(network(x))
            except InputError:
                raise
            except Exception as error:  # a model can raise anything
                journal.saw_failure = True
                reading.last_error = f"It raised {type(error).__name__} under white box: {error}"
                raise ModelError(reading.last_error) from error

        return scores

    def most_queries(self, passes: int) -> int:
        """Return the most rows that a task of that many passes sends to the model itself."""
        if self.checked.reading.model.network is not None:
            return passes
        return rows_to_find_twin(self.checked, INPUTS_TO_CHECK_TWIN)
