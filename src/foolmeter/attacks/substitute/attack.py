"""The attacks that train a substitute with one-off queries, and then attack that."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from foolmeter.attacks.ascent import ONE_STEP, Ascent, Goal
from foolmeter.attacks.base import Attack, Batch, Needs, Threat
from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.adapted import AdaptedSurrogates
from foolmeter.attacks.substitute.boundary import NearBoundary
from foolmeter.attacks.substitute.committee import CommitteeSubstitute
from foolmeter.attacks.substitute.jacobian import JacobianQueries
from foolmeter.attacks.substitute.loop import Extraction
from foolmeter.attacks.substitute.single import SingleNetwork
from foolmeter.attacks.substitute.synthesis import SynthesisQueries
from foolmeter.attacks.transfer import transfer_ascent
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

FEW_STEPS = Ascent(steps=4, anneal=True, momentum=1.0)


@dataclass(kw_only=True)
class ViaSubstitute(Attack):
    """The base of the attacks that climb a substitute's loss from each input.

    Attributes:
        queries: The cap on the one-off queries that train the substitute. By default it is the
            audit's ``queries``, which is 1,000.
    """

    needs: ClassVar[Needs] = ("labels",)
    queries: int | None = None

    def __post_init__(self) -> None:
        check_settings(self, queries=parsers.query_budget)

    def budgets(self, one_off: int, per_input: int) -> tuple[int, int]:
        return one_off if self.queries is None else self.queries, per_input

    def perturb(self, batch: Batch) -> Tensor:
        resources = batch.resources
        assert resources.substitute is not None
        goal = Goal(resources.substitute, batch.labels, resources.target)
        return self._ascent(resources)([goal], batch.x, batch.constraint, batch.rng)

    def _ascent(self, resources: AttackerResources) -> Ascent:
        return ONE_STEP


@dataclass(kw_only=True)
class Jacobian(ViaSubstitute):
    """Train a substitute by Jacobian augmentation, and take one signed step on it.

    Each labelled input yields one new query, a signed step up the substitute's loss. This is the
    method of Papernot et al. (2017), "Practical black-box attacks against machine learning", in the
    form that Zhang and Wu (2019) gave it for EEG.

    Attributes:
        architecture: The substitute: ``"eegnet"``, ``"deep"``, ``"shallow"`` or ``"cnn"``. By
            default it is EEGNet for epochs and the small CNN for images.
        step: The size of the step that makes a query, in standard deviations of the data.
    """

    architecture: str | None = None
    step: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, architecture=parsers.architecture, step=parsers.positive)

    def learner(self, threat: Threat) -> Extraction:
        return Extraction(_network(self.architecture, threat), JacobianQueries(self.step))


@dataclass(kw_only=True)
class Synthesis(ViaSubstitute):
    """Train a substitute by query synthesis, and take one signed step on it.

    It bisects pairs of inputs of different classes to the substitute's boundary, and asks the model
    about points beside those. The method is that of Jiang, Zhang and Wu (2019), "Active learning
    for black-box adversarial attacks in EEG-based brain-computer interfaces".

    Attributes:
        architecture: The substitute: ``"eegnet"``, ``"deep"``, ``"shallow"`` or ``"cnn"``. By
            default it is EEGNet for epochs and the small CNN for images.
        bisections: The steps of each binary search, which is the paper's m.
        spread: How far a query lies beside the boundary point, in standard deviations of the data.
            It is the paper's q.
        noise: The direction of that step: ``"white"``, ``"band"`` for noise with the spectrum of
            the data, or ``"literal"`` for a whole vector of length q.
    """

    architecture: str | None = None
    bisections: int = 10
    spread: float = 0.8
    noise: str = "white"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, architecture=parsers.architecture, bisections=parsers.count)
        check_settings(self, spread=parsers.not_negative, noise=parsers.synthesis_noise)

    def learner(self, threat: Threat) -> Extraction:
        strategy = SynthesisQueries(self.bisections, self.spread, self.noise)
        return Extraction(_network(self.architecture, threat), strategy)


@dataclass(kw_only=True)
class Substitute(ViaSubstitute):
    """Train foolmeter's own substitute on queries near its boundary, and take a few steps on it.

    For epochs the substitute is a committee of several kinds of model, each trusted as far as it
    predicts the audited model's answers. For images it is made of the attacker's surrogates, or is
    a small CNN if there are none. It builds on the query synthesis of Jiang, Zhang and Wu (2019).
    """

    def learner(self, threat: Threat) -> Extraction:
        if not threat.is_image:
            kind, scores = CommitteeSubstitute(), threat.sees_scores
            return Extraction(kind, NearBoundary(), reads_scores=scores, keeps_examples=True)
        strategy = NearBoundary(first=None, smallest_round=128, largest_round=128, noise=0.5)
        if threat.has_surrogates:
            return Extraction(AdaptedSurrogates(), strategy, sparse=True)
        return Extraction(SingleNetwork("cnn"), strategy)

    def _ascent(self, resources: AttackerResources) -> Ascent:
        data = resources.audited
        adapted = data.domain.is_image and resources.surrogates
        return transfer_ascent(data.domain, data.shape) if adapted else FEW_STEPS


def _network(architecture: str | None, threat: Threat) -> SingleNetwork:
    return SingleNetwork(architecture or ("cnn" if threat.is_image else "eegnet"))
