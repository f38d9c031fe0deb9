"""``foolmeter check``: whether a model and data fit together, and what an audit would cost."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.hints import hints
from foolmeter.auditing.opening import open_models
from foolmeter.auditing.runs import stored_runs
from foolmeter.auditing.setup import read_setup
from foolmeter.auditing.tasks import Forecast, list_tasks
from foolmeter.core import progress
from foolmeter.core.errors import listed, shape_text
from foolmeter.core.records import FAILED
from foolmeter.core.streams import stream
from foolmeter.data.splits import spread_over_classes
from foolmeter.evaluation.metrics import at_chance
from foolmeter.evaluation.untested import UNTESTED
from foolmeter.options.audit import CheckOptions
from foolmeter.options.base import keywords_of
from foolmeter.runtime.store import opened

MOST_INPUTS = {"epochs": 500, "images": 100}


@dataclass(frozen=True)
class Finding:
    """One line of a checkup: its topic, what was found, and whether that is as it should be."""

    topic: str
    text: str
    sound: bool = True


@dataclass(frozen=True)
class Checkup:
    """What `check` found. Print it to see all of it.

    Attributes:
        findings: One for each topic, such as the shape, the units and the accuracy.
        most_queries: The most queries that the audit would send.
        most_seconds: The model's own time for those, apart from gradients, at the pace measured.
    """

    findings: list[Finding]
    most_queries: int
    most_seconds: float

    @property
    def passed(self) -> bool:
        """Whether every finding is sound."""
        return all(finding.sound for finding in self.findings)

    def __str__(self) -> str:
        return "\n".join(f"{one.topic}: {one.text}" for one in self.findings)


@keywords_of(CheckOptions)
def check(options: CheckOptions) -> Checkup:
    """See whether a model and data fit together, and what an audit of them would cost.

    It asks the model about some hundreds of clean inputs, and runs no attack. Whatever `audit`
    would refuse raises the same error here.
    """
    with (
        progress.muted(options.quiet),
        TemporaryDirectory() as folder,
        opened(Path(folder)) as store,
    ):
        models = open_models(read_setup(options), store)
        model, audited = models[0], models[0].data
        most = Forecast.of(list_tasks(models, stored_runs(models)), model)
        count = min(len(audited), MOST_INPUTS[audited.domain.noun])
        some = model.on_sample(spread_over_classes(audited.y, len(audited), count, stream("check")))
        findings = [*_setting(model), *_answers(some)]
        seconds = (most.total - most.gradient_passes) * some.seconds_per_input
    attacks = listed(dict.fromkeys(run.name for run in model.setup.runs), most=40)
    cost = (
        f"{attacks} on {len(audited):,} {audited.domain.noun}: {most}. "
        f"The model's answers take {_duration(seconds)}. The attacks' own work and any gradients "
        "come on top."
    )
    return Checkup([*findings, Finding("Cost", cost)], most.total, seconds)


def _setting(audited: AuditedModel) -> list[Finding]:
    model, data, reading = audited.setup.model, audited.data, audited.checked.reading
    domain, classes = data.domain, data.classes
    assert classes is not None
    rate = f" at {domain.sfreq:g} Hz" if domain.sfreq else ""
    resized = f", resized to {shape_text(model.resizes_to)}" if model.resizes_to else ""
    units = (
        "0 to 1"
        if domain.is_image
        else f"{domain.unit or 'No unit stated'}, standard deviation {audited.setup.data.std:.3g}"
    )
    if model.input_scale:
        units += f", then --input-scale {model.input_scale}"
    elif model.unit and model.unit != domain.unit:
        units += (
            f"; converted to the model's {model.unit}"
            if domain.unit
            else f"; the model takes {model.unit}"
        )
    pairs = zip(classes.labels, classes.names, strict=True)
    named = listed(
        (label if label == name else f"{label} ({name})" for label, name in pairs), most=8
    )
    return [
        Finding(
            "Shape", f"{len(audited.setup.data):,} {domain.noun} of {shape_text(data.shape)}{rate}."
        ),
        Finding("Layout", f"The model takes them as {model.layout(data.read([0]))}{resized}."),
        Finding("Units", f"{units}."),
        Finding("Labels", f"It returns {reading.form}, for these classes in order: {named}."),
    ]


def _answers(model: AuditedModel) -> list[Finding]:
    y, answers = model.data.y, model.before
    accuracy = Finding("Accuracy", "The data has no labels, so only flips can be measured.")
    if y is not None:
        hopeless = at_chance(clean := model.clean)
        text = (
            f"{clean.balanced_accuracy:.1%} balanced, on {len(y):,} inputs; chance is "
            f"{clean.chance:.1%}."
        )
        causes = hints(model)
        if hopeless:
            usual = "Check the units, the channel order and the labels."
            causes = ["That cannot be told from chance.", *(causes or [usual])]
        accuracy = Finding("Accuracy", " ".join([text, *causes]), not causes)
    random = "It answers at random, so each input will be judged by repeated votes."
    findings = [accuracy, Finding("Randomness", random if model.checked.random else "None seen.")]
    if model.checked.steadiness.depends_on_others:
        text = f"No audit can be conclusive, because {UNTESTED['depends_on_others']}."
        findings.append(Finding("Independence", text, False))
    if failed := int((answers == FAILED).sum()):
        reason = model.checked.reading.last_error
        findings.append(Finding("Errors", f"It failed on {failed:,} clean inputs. {reason}", False))
    return findings


def _duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"about {seconds / length:,.0f} {unit}"
    return f"about {seconds:.0f} seconds" if seconds >= 2 else "a second or two"
