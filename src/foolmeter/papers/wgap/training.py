"""The cells that train: generators, defences, and the smoke size's stand-in models."""

from foolmeter.attacks.generative.training import GeneratorTraining, fit_generator
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.training import TrainingLength
from foolmeter.core.wavelets import DEFAULT_WAVELET
from foolmeter.data.simulated_images import simulate_images
from foolmeter.defences import ComDefend, Denoiser
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.evaluation.surrogates import as_surrogate
from foolmeter.papers.study import Made
from foolmeter.papers.wgap.protocol import MODELS, Method
from foolmeter.papers.wgap.study import SURROGATE, ImageStudy
from foolmeter.runtime.journal import Journal
from foolmeter.training import defence as defence_training
from foolmeter.training.classifier import train
from foolmeter.training.generator_design import Design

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
    surrogate = as_surrogate(study.checked("inception"), None)
    generator = fit_generator(
        design.blueprint(data, data.shape, study.ball),
        GeneratorTraining(data, [surrogate], study.device, study.seed, None, design.budget),
        TrainingLength(steps=study.settings.steps[design.recipe]),
        checkpoint := out.with_suffix(".checkpoint"),
    )
    generator.training |= {"data": data.name, "surrogates": [surrogate.name]}
    generator.save(out)
    checkpoint.unlink()
    return {name: generator.training[name] for name in ("steps", "levelled")}, {}


def train_defence(name: str, study: ImageStudy, journal: Journal) -> Made:
    data, size, out = study.training, study.settings, study.file(study.defence_name(name))
    defence = (ComDefend if name == "comdefend" else Denoiser)(size=size.defence_size).spec(data)
    bound, checkpoint = (
        Constraint(data.domain, "linf", DENOISER_EPS),
        out.with_suffix(".checkpoint"),
    )
    training = DefenceTraining(
        data, bound, TrainingLength(steps=size.steps[name]), study.device, study.seed, checkpoint
    )
    hardened = defence_training.train_defence(defence, study.checked("inception"), training)
    hardened.save(out)
    checkpoint.unlink()
    return {figure: hardened.history[figure] for figure in ("steps", "levelled")}, {}
