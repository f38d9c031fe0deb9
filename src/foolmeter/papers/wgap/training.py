"""The cells that train: generators, defences, and the smoke size's stand-in models."""

from foolmeter.attacks.generative.training import Lesson, fit_generator
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.journal import Journal
from foolmeter.core.training import Effort
from foolmeter.core.wavelets import DEFAULT_WAVELET
from foolmeter.data.simulated_images import simulate_images
from foolmeter.defences.catalogue import defence_named
from foolmeter.defences.lessons import Course
from foolmeter.jobs import defence_training
from foolmeter.jobs.generator_design import Design
from foolmeter.jobs.surrogates import as_surrogate
from foolmeter.jobs.train import train
from foolmeter.papers.study import Made
from foolmeter.papers.wgap.protocol import MODELS, Method
from foolmeter.papers.wgap.study import SURROGATE, ImageStudy

DENOISER_EPS = 8 / GREY_LEVELS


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
