"""Declare the cells of the WGAP reproduction, and read each image's outcome from them."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from foolmeter.core.records import Record
from foolmeter.defences.spec import TRAINED
from foolmeter.papers.grid import Grid
from foolmeter.papers.wgap import cells, training
from foolmeter.papers.wgap.protocol import (
    ADDED,
    DEFENCES,
    EQUAL,
    EQUAL_L2,
    FIRST_MODEL,
    PUBLISHED,
    SURROGATE,
    Method,
)
from foolmeter.papers.wgap.study import ImageStudy

PRGF, CLEAN = "P-RGF", ""
NOT_PLOTTED = ("fast, in pixels", "fast, in level 1")


@dataclass(frozen=True)
class Outcome:
    """How one model answered one method's images. Each array has a value for each image.

    Attributes:
        before: The model's label for the clean image.
        after: Its label for the perturbed one.
        sizes: The distortion, by each measure in `cells.DISTORTIONS`.
        queries: The queries that the method spent.
        seconds: The mean processor time for an image, in each cell that made some of them.
        levelled: Whether every training behind the method and the model had levelled off.
    """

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
    """The cells of the tables, in which a row is a method and a column is a model or a defence.

    Attributes:
        columns: The columns of Table 1.
        searched_columns: Those that P-RGF queries. ComDefend is only shown its finished images.
        equal_columns: Those on which methods are compared at equal distortion.
        rows: The methods of Table 1.
        curves: For each plotted method, its rows in order of rising distortion.
        methods: The method of every row but P-RGF's.
        made: The cells that hold each row's images.
        pairs: Every row and column that has an outcome.
    """

    study: ImageStudy

    def __init__(self, study: ImageStudy) -> None:
        super().__init__(study)
        self.columns = (*study.models, *DEFENCES)
        self.searched_columns, self.equal_columns = self.columns[:-1], (*study.models, "jpeg")
        self.rows = {name: PUBLISHED[name] for name in study.settings.rows} | ADDED
        self.methods = self.rows | EQUAL
        self.curves = {name: self._curve(name) for name in EQUAL if name not in NOT_PLOTTED}
        self._needs = {column: self._model_cells(column) for column in (*self.columns, SURROGATE)}
        self.made = {name: [self._perturbed(name, one)] for name, one in self.methods.items()}
        self._searches = {column: self._searched(column) for column in self.searched_columns}
        self.made[PRGF] = self._searches[FIRST_MODEL]
        self.pairs = [
            (row, column)
            for row in self.made
            for column in (self.columns if row in (*self.rows, PRGF) else self.equal_columns)
        ]
        self._answers = {
            (row, column): self._asked(row, column)
            for row, column in [*product([CLEAN], self.columns), *self.pairs]
            if not (row == PRGF and column in self.searched_columns)
        }
        self._layers = {row: self._early_layers(row) for row in EQUAL}

    def title(self, column: str) -> str:
        return DEFENCES.get(column) or self.study.titles[column]

    def outcome(self, row: str, column: str) -> Outcome | None:
        """Return the outcome of a row in a column, or None if a cell that it needs failed."""
        searched = row == PRGF and column in self.searched_columns
        made = [self[name] for name in (self._searches[column] if searched else self.made[row])]
        answers = [] if searched else [self[self._answers[one, column]] for one in (CLEAN, row)]
        if None in made or None in answers:
            return None
        parts: list[Record] = [one for one in made if one]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([part.get(name, [0] * len(part["rms"])) for part in parts])

        labels = [one["labels"] for one in answers if one]
        before, after = labels or (joined("before"), joined("after"))
        defended = all((self[one] or {}).get("levelled", True) for one in self._needs[column])
        return Outcome(
            np.array(before[: len(after)]),
            np.array(after),
            {name: joined(name) for name in cells.DISTORTIONS},
            joined("queries"),
            np.array([part["seconds"]["image"] for part in parts]),
            self.levelled(row) and defended,
        )

    def training(self, row: str) -> Record | None:
        """Return the ``steps`` and ``levelled`` of a row's generator, if it has one."""
        method = self.methods.get(row)
        return self[self.study.generator_name(method)] if method and method.recipe else None

    def levelled(self, row: str) -> bool:
        return bool((self.training(row) or {}).get("levelled", True))

    def early_change(self, row: str) -> np.ndarray | None:
        """Return how much a row's images change the first model's early features."""
        return None if (record := self[self._layers[row]]) is None else np.array(record["change"])

    def _curve(self, name: str) -> list[str]:
        """Add a row for each distortion at which a method is plotted, and return their names."""
        rows = {
            name if size == EQUAL_L2 else f"{name}, at {size:.1%}": size
            for size in self.study.settings.plotted
        }
        self.methods |= {row: replace(EQUAL[name], relative_l2=size) for row, size in rows.items()}
        return list(rows)

    def _model_cells(self, column: str) -> list[str]:
        """Add the cells that train a column's model, and return those that it must wait for."""
        study, role, needs = self.study, FIRST_MODEL if column in DEFENCES else column, []
        if study.specs[role] is None:
            work = partial(training.train_cnn, role)
            needs = [self.add(study.key(role), f"Training {self.title(role)}", work, priority=9)]
        if column in TRAINED:
            title, work = f"Training {DEFENCES[column]}", partial(training.train_defence, column)
            return [self.add(study.key(column), title, work, *needs, priority=5)]
        return needs

    def _perturbed(self, row: str, method: Method) -> str:
        study, needs = self.study, []
        if method.recipe is not None:
            name, work = study.generator_name(method), partial(training.train_generator, method)
            model, priority = self._needs[FIRST_MODEL], 8 - (method.level or 0)
            needs = [self.add(name, f"Training {row}", work, *model, priority=priority)]
        name = study.name("images", method, needs, study.keys["tested"])
        work = partial(cells.perturb, method)
        return self.add(name, f"{row}, its images", work, *needs, priority=2)

    def _searched(self, column: str) -> list[str]:
        study, size, names = self.study, self.study.settings, []
        needs, images = self._needs[column] + self._needs[SURROGATE], range(len(study.tested))
        keys = study.key(column), study.key(SURROGATE), study.keys["tested"], size.queries
        for start in images[: size.searched : size.searched_at_once]:
            rows = images[start : min(start + size.searched_at_once, size.searched)]
            title = f"P-RGF on {self.title(column)}, from image {start}"
            work = partial(cells.search, column, rows)
            names.append(
                self.add(study.name("search", keys, rows), title, work, *needs, priority=1)
            )
        return names

    def _asked(self, row: str, column: str) -> str:
        study, made = self.study, self.made.get(row, [])
        keys = study.key(column), study.keys["tested"], study.settings.votes
        title = f"{row or 'Clean images'} before {self.title(column)}"
        work, needs = partial(cells.ask, column, made), self._needs[column]
        return self.add(study.name("answers", keys, made), title, work, *needs, *made)

    def _early_layers(self, row: str) -> str:
        (made,), needs = self.made[row], self._needs[FIRST_MODEL]
        name = self.study.name("layers", made, self.study.key(FIRST_MODEL))
        work = partial(cells.early_feature_change, made)
        return self.add(name, f"{row}, early layers", work, made, *needs)
