"""The typed results of an audit, which are the contents of ``results.json``."""

from collections.abc import Mapping, Sequence
from typing import Any

from foolmeter.core.entries import Counts, Entry
from foolmeter.evaluation.figures import Attacked, Clean, CurvePoint, Robustness, Smallest


class Size(Entry):
    """The perturbations that were allowed.

    Attributes:
        norm: ``"linf"`` or ``"l2"``.
        eps: The bound in the data's units, or a share of each input's norm if ``relative``.
        eps_text: The bound as it was written.
        limits: Any band, level, channels or jitter, in words.
    """

    norm: str
    eps: float
    eps_text: str
    relative: bool
    limits: str


class Queries(Entry):
    """The queries that an attack spent. An input that held counts at what was spent on it.

    Attributes:
        setup: The one-off queries.
        per_input_total: The queries about single inputs, in all.
        first_set: How many of the one-off queries were real inputs.
        first_set_kept: How many of those the substitute was trained on.
    """

    setup: int
    per_input_total: int
    per_input_median: float
    per_input_mean: float
    first_set: int = 0
    first_set_kept: int = 0


class Distortion(Entry):
    """The mean size of the perturbations, measured on the inputs as they were judged.

    Attributes:
        relative_l2: The L2 norm as a share of the clean input's.
        ssim: For images, the structural similarity to the clean image.
        psnr: For images, the peak signal-to-noise ratio in dB.
        leak: The share of the energy that lies outside a band, a level or the chosen channels.
    """

    linf: float | None = None
    l2: float | None = None
    rms: float | None = None
    relative_l2: float | None = None
    ssim: float | None = None
    psnr: float | None = None
    leak: float | None = None


class RunResult(Attacked, Size):
    """One attack at one eps, on the model or behind one defence.

    Attributes:
        attack: The attack's name.
        settings: Its settings.
        defence: The defence's name, if there was one.
        aware: Behind a defence, whether the attack ran afresh and was not only replayed.
        black_box: Whether it did without the model's gradients.
        failure: Why it could not be mounted, if it could not.
        queries: What it spent.
        distortion: What its perturbations measured.
        by_eps: Its figures at several sizes.
        by_queries: Its figures at smaller one-off budgets.
        by_queries_per_input: Its figures at smaller budgets for each input.
        queries_to_halve: The one-off queries that halved the model's margin over chance.
        stops: For a search, how many inputs ended for each reason.
        smallest: For a search, or white box that minimises, the smallest perturbations that fooled.
        by_distance: For white box that minimises, its figures over the whole range of eps.
        seconds: The time that it took.
        adversarial: The files in the audit's folder that hold its adversarial inputs.
        exhibit: The file behind its pictures.
        substitute: The model file of its substitute.
    """

    attack: str
    defence: str | None
    aware: bool | None
    black_box: bool
    failure: str | None
    queries: Queries
    seconds: float
    adversarial: list[str]
    settings: Entry = Entry()
    distortion: Distortion = Distortion()
    by_eps: Sequence[CurvePoint] = ()
    by_queries: Sequence[CurvePoint] = ()
    by_queries_per_input: Sequence[CurvePoint] = ()
    by_distance: Sequence[CurvePoint] = ()
    queries_to_halve: int | None = None
    stops: Counts = Counts()
    smallest: Smallest | None = None
    exhibit: str | None = None
    substitute: str | None = None


class WorstCase(Robustness):
    """Each input's worst outcome over some ``attacks``."""

    attacks: list[str]
    errors: int


class WorstCaseAtEps(WorstCase, Size):
    """The verdict at one eps. ``masked_by`` names a black-box attack that beat white box."""

    masked_by: str | None = None


class SubjectResult(Clean, Robustness):
    """One subject's clean figures, and its worst case at the largest eps."""

    subject: str


class DefenceVerdict(Entry):
    """How a defence fared at one eps.

    Attributes:
        unaware: The worst case of the attacks that were made without the defence.
        aware: The worst case of those that were made against it, if any can adapt.
        headline: Which of the two is worse.
        masked_by: A black-box attack that beat white box, which shows that gradients mislead.
    """

    eps_text: str
    unaware: WorstCase
    aware: WorstCase | None
    headline: str
    masked_by: str | None

    @property
    def worst(self) -> WorstCase:
        """The worse of the two cases."""
        return self.aware if self.aware is not None and self.headline == "aware" else self.unaware


