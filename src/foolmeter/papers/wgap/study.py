"""The image study's data and models, and the names of the networks that it trains."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch

from foolmeter.core.constraints import Constraint
from foolmeter.core.samples import Samples
from foolmeter.defences.built_in import defence_named
from foolmeter.defences.defended import defend
from foolmeter.defences.files import Hardened, read_hardened
from foolmeter.defences.loading import open_model
from foolmeter.defences.spec import TRAINED
from foolmeter.evaluation.checks import CheckedModel
from foolmeter.evaluation.surrogates import check_surrogate
from foolmeter.papers.study import Study
from foolmeter.papers.wgap.protocol import EQUAL_L2, MODELS, SIZES, Method, Size
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model

SURROGATE = "surrogate"


@cache
def _opened(spec: str, device: torch.device) -> Model:
    return open_model(spec, Loading(device))


@dataclass
class ImageStudy(Study):
    """The images are unlabelled. ``keys`` are theirs, and ``surrogate`` is P-RGF's."""

    training: Samples
    tested: Samples
    keys: tuple[str, str]
    surrogate: str | None
    surrogate_key: str = ""

    @property
    def settings(self) -> Size:
        return SIZES[self.size]

    @property
    def ball(self) -> Constraint:
        return Constraint(self.tested.domain, "l2", EQUAL_L2, relative=True)

    def spec(self, role: str) -> str:
        """Pretrained targets take the images at their own size: resizing would filter level 1."""
        if role == SURROGATE and self.surrogate is not None:
            return self.surrogate
        if self.settings.pretrained:
            return f"{MODELS[role][1]}@{self.settings.side}"
        return str(self.file(self.stand_in_name(role)))

    def file(self, cell: str) -> Path:
        return self.root / "models" / f"{Path(cell).name}.safetensors"

    def stand_in_name(self, role: str) -> str:
        return self.name("cnn", role, self.settings.side)

    def trained_name(self, kind: str, design: object, recipe: str) -> str:
        size = self.settings
        return self.name(kind, design, self.keys[0], size.pretrained, size.steps[recipe])

    def generator_name(self, method: Method) -> str:
        return self.trained_name("generator", replace(method, equal=False), str(method.recipe))

    def defence_name(self, defence: str) -> str:
        return self.trained_name("defence", [defence, self.settings.defence_size], defence)

    def model(self, column: str) -> Model:
        if column in (*MODELS, SURROGATE):
            return _opened(self.spec(column), self.device)
        if column in TRAINED:
            hardened = read_hardened(self.file(self.defence_name(column)))
        else:
            hardened = Hardened(
                spec := defence_named(column, self.tested).spec(self.tested), spec.build()
            )
        return defend(self.model("inception"), hardened, self.tested.domain, self.device)

    def checked(self, column: str) -> CheckedModel:
        return check_surrogate(self.model(column), self.tested)
