"""Train the substitute on per-input queries, so that each input gains from all the others."""

import math

import torch
from torch import Tensor

from foolmeter.attacks.search.state import Memory, Reply, SearchState
from foolmeter.attacks.substitute.boundary import NearBoundary
from foolmeter.attacks.substitute.committee import CommitteeSubstitute
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Trainer, restored
from foolmeter.core.meter import Answers
from foolmeter.core.tensor_files import prefixed, under
from foolmeter.core.threads import one_thread
from foolmeter.models.classifier import Classifier

# This share of each input's queries may go to training the substitute.
BUDGET_SHARE = 0.7
SMALLEST_ROUND = 200
MOST_EXAMPLES, MOST_VALUES = 3000, 2**25


class OnlineSubstitute:
    """A substitute that goes on training during a search, on the answers that the search gets.

    Only the first batch that is able to trains it. Later batches are given its weights, but no
    labelled examples and no trainer, so for them it stays fixed.
    """

    def __init__(
        self, model: Classifier, known: Labelled | None = None, train: Trainer | None = None
    ) -> None:
        self.model, self._known, self._train = model, known, train
        self._queried, self._new = 0, 0

    @classmethod
    @one_thread()
    def find(cls, state: SearchState) -> "OnlineSubstitute | None":
        """Return the substitute for this batch, or None if there is nothing to learn one from.

        It is the one that an earlier batch saved, or else the one that the one-off queries trained,
        or else a new one that is trained on the batch's clean labels.
        """
        kind, resources, snapshot = CommitteeSubstitute(), state.resources, state.snapshot
        if remembered := under("substitute.", state.memory):
            return cls(restored(kind.build, resources, remembered))
        if snapshot is None:
            known = _examples(state, state.x, state.clean)
            if len(known.y.unique()) < 2:
                return None
            first, train = kind.start(known, resources, state.rng)
            train(known, len(known))
            return cls(first, known, train)
        model = restored(kind.build, resources, snapshot.weights)
        known = Labelled(
            **{name: value.to(resources.device) for name, value in snapshot.examples.items()}
        )
        substitute = cls(model, known, kind.resume(model, known, state.rng))
        substitute.add_answers(state, state.x, state.clean)
        return substitute

    def add_answers(self, state: SearchState, sent: Tensor, reply: Reply) -> None:
        """Add the inputs that were ``sent``, with the model's answers, to the training examples."""
        if self._known is not None:
            new = _examples(state, sent, reply)
            self._known, self._new = self._known + new, self._new + len(new)

    @one_thread()
    def refine(self, state: SearchState) -> bool:
        """Query near the substitute's boundary around each active input, and train on the answers.

        It returns False, without a query, once its share of the budget or of memory is used up.
        """
        rows = state.active()
        if self._known is None or self._train is None or not len(rows):
            return False
        room = min(MOST_EXAMPLES, MOST_VALUES // state.x[0].numel()) - self._queried
        wanted = min(room, max(SMALLEST_ROUND, len(self._known) // 2))
        allowed = int(state.left[rows].min()) - math.ceil((1 - BUDGET_SHARE) * state.budget)
        each = min(allowed, math.ceil(wanted / len(rows)))
        if each < 1:
            return False
        rows = rows[torch.randperm(len(rows), generator=state.rng)[:wanted]]
        originals = state.x[rows.repeat_interleave(each)]
        sent = NearBoundary().around(originals, self.model, state.resources, state.rng)
        reply = state.probe(rows, sent.unflatten(0, (len(rows), each)))
        self.add_answers(state, sent, Reply(*(part.flatten(0, 1) for part in reply)))
        self._train(self._known, self._new)
        self._queried, self._new = self._queried + len(sent), 0
        return True

    def save_to(self, memory: Memory) -> None:
        """Store the substitute's weights in ``memory``, for later batches."""
        memory.update(prefixed("substitute.", self.model.state_dict()))


def _examples(state: SearchState, sent: Tensor, reply: Reply) -> Labelled:
    return Labelled.answered(sent, Answers(reply.labels, reply.scores if state.scored else None))
