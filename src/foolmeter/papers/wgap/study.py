"""The data and models of the WGAP reproduction, and the names of the networks that it trains."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from foolmeter.core.constraints import Constraint
from foolmeter.core.samples import Samples
from foolmeter.defences.built_in import defence_named
from foolmeter.defences.defended import defend
from foolmeter.defences.files import Hardened, read_hardened
from foolmeter.defences.loading import open_model
from foolmeter.defences.spec import TRAINED
from foolmeter.evaluation.checks import PROBES, CheckedModel, check_model
from foolmeter.evaluation.surrogates import check_surrogate
from foolmeter.papers.study import Study
from foolmeter.papers.wgap.protocol import DEFENCES, FIRST_MODEL, SURROGATE, Method, Size
from foolmeter.runtime.journal import Journal
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model


@dataclass
class ImageStudy(Study):
    """A study of images. A model's role is its column in the tables, or `SURROGATE`.

    Attributes:
        settings: How much work is done.
        training: The images that generators and defences train on, without labels.
        tested: The images that are attacked, without labels.
        specs: What to open for each role. None stands for a small CNN that the study trains.
        labelled: What those CNNs train on. If it is None, they train on simulated shapes.
        titles: The name of each role in the tables.
        keys: The keys of ``training``, ``tested`` and the model of each role.
    """

    settings: Size
    training: Samples
    tested: Samples
    specs: dict[str, Any]
    labelled: Samples | None = None
    titles: dict[str, str] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)

    @property
    def models(self) -> tuple[str, ...]:
        """The columns of the undefended models."""
        return tuple(role for role in self.specs if role != SURROGATE)

    def bound(self, relative_l2: float) -> Constraint:
        return Constraint(self.tested.domain, "l2", relative_l2, relative=True)

    def file(self, cell: str) -> Path:
        """Return the path of the network that a cell trains."""
        return self.root / "models" / f"{Path(cell).name}.safetensors"

    def key(self, column: str) -> str:
        """Return a key that changes with the model of a column, and with its defence."""
        if column in TRAINED:
            design = column, self.settings.defence_size, self.settings.steps[column]
            return self.name("defence", design, self.keys["training"], self.key(FIRST_MODEL))
        if column in DEFENCES:
            return self.name("defence", column, self.key(FIRST_MODEL))
        if self.specs[column] is not None:
            return self.keys[column]
        data = () if self.labelled is None else (self.keys["training"], self.labelled.y)
        return self.name("cnn", column, self.settings.side, *data)

    def generator_name(self, method: Method) -> str:
        design, steps = replace(method, relative_l2=None), self.settings.steps[str(method.recipe)]
        return self.name("generator", design, steps, self.keys["training"], self.key(FIRST_MODEL))

    def model(self, column: str) -> Model:
        """Return the model of a role, or the first model behind the defence of that name."""
        if column in TRAINED:
            hardened = read_hardened(self.file(self.key(column)))
        elif column in DEFENCES:
            defence = defence_named(column, self.tested).spec(self.tested)
            hardened = Hardened(defence, defence.build())
        else:
            return self.checked(column).reading.model
        return defend(self.model(FIRST_MODEL), hardened, self.tested.domain, self.device)

    def checked(self, column: str) -> CheckedModel:
        """Open and check a column's model once. Only the two surrogates need gradients."""
        if column in DEFENCES:
            return check_surrogate(self.model(column), self.tested)
        if column not in self._opened:
            spec = self.specs[column]
            spec = self.file(self.key(column)) if spec is None else spec
            model = open_model(spec, Loading(self.device))
            if column in (FIRST_MODEL, SURROGATE):
                self._opened[column] = check_surrogate(model, self.tested)
            else:
                model.adapt_to(self.tested)
                self._opened[column] = check_model(model, self.tested, (), Journal(), PROBES)
        return self._opened[column]

    @cached_property
    def _opened(self) -> dict[str, CheckedModel]:
        return {}
