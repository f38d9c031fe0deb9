"""The cells that train networks: generators, defences, and small CNNs to attack."""

from foolmeter.attacks.generative.training import GeneratorTraining, fit_generator
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.training import TrainingLength
from foolmeter.core.wavelets import DEFAULT_WAVELET
from foolmeter.data.simulated_images import simulate_images
from foolmeter.defences import ComDefend, Denoiser
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.evaluation.surrogates import as_surrogate
from foolmeter.papers.study import CellResult
from foolmeter.papers.wgap.levelling import fit_until_level
from foolmeter.papers.wgap.protocol import EQUAL_L2, FIRST_MODEL, Method
from foolmeter.papers.wgap.study import ImageStudy
from foolmeter.runtime.journal import Journal
from foolmeter.training import defence as defence_training
from foolmeter.training.classifier import train
from foolmeter.training.generator_design import Design

DENOISER_EPS = 8 / GREY_LEVELS


def train_cnn(role: str, study: ImageStudy, journal: Journal) -> CellResult:
    """Train a small CNN for a role that was given no model. Each role has its own seed."""
    seed, out = list(study.specs).index(role), study.file(study.key(role))
    data = study.labelled or simulate_images(256, study.settings.side // 2, seed)
    train(
        "cnn", data, out, pool_share=0, test_share=0, epochs=10, seed=seed, device=study.device_name
    )
    return {}, {}


def train_generator(method: Method, study: ImageStudy, journal: Journal) -> CellResult:
    """Train a generator on the first model by its recipe."""
    design = Design(
        method.method, str(method.recipe), method.level, DEFAULT_WAVELET, method.mode, method.budget
    )
    data, out = study.training, study.file(study.generator_name(method))
    surrogate = as_surrogate(study.checked(FIRST_MODEL), None)
    blueprint = design.blueprint(data, data.shape, study.bound(EQUAL_L2))
    training = GeneratorTraining(
        data, [surrogate], study.device, study.seed, paper_budget=design.budget
    )
    checkpoint = out.with_suffix(".checkpoint")
    if study.settings.most_steps:
        generator = fit_until_level(study, blueprint, training, checkpoint)
    else:
        length = TrainingLength(steps=study.settings.steps[design.recipe])
        generator = fit_generator(blueprint, training, length, checkpoint)
    generator.training |= {"data": data.name, "surrogates": [surrogate.name]}
    generator.save(out)
    checkpoint.unlink()
    return {name: generator.training[name] for name in ("steps", "levelled")}, {}


def train_defence(name: str, study: ImageStudy, journal: Journal) -> CellResult:
    """Train ComDefend or the guided denoiser for the first model."""
    data, size, out = study.training, study.settings, study.file(study.key(name))
    defence = (ComDefend if name == "comdefend" else Denoiser)(size=size.defence_size).spec(data)
    bound = Constraint(data.domain, "linf", DENOISER_EPS)
    checkpoint = out.with_suffix(".checkpoint")
    training = DefenceTraining(
        data, bound, TrainingLength(steps=size.steps[name]), study.device, study.seed, checkpoint
    )
    hardened = defence_training.train_defence(defence, study.checked(FIRST_MODEL), training)
    hardened.save(out)
    checkpoint.unlink()
    return {figure: hardened.history[figure] for figure in ("steps", "levelled")}, {}
