"""Per-input queries as lessons for the substitute, so that each input gains from all the others."""

import math

import torch
from torch import Tensor

from foolmeter.attacks.base import Stage
from foolmeter.attacks.search.attack import Memory
from foolmeter.attacks.search.hunt import Hunt, Reply
from foolmeter.attacks.substitute.boundary import NearBoundary
from foolmeter.attacks.substitute.committee import CommitteeStudent
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Teacher, restored
from foolmeter.core.oracle import Answers
from foolmeter.core.tensor_files import prefixed, under
from foolmeter.core.threads import one_thread
from foolmeter.models.classifier import Classifier

BUDGET_SHARE = 0.7
SMALLEST_ROUND = 200
MOST_LESSONS, MOST_VALUES = 3000, 2**25


class Tutor:
    """Holds the substitute. Only the first batch that can teach it does; later ones inherit it."""

    def __init__(
        self, model: Classifier, known: Labelled | None = None, train: Teacher | None = None
    ) -> None:
        self.model, self._known, self._train = model, known, train
        self._taught, self._new = 0, 0

    @classmethod
    @one_thread()
    def find(cls, hunt: Hunt, stage: Stage | None, memory: Memory) -> "Tutor | None":
        """The remembered substitute, or the one-off one, or else one made from the clean labels."""
        student, kit = CommitteeStudent(), hunt.kit
        if remembered := under("substitute.", memory):
            return cls(restored(student.build, kit, remembered))
        if stage is None:
            known = _lesson(hunt, hunt.x, hunt.clean)
            if len(known.y.unique()) < 2:
                return None
            first, train = student.start(known, kit, hunt.rng)
            train(known, len(known))
            return cls(first, known, train)
        model = restored(student.build, kit, stage.weights)
        known = Labelled(**{name: value.to(kit.device) for name, value in stage.examples.items()})
        tutor = cls(model, known, student.resume(model, known, hunt.rng))
        tutor.hear(hunt, hunt.x, hunt.clean)
        return tutor

    def hear(self, hunt: Hunt, sent: Tensor, reply: Reply) -> None:
        if self._known is not None:
            lesson = _lesson(hunt, sent, reply)
            self._known, self._new = self._known + lesson, self._new + len(lesson)

    @one_thread()
    def teach(self, hunt: Hunt) -> bool:
        """Ask near the boundary around each active input, and train. False once that is over."""
        rows = hunt.active()
        if self._known is None or self._train is None or not len(rows):
            return False
        room = min(MOST_LESSONS, MOST_VALUES // hunt.x[0].numel()) - self._taught
        wanted = min(room, max(SMALLEST_ROUND, len(self._known) // 2))
        allowed = int(hunt.left[rows].min()) - math.ceil((1 - BUDGET_SHARE) * hunt.budget)
        each = min(allowed, math.ceil(wanted / len(rows)))
        if each < 1:
            return False
        rows = rows[torch.randperm(len(rows), generator=hunt.rng)[:wanted]]
        originals = hunt.x[rows.repeat_interleave(each)]
        sent = NearBoundary().around(originals, self.model, hunt.kit, hunt.rng)
        reply = hunt.probe(rows, sent.unflatten(0, (len(rows), each)))
        self.hear(hunt, sent, Reply(*(part.flatten(0, 1) for part in reply)))
        self._train(self._known, self._new)
        self._taught, self._new = self._taught + len(sent), 0
        return True

    def remember(self, memory: Memory) -> None:
        memory.update(prefixed("substitute.", self.model.state_dict()))


def _lesson(hunt: Hunt, sent: Tensor, reply: Reply) -> Labelled:
    return Labelled.answered(sent, Answers(reply.labels, reply.scores if hunt.scored else None))
