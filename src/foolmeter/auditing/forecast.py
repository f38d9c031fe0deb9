"""The most queries that an audit can send, worked out before it starts."""

from foolmeter.attacks.references import WhiteBox
from foolmeter.attacks.substitute.loop import most_snapshots
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.hints import most_hint_queries
from foolmeter.auditing.runner import EPS_SWEEP
from foolmeter.auditing.trials import Trial
from foolmeter.evaluation.exhibits import INPUTS_THROUGH_LAYERS


def most_in_all(plain: AuditedModel, trials: list[Trial]) -> int:
    """Retries apart: a server's, and the judge's of a batch on which the model raised."""
    benches = [plain, *(trial.bench for trial in trials)]
    return plain.store.ledger().total() + most_hint_queries(plain) + sum(map(_most, benches))


def _most(bench: AuditedModel) -> int:
    runs, options, count = bench.case.runs, bench.options, len(bench.case.audited)
    judging = 2 * bench.votes if bench.votes > 1 else 1
    learners = {run.attack.learner for run in runs if not run.replayed} - {None}
    decides = bench.case.checked.reading.decide is not None
    total = count * (bench.votes + (bench.votes > 1))
    total += options.queries * len(learners) * (1 + decides)
    for run in runs:
        attack, points, each = run.attack, 0, int(run.attack.asks_label)
        if run.replayed:
            total += count * judging
            continue
        if run.searches:
            each = options.queries_per_input
            total += count * (bench.votes + each * decides)
        else:
            points += len(EPS_SWEEP) * run.sweeps_eps
            points += (
                most_snapshots(options.queries) - 1 if attack.learner and run.illustrated else 0
            )
        gradients = (
            attack.ascent.steps * attack.ascent.draws(run.constraint)
            if isinstance(attack, WhiteBox)
            else 0
        )
        total += count * (min(each, options.queries_per_input) + judging + gradients)
        total += points * len(bench.curve_positions) * (judging + gradients)
        if bench.case.audited.domain.is_image and run.illustrated:
            total += 2 * min(count, INPUTS_THROUGH_LAYERS) + 1
    return total
