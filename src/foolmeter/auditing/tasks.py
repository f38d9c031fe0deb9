"""The one list of an audit's tasks, which is read to run it, to share it and to foretell it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from foolmeter.attacks import Search, WhiteBox
from foolmeter.attacks.substitute.loop import most_snapshots
from foolmeter.auditing.attacker import Show
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.hints import hints, most_hint_queries
from foolmeter.auditing.illustrations import (
    has_sensitivity,
    most_exhibit_queries,
    most_sensitivity_queries,
    sensitivity_of,
    store_exhibit,
)
from foolmeter.auditing.runs import EPS_SWEEP, StoredRun
from foolmeter.core import progress
from foolmeter.evaluation.distances import LENGTHENINGS


@dataclass(frozen=True)
class Task:
    """One step of an audit. It keeps its own result in the store, so repeating it costs nothing.

    Attributes:
        name: What other tasks call it.
        do: Does it. It is given a function to tell the share that is done.
        most_queries: The most rows that it sends to the model, apart from retries.
        after: The names of the tasks that must be finished first.
        gradient_passes: How many of those rows are white box's passes through a torch module.
        title: The progress bar that it shares with its neighbours, if it shows none of its own.
    """

    name: str
    do: Callable[[Show], object]
    most_queries: int
    after: tuple[str, ...] = ()
    title: str = ""
    gradient_passes: int = 0


def list_tasks(models: list[AuditedModel], runs: list[StoredRun]) -> list[Task]:
    """List the tasks in an order in which they can run.

    The first asks for the clean predictions and checks how the model is fed, so it can still refuse
    the audit. Learning comes next, as it takes longest and the most waits for it.
    """
    tasks = [_clean_task(model) for model in models]
    learning = {_learning_name(one): one for one in runs if one.run.learner and not one.original}
    tasks += [_learning_task(name, one) for name, one in learning.items()]
    numbers = {one: number for number, one in enumerate(runs)}
    for one in runs:
        tasks += _tasks_of_run(one, numbers)
    if has_sensitivity(plain := models[0]):
        most = most_sensitivity_queries(plain)
        tasks.append(
            Task("sensitivity", lambda show: sensitivity_of(plain), most, (tasks[0].name,))
        )
    return tasks


def run_here(tasks: list[Task]) -> None:
    """Do the tasks in this process, one after another."""
    for title, neighbours in groupby(tasks, lambda task: task.title):
        group = list(neighbours)
        with progress.bar(title) as show:
            for done, task in enumerate(group):
                task.do(show_part(show, done, len(group)))
                show((done + 1) / len(group))


@dataclass(frozen=True)
class Forecast:
    """The most rows that the ledger can hold once an audit is done, apart from retries.

    ``gradient_passes`` is the part of ``total`` that white box may take. That allows for every
    restart on every input, and an audit seldom needs a tenth of it.
    """

    total: int
    gradient_passes: int

    @classmethod
    def of(cls, tasks: list[Task], model: AuditedModel) -> "Forecast":
        total = model.store.ledger().total() + sum(task.most_queries for task in tasks)
        return cls(total, sum(task.gradient_passes for task in tasks))

    def __str__(self) -> str:
        aside = f" (of which {self.gradient_passes:,} allow for every restart of white box)"
        return f"at most {self.total:,} queries{aside * bool(self.gradient_passes)}"


def show_part(show: Show, done: int, total: int) -> Show:
    """Return what shows the progress of one part, after ``done`` of ``total`` equal parts."""
    return lambda share: show((done + share) / total)


def _clean_task(model: AuditedModel) -> Task:
    is_plain = model.defence is None
    asks_once_more = not is_plain and model.votes > 1

    def do(show: Show) -> object:
        before = model.before
        return hints(model) if is_plain else model.single_answers if asks_once_more else before

    most = len(model.data) * (model.votes + asks_once_more) + is_plain * most_hint_queries(model)
    return Task(f"clean {model.defence}", do, most)


def _learning_name(one: StoredRun) -> str:
    return f"learn {one.model.defence} {one.run.learner} {one.run.queries}"


def _learning_task(name: str, one: StoredRun) -> Task:
    most = one.run.queries * (1 + _decides_apart(one.model))
    return Task(name, lambda show: one.learnt, most, (f"clean {one.model.defence}",))


def _tasks_of_run(one: StoredRun, numbers: dict[StoredRun, int]) -> Iterator[Task]:
    model, run, needs = one.model, one.run, [f"clean {one.model.defence}"]
    if run.learner and not one.original:
        needs.append(_learning_name(one))
    in_order = isinstance(run.attack, Search) and run.attack.remembers

    def shard(number: int, show: Show) -> object:
        return one.failure or one.shard(number, show)

    shards = [f"shard {numbers[one]} {number}" for number in range(len(model.batches))]
    for number, batch in enumerate(model.batches):
        earlier = shards[number - 1 : number] if in_order else []
        if one.original:
            earlier = [f"shard {numbers[one.original]} {number}"]
        most = _most_to_judge(one, len(batch)) + len(batch) * _most_to_attack(one)
        yield Task(
            shards[number],
            partial(shard, number),
            most,
            (*needs, *earlier),
            run.title,
            _most_passes(one, len(batch)),
        )
    finished = tuple(shards)
    if not (run.replayed or run.searches or run.minimises):
        yield (curves := _curves_task(one, numbers[one], tuple(needs)))
        finished += (curves.name,)
    if run.illustrated:
        most = most_exhibit_queries(model)
        yield Task(f"exhibit {numbers[one]}", lambda show: store_exhibit(one), most, finished)


def _curves_task(one: StoredRun, number: int, after: tuple[str, ...]) -> Task:
    run, inputs = one.run, len(one.model.curve_positions)
    points = len(EPS_SWEEP) * run.sweeps_eps
    if run.learner and run.illustrated:
        points += most_snapshots(run.queries) - 1
    return Task(
        f"curves {number}",
        lambda show: one.failure or one.curves(),
        points * _most_to_judge(one, inputs),
        after,
        gradient_passes=points * _most_passes(one, inputs),
    )


def _most_to_judge(one: StoredRun, inputs: int) -> int:
    """Return the most rows for some adversarial inputs: the judge's, and any of white box."""
    run, model = one.run, one.model
    judging = inputs * (2 * model.votes if model.votes > 1 else 1)
    if run.black_box or run.replayed:
        return judging
    confirming = inputs * len(LENGTHENINGS) * run.minimises
    return judging + confirming + model.gradients.most_queries(_most_passes(one, inputs))


def _most_passes(one: StoredRun, inputs: int) -> int:
    """Return the most rows that white box passes through the model itself, and not its twin."""
    run, model = one.run, one.model
    if not isinstance(run.attack, WhiteBox) or run.replayed or model.setup.model.network is None:
        return 0
    return inputs * model.adapted(run.attack).most_passes(run.constraint)


def _most_to_attack(one: StoredRun) -> int:
    """Return the most rows that an attack's own queries about one input can cost."""
    run = one.run
    if run.searches:
        return run.per_input * (1 + _decides_apart(one.model)) + one.model.votes
    return run.asks_label and not run.replayed


def _decides_apart(model: AuditedModel) -> bool:
    """Return whether the model's decision takes a call of its own, besides that for its scores."""
    return model.checked.reading.decide is not None
