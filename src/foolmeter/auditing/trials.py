"""Audit behind a defence: replay the attacks made without it, and run afresh those that adapt."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from foolmeter.attacks.references import WhiteBox
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.defences import Shield
from foolmeter.auditing.plan import Run
from foolmeter.auditing.runner import Result, execute
from foolmeter.auditing.setup import Case, Findings, open_case
from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.records import Arrays, Rows
from foolmeter.core.samples import to_tensor
from foolmeter.defences.defended import Front, aware, defend
from foolmeter.defences.files import Hardened
from foolmeter.evaluation.untested import UNTESTED
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Finished

# A wide margin, so that a success holds under draws that the attack has not seen.
AGAINST_RANDOM: dict[str, Any] = {"copies": 4, "enough": 3.0}


@dataclass
class Trial:
    """One defence's bench and results. ``single`` is one more answer to each clean input."""

    name: str
    bench: AuditedModel
    results: list[Result] = field(default_factory=list)
    single: Rows | None = None


def open_trial(plain: Case, shield: Shield, known: Findings | None = None) -> Trial:
    setup, content, domain = plain.setup, shield.content, plain.audited.domain
    model = content
    if isinstance(model, Hardened):
        model = defend(setup.model, model, domain, setup.device)
    case = open_case(replace(setup, model=model), plain.store, known, role=shield.name)
    if case.audited.classes != plain.audited.classes:
        raise InputError(f"The defence {shield.name} has other classes than {setup.model.name}.")
    if isinstance(content, Hardened) and not content.defence.retrains:
        front = Front(content, domain.unit, setup.device)
        surrogates = tuple(aware(one, front) for one in case.resources.surrogates)
        case = replace(case, resources=replace(case.resources, surrogates=surrogates))
    runs = [replace(run, defence=shield.name, sweeps_eps=False) for run in plain.runs]
    replays = [replace(run, replayed=True) for run in runs if not run.comparison]
    afresh = [_afresh(run, case) for run in runs if _adapts(run, case)]
    return Trial(
        shield.name, AuditedModel(replace(case, runs=known.runs if known else replays + afresh))
    )


def _adapts(run: Run, case: Case) -> bool:
    """Noise and a generator do the same whatever they face."""
    if not run.black_box:
        return any(not one.black_box for one in case.runs) and case.setup.model.network is not None
    return not run.comparison and (run.attack.asks_label or run.attack.learner is not None)


def _afresh(run: Run, case: Case) -> Run:
    """Against a random defence, gradients are an expectation over its draws."""
    if isinstance(run.attack, WhiteBox) and case.resources.answers_at_random:
        return replace(run, attack=WhiteBox(replace(run.attack.ascent, **AGAINST_RANDOM)))
    return run


def run_trial(trial: Trial, undefended: list[Result]) -> None:
    bench = trial.bench
    originals = iter(result for result in undefended if not result.run.comparison)
    for run in bench.case.runs:
        trial.results.append(
            _replay(bench, run, next(originals)) if run.replayed else execute(bench, run)
        )
    if bench.votes > 1:

        def work(journal: Journal) -> Arrays:
            judge = replace(bench.judge(journal), votes=1)
            return {
                "after": bench.collect("", lambda n: judge.predict(bench.read(n)).cpu().numpy())
            }

        trial.single = bench.task(f"tasks/single-{bench.key}", work).read()["after"]


def _replay(bench: AuditedModel, run: Run, original: Result) -> Result:
    result = Result(run, original.learnt, failure=original.failure)
    with progress.bar(run.title) as show:
        for number, shard in enumerate([] if original.failure else original.shards):
            result.shards.append(replay_shard(bench, run, number, shard))
            show((number + 1) / len(original.shards))
    return result


def replay_shard(bench: AuditedModel, run: Run, number: int, shard: Finished) -> Finished:
    folder = f"runs/{run.name}-{key_of(bench.key, str(PurePosixPath(shard.name).parent))}"
    return bench.task(f"{folder}/{number:04d}", partial(_judge_again, bench, run, number, shard))


def _judge_again(
    bench: AuditedModel, run: Run, number: int, shard: Finished, journal: Journal
) -> Arrays:
    stored, x = shard.read(), bench.read(number)
    adversarial = to_tensor(stored["X"]).to(x.device)
    rows = bench.judge(journal).rule(x, adversarial, run.constraint, bench.clean_labels(number))
    doubts = {reason: stored["untested"] == reason for reason in UNTESTED}
    return bench.conclude(number, rows | {"queries": stored["queries"]}, doubts, run_key=shard.name)
