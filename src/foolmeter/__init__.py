"""How easily is your own EEG or image classifier fooled by someone who can only query it?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from foolmeter import attacks as attacks
    from foolmeter import defences as defences
    from foolmeter import models as models
    from foolmeter.api import audit as audit
    from foolmeter.api import harden as harden
    from foolmeter.api import reproduce as reproduce
    from foolmeter.auditing.check import check as check
    from foolmeter.core.errors import InputError as InputError
    from foolmeter.core.errors import ModelError as ModelError
    from foolmeter.data.prepare import prepare as prepare
    from foolmeter.data.simulated_eeg import simulate_eeg as simulate_eeg
    from foolmeter.data.simulated_images import simulate_images as simulate_images
    from foolmeter.defences.loading import load_hardened as load_hardened
    from foolmeter.models.classifier import load_classifier as load_classifier
    from foolmeter.models.generator import load_generator as load_generator
    from foolmeter.report.folder import Report as Report
    from foolmeter.report.folder import load_report as load_report
    from foolmeter.targets.twins.registry import register_twin as register_twin
    from foolmeter.training.classifier import train as train
    from foolmeter.training.generator import train_generator as train_generator

# Each name is imported on first use, so that ``foolmeter --help`` need not wait for torch.
_PACKAGES = "attacks", "defences", "models"
_HOMES = {
    "audit": "api",
    "reproduce": "api",
    "InputError": "core.errors",
    "ModelError": "core.errors",
    "simulate_eeg": "data.simulated_eeg",
    "simulate_images": "data.simulated_images",
    "train_generator": "training.generator",
    "check": "auditing.check",
    "prepare": "data.prepare",
    "harden": "api",
    "load_hardened": "defences.loading",
    "train": "training.classifier",
    "load_classifier": "models.classifier",
    "load_generator": "models.generator",
    "Report": "report.folder",
    "load_report": "report.folder",
    "register_twin": "targets.twins.registry",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"foolmeter.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'foolmeter' has no attribute {name!r}")
    return getattr(import_module(f"foolmeter.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_PACKAGES, "__version__"]