class DefenceResult(Entry):
    """One defence's results. The first, whose ``name`` is None, is the model without any.

    Attributes:
        clean: Its figures on the clean inputs.
        single_query: For a random defence, the same from one query each, without the judge's votes.
        seconds_per_input: The defended model's time for one input.
        verdicts: One for each eps.
    """

    name: str | None
    clean: Clean
    seconds_per_input: float
    single_query: Attacked | None
    verdicts: list[DefenceVerdict]


class HardeningFigures(Entry):
    """A model's figures on held-out inputs, ``clean`` and ``attacked``."""

    clean: Clean
    attacked: WorstCase


class Sensitivity(Entry):
    """Where the gradient of a model of epochs lies. Each list of shares sums to 1.

    Attributes:
        by_channel: Each channel's share of the gradient's absolute values.
        by_frequency: Each frequency's share of its power.
        cycles_per_sample: Those frequencies. Multiply them by the sampling rate for Hz.
    """

    by_channel: list[float]
    by_frequency: list[float]
    cycles_per_sample: list[float]


class ModelDescription(Entry):
    """The audited model, and what the checks found out about it."""

    name: str
    key: str
    input_size: Sequence[int] | None
    resizes: bool | None
    unsteady: float
    last_error: str | None
    crops: bool = False
    input_scale: str | None = None
    depends_on_others: bool = False


class Scales(Entry):
    """The unit, the sampling rate in Hz and the channel names of some data, where known."""

    unit: str | None
    sfreq: float | None
    ch_names: Sequence[str]


class DataDescription(Scales):
    """The audited inputs. ``kind`` is ``"epochs"`` or ``"images"``."""

    name: str
    key: str
    kind: str
    shape: Sequence[int]
    sizes: int
    std: float | None
    simulated: bool
    division: str
    trained_on: int
    lost_classes: Sequence[str] = ()


class ClassNames(Entry):
    """The label and the name that each class number stands for."""

    names: Sequence[str]
    labels: Sequence[str] = ()


class Described(Entry):
    """What a picture of some inputs needs to know about them."""

    data: Scales
    classes: ClassNames


class ThreatModel(Entry):
    """What the attacker could see, spend and own. The caps are the largest of any attack."""

    access: str
    queries: int
    queries_per_input: int
    minimise: bool
    surrogates: list[str]
    generator: Mapping[str, Any] | None
    target: str | None


class AuditResults(Described):
    """Everything that an audit found.

    Attributes:
        runs: Each attack that was asked for, at each eps, without and behind each defence.
        comparisons: Runs that were added for context, and stand outside the verdict.
        worst_case: The verdict at each eps, from the smallest to the largest.
        queries_sent: Every row that reached the model.
        ledger: The same rows by purpose.
        most_queries: The most rows that were foretold.
        inputs_on_curves: How many inputs the further points of the curves were judged on.
        hints: Signs that the model expects another scaling or order of classes.
        no_ceiling: Why white box did not run, if it did not.
        sensitivity: For epochs, where the model is weak, if white box ran.
        inconclusive: Why there is no verdict, if there is none.
        passed: Whether the model met ``fail_under``, if that was given.
    """

    format: int
    clean: Clean
    runs: list[RunResult]
    comparisons: list[RunResult]
    worst_case: list[WorstCaseAtEps]
    defences: list[DefenceResult]
    subjects: list[SubjectResult]
    inputs_on_curves: int
    queries_sent: int
    ledger: Counts
    most_queries: int
    hints: list[str]
    model: ModelDescription
    data: DataDescription
    threat: ThreatModel
    fail_under: float | None
    seed: int
    versions: Mapping[str, str]
    device: str
    id: str
    no_ceiling: str | None = None
    sensitivity: Sensitivity | None = None
    inconclusive: str | None = None
    passed: bool | None = None

    @property
    def ceiling(self) -> RunResult | None:
        """The strongest white-box run at the largest eps, on the model as it was given."""
        runs = self.undefended_runs + self.undefended_comparisons
        found = [
            r for r in runs if not r.black_box and r.eps_text == self.undefended_runs[-1].eps_text
        ]
        return max(
            (r for r in found if r.success is not None), key=lambda r: r.success or 0, default=None
        )

    @property
    def undefended_runs(self) -> list[RunResult]:
        """The runs that were asked for, on the model as it was given."""
        return [run for run in self.runs if not run.defence]

    @property
    def undefended_comparisons(self) -> list[RunResult]:
        """The runs that were added for context, on the model as it was given."""
        return [run for run in self.comparisons if not run.defence]
