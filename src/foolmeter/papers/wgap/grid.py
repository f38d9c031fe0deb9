"""The image grid: which cells there are, and each image's outcome in each."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from foolmeter.core.records import Record
from foolmeter.defences.spec import TRAINED
from foolmeter.papers.grid import Grid
from foolmeter.papers.wgap import cells, training
from foolmeter.papers.wgap.protocol import (
    ADDED,
    COLUMNS,
    DEFENCES,
    EQUAL,
    EQUAL_COLUMNS,
    MODELS,
    PUBLISHED,
    SEARCHED,
    Method,
)
from foolmeter.papers.wgap.study import SURROGATE, ImageStudy

PRGF = "P-RGF"


@dataclass(frozen=True)
class Outcome:
    """One row's images before one column's model. ``sizes`` has each image's distortion."""

    before: np.ndarray
    after: np.ndarray
    sizes: dict[str, np.ndarray]
    queries: np.ndarray
    seconds: np.ndarray
    levelled: bool

    @property
    def fooled(self) -> np.ndarray:
        return (self.before != self.after).astype(float)


class ImageGrid(Grid):
    """Declares every cell on being made. Once it has run, `outcome` is None where one failed."""

    study: ImageStudy

    def __init__(self, study: ImageStudy) -> None:
        super().__init__(study)
        self.rows = {name: PUBLISHED[name] for name in study.settings.rows} | ADDED
        self.methods = self.rows | EQUAL
        self._needs = {column: self._model_cells(column) for column in (*COLUMNS, SURROGATE)}
        self.made = {name: [self._perturbed(name, one)] for name, one in self.methods.items()}
        self._searches = {column: self._searched(column) for column in SEARCHED}
        self.made[PRGF] = self._searches["inception"]
        wanted = [(row, column) for row in ("", *self.rows) for column in COLUMNS]
        wanted += [(row, column) for row in EQUAL for column in EQUAL_COLUMNS]
        self._answers = {pair: self._asked(*pair) for pair in [*wanted, (PRGF, "comdefend")]}
        self._layers = {
            row: self.add(
                study.name("layers", self.made[row]),
                f"{row}, early layers",
                partial(cells.disturbance, self.made[row][0]),
                *self.made[row],
                *self._needs["inception"],
            )
            for row in EQUAL
        }

    def title(self, column: str) -> str:
        if column in DEFENCES:
            return DEFENCES[column]
        return (
            MODELS[column][0]
            if self.study.settings.pretrained
            else f"CNN {COLUMNS.index(column) + 1}"
        )

    def outcome(self, row: str, column: str) -> Outcome | None:
        searched = row == PRGF and column in SEARCHED
        made = [self[name] for name in (self._searches[column] if searched else self.made[row])]
        answers = [] if searched else [self[self._answers[one, column]] for one in ("", row)]
        if None in made or None in answers:
            return None
        parts: list[Record] = [one for one in made if one]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([part.get(name, [0] * len(part["rms"])) for part in parts])

        before, after = [one["labels"] for one in answers if one] or map(
            joined, ("before", "after")
        )
        return Outcome(
            np.array(before[: len(after)]),
            np.array(after),
            {name: joined(name) for name in cells.DISTORTIONS},
            joined("queries"),
            np.concatenate([[part["seconds"]["image"]] * len(part["rms"]) for part in parts]),
            self.levelled(row)
            and all((self[one] or {}).get("levelled", True) for one in self._needs[column]),
        )

    def training(self, row: str) -> Record | None:
        method = self.methods.get(row)
        return self[self.study.generator_name(method)] if method and method.recipe else None

    def levelled(self, row: str) -> bool:
        return bool((self.training(row) or {}).get("levelled", True))

    def early_change(self, row: str) -> np.ndarray | None:
        return None if (record := self[self._layers[row]]) is None else np.array(record["change"])

    def _model_cells(self, column: str) -> list[str]:
        study, role, needs = self.study, "inception" if column in DEFENCES else column, []
        if not study.settings.pretrained:
            work = partial(training.train_stand_in, role)
            needs = [
                self.add(study.stand_in_name(role), f"The stand-in for {role}", work, weight=9)
            ]
        if column in DEFENCES and column in TRAINED:
            name, work = study.defence_name(column), partial(training.train_defence, column)
            return [self.add(name, f"Training {DEFENCES[column]}", work, *needs, weight=5)]
        return needs

    def _perturbed(self, row: str, method: Method) -> str:
        study, needs = self.study, []
        if method.recipe is not None:
            name, work = study.generator_name(method), partial(training.train_generator, method)
            weight = 8 - (method.level or 0)
            needs = [
                self.add(name, f"Training {row}", work, *self._needs["inception"], weight=weight)
            ]
        name = study.name("images", method, needs, study.keys[1])
        return self.add(
            name, f"{row}, its images", partial(cells.perturb, method), *needs, weight=2
        )

    def _searched(self, column: str) -> list[str]:
        study, size = self.study, self.study.settings
        needs = self._needs[column] + self._needs[SURROGATE]
        return [
            self.add(
                study.name(
                    "search",
                    column,
                    needs,
                    study.surrogate_key,
                    study.keys[1],
                    number,
                    size.queries,
                ),
                f"P-RGF on {self.title(column)}, image {number}",
                partial(cells.search, column, number),
                *needs,
                weight=1,
            )
            for number in range(min(size.searched, len(study.tested)))
        ]

    def _asked(self, row: str, column: str) -> str:
        study, made, needs = self.study, self.made.get(row, []), self._needs[column]
        name = study.name("answers", column, needs, made, study.keys[1], study.settings.votes)
        title = f"{row or 'Clean images'} before {self.title(column)}"
        return self.add(name, title, partial(cells.ask, column, made), *needs, *made)
