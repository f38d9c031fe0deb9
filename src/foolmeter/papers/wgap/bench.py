"""The image study's data and models, and the cells that train its networks."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch

from foolmeter.attacks.generative.training import Lesson, fit_generator
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.journal import Journal
from foolmeter.core.samples import Samples
from foolmeter.core.training import Effort
from foolmeter.core.wavelets import DEFAULT_WAVELET
from foolmeter.data.simulated_images import simulate_images
from foolmeter.defences.catalogue import KINDS, defence_named
from foolmeter.defences.defended import defend
from foolmeter.defences.files import Hardened, read_hardened
from foolmeter.defences.lessons import Course
from foolmeter.evaluation.checks import Examined
from foolmeter.jobs import defence_training
from foolmeter.jobs.generator_design import Design
from foolmeter.jobs.models import open_model
from foolmeter.jobs.surrogates import as_surrogate, read_surrogate
from foolmeter.jobs.train import train
from foolmeter.papers.study import Made, Study
from foolmeter.papers.wgap.protocol import EQUAL_L2, MODELS, SIZES, Method, Size
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model

DENOISER_EPS = 8 / GREY_LEVELS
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
        if KINDS[column].trained:
            hardened = read_hardened(self.file(self.defence_name(column)))
        else:
            hardened = Hardened(defence := defence_named(column, self.tested), defence.build())
        return defend(self.model("inception"), hardened, self.tested.domain, self.device)

    def examined(self, column: str) -> Examined:
        return read_surrogate(self.model(column), self.tested, Loading(self.device))


def train_stand_in(role: str, study: ImageStudy, journal: Journal) -> Made:
    seed, out = [*MODELS, SURROGATE].index(role), study.file(study.stand_in_name(role))
    shapes = simulate_images(256, study.settings.side // 2, seed)
    train(
        "cnn",
        shapes,
        out,
        pool_share=0,
        test_share=0,
        epochs=10,
        seed=seed,
        device=study.device_name,
    )
    return {}, {}


def train_generator(method: Method, study: ImageStudy, journal: Journal) -> Made:
    design = Design(
        method.method, str(method.recipe), method.level, DEFAULT_WAVELET, method.mode, method.budget
    )
    data, out = study.training, study.file(study.generator_name(method))
    surrogate = as_surrogate(study.examined("inception"), None)
    generator = fit_generator(
        design.blueprint(data, data.shape, study.ball),
        Lesson(data, [surrogate], study.device, study.seed, None, design.budget),
        Effort(steps=study.settings.steps[design.recipe]),
        checkpoint := out.with_suffix(".checkpoint"),
    )
    generator.training |= {"data": data.name, "surrogates": [surrogate.name]}
    generator.save(out)
    checkpoint.unlink()
    return {name: generator.training[name] for name in ("steps", "levelled")}, {}


def train_defence(name: str, study: ImageStudy, journal: Journal) -> Made:
    data, size, out = study.training, study.settings, study.file(study.defence_name(name))
    defence = defence_training.design(defence_named(name, data), size.defence_size, False, data)
    bound, checkpoint = (
        Constraint(data.domain, "linf", DENOISER_EPS),
        out.with_suffix(".checkpoint"),
    )
    course = Course(
        data, bound, Effort(steps=size.steps[name]), study.device, study.seed, checkpoint
    )
    hardened = defence_training.train_defence(defence, study.examined("inception"), course)
    hardened.save(out)
    checkpoint.unlink()
    return {figure: hardened.history[figure] for figure in ("steps", "levelled")}, {}
