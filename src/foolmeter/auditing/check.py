"""``foolmeter check``: whether a model and data fit together, and what an audit would cost."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.forecast import most_in_all
from foolmeter.auditing.hints import hints
from foolmeter.auditing.options import read_options
from foolmeter.auditing.setup import Case, open_case, read_setup
from foolmeter.auditing.trials import open_trial
from foolmeter.auditing.verdicts import scorecard
from foolmeter.core import progress
from foolmeter.core.errors import listed, shape_text
from foolmeter.core.records import FAILED
from foolmeter.core.streams import stream
from foolmeter.data.splits import spread_over_classes
from foolmeter.evaluation.metrics import at_chance
from foolmeter.evaluation.untested import UNTESTED
from foolmeter.runtime.store import opened

MOST_INPUTS = {"epochs": 500, "images": 100}


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    sound: bool = True


@dataclass(frozen=True)
class Checkup:
    """``most_seconds`` is the model's own time for ``most_queries``, at the pace measured."""

    findings: list[Finding]
    most_queries: int
    most_seconds: float

    @property
    def passed(self) -> bool:
        return all(finding.sound for finding in self.findings)

    def __str__(self) -> str:
        return "\n".join(f"{one.topic}: {one.text}" for one in self.findings)


def check(model: Any, data: Any, *, quiet: bool = False, **options: Any) -> Checkup:
    """Ask about some hundreds of clean inputs. The options are those of `audit`.

    What an audit would refuse raises the same error here.
    """
    with progress.muted(quiet), TemporaryDirectory() as folder, opened(Path(folder)) as store:
        case = open_case(read_setup(model, data, read_options(options)), store)
        trials = [open_trial(case, shield) for shield in case.setup.shields]
        most, audited = most_in_all(AuditedModel(case), trials), case.audited
        count = min(len(audited), MOST_INPUTS[audited.domain.noun])
        some = audited.take(spread_over_classes(audited.y, len(audited), count, stream("check")))
        bench = AuditedModel(replace(case, audited=some))
        findings = [*_setting(case), *_answers(bench)]
        seconds = most * bench.seconds_per_input
    attacks = listed(dict.fromkeys(run.name for run in case.runs), most=40)
    cost = (
        f"{attacks} on {len(audited):,} {audited.domain.noun}: at most {most:,} queries, "
        f"which take the model {_duration(seconds)}. The attacks' own work comes on top."
    )
    return Checkup([*findings, Finding("Cost", cost)], most, seconds)


def _setting(case: Case) -> list[Finding]:
    model, data, reading = case.setup.model, case.audited, case.checked.reading
    domain, classes = data.domain, data.classes
    assert classes is not None
    rate = f" at {domain.sfreq:g} Hz" if domain.sfreq else ""
    resized = f", resized to {shape_text(model.resizes_to)}" if model.resizes_to else ""
    units = (
        "0 to 1"
        if domain.is_image
        else f"{domain.unit or 'No unit stated'}, standard deviation {case.setup.data.std:.3g}"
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
            "Shape", f"{len(case.setup.data):,} {domain.noun} of {shape_text(data.shape)}{rate}."
        ),
        Finding("Layout", f"The model takes them as {model.layout(data.read([0]))}{resized}."),
        Finding("Units", f"{units}."),
        Finding("Labels", f"It returns {reading.form}, for these classes in order: {named}."),
    ]


def _answers(bench: AuditedModel) -> list[Finding]:
    case, y, answers = bench.case, bench.case.audited.y, bench.before
    accuracy = Finding("Accuracy", "The data has no labels, so only flips can be measured.")
    if y is not None:
        hopeless = at_chance(clean := scorecard(bench).clean())
        text = (
            f"{clean['balanced_accuracy']:.1%} balanced, on {len(y):,} inputs; chance is "
            f"{clean['chance']:.1%}."
        )
        causes = hints(bench)
        if hopeless:
            usual = "Check the units, the channel order and the labels."
            causes = ["That cannot be told from chance.", *(causes or [usual])]
        accuracy = Finding("Accuracy", " ".join([text, *causes]), not causes)
    random = "It answers at random, so each input will be judged by repeated votes."
    findings = [accuracy, Finding("Randomness", random if case.checked.random else "None seen.")]
    if case.checked.steadiness.depends_on_others:
        text = f"No audit can be conclusive, because {UNTESTED['depends_on_others']}."
        findings.append(Finding("Independence", text, False))
    if failed := int((answers == FAILED).sum()):
        reason = case.checked.reading.last_error
        findings.append(Finding("Errors", f"It failed on {failed:,} clean inputs. {reason}", False))
    return findings


def _duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"about {seconds / length:,.0f} {unit}"
    return f"about {seconds:.0f} seconds" if seconds >= 2 else "a second or two"
