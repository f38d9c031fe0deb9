"""A model, or an attacker's surrogate, with a defence in front of it."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from foolmeter.attacks.base import Surrogate
from foolmeter.core.domain import Domain, unit_factor
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of, module_key
from foolmeter.defences.files import Hardened
from foolmeter.targets.model import Model, TorchModel


class Front(nn.Module):
    """A defence's network, taking and giving the data's unit whichever it was trained in."""

    def __init__(self, hardened: Hardened, unit: str | None, device: torch.device) -> None:
        super().__init__()
        self.network, self.device = hardened.front.to(device), device
        self.factor = unit_factor(unit, hardened.defence.unit)
        self.key = key_of(hardened.defence, module_key(self.network))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x.to(self.device, torch.float32) * self.factor) / self.factor


def defend(model: Model, hardened: Hardened, domain: Domain, device: torch.device) -> Model:
    """``model`` must have been adapted to data of this domain. It is left as it is."""
    defence = hardened.defence
    front = Front(hardened, domain.unit, device)
    key = front.key
    if defence.retrains:
        network = _retrained(model, hardened)
        model, key = replace(model, function=network), key_of(key, module_key(network))
    name, random = f"{model.name} behind {defence}", model.random or defence.kind.random
    return replace(model.behind(front, key), name=name, unit=domain.unit, random=random)


def _retrained(model: Model, hardened: Hardened) -> TorchModel:
    network = copy.deepcopy(model.network)
    try:
        assert network is not None
        network.module.load_state_dict(hardened.weights)
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"That defence holds new weights for {hardened.base['name']}, which do not fit "
            f"{model.name}."
        ) from error
    return network


def aware(surrogate: Surrogate, front: Front) -> Surrogate:
    """What an attacker who knows of the defence makes of their own model."""
    network = nn.Sequential(front, surrogate.network)
    return replace(surrogate, key=key_of(surrogate.key, front.key), network=network, unresized=None)
