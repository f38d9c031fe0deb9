"""Put a defence in front of a model, or in front of an attacker's surrogate."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from foolmeter.attacks.resources import Surrogate
from foolmeter.core.domain import Domain, unit_factor
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of, module_key
from foolmeter.defences.files import Hardened
from foolmeter.targets.model import Model, TorchModel


class Front(nn.Module):
    """The layers that a defence puts before a model. Inputs and outputs are in the data's unit.

    Args:
        network: The defence's layers.
        key: A key of the defence and its weights.
        device: Where the layers run.
        factor: Converts the data's unit to the one that the layers were trained in.
    """

    def __init__(
        self, network: nn.Module, key: str, device: torch.device, factor: float = 1
    ) -> None:
        super().__init__()
        self.network, self.key, self.device, self.factor = network.to(device), key, device, factor

    @classmethod
    def of(cls, hardened: Hardened, unit: str | None, device: torch.device) -> "Front":
        """Return the layers of a built-in defence, for data in this ``unit``."""
        key = key_of(hardened.defence, module_key(hardened.front))
        return cls(hardened.front, key, device, unit_factor(unit, hardened.defence.unit))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x.to(self.device, torch.float32) * self.factor) / self.factor


def defend(model: Model, hardened: Hardened, domain: Domain, device: torch.device) -> Model:
    """Return a model behind a built-in defence. It must be adapted to data of this domain."""
    defence, front = hardened.defence, Front.of(hardened, domain.unit, device)
    if defence.retrains:
        network = _retrained(model, hardened)
        model, front.key = replace(model, function=network), key_of(front.key, module_key(network))
    return put_behind(model, front, str(defence), domain, defence.is_random)


def put_behind(model: Model, front: Front, name: str, domain: Domain, random: bool) -> Model:
    """Return a model whose inputs pass through ``front`` first. ``model`` is left as it is."""
    defended, name = model.behind(front, front.key), f"{model.name} behind {name}"
    return replace(defended, name=name, unit=domain.unit, random=model.random or random)


def _retrained(model: Model, hardened: Hardened) -> TorchModel:
    """Return a copy of the model's network with the weights that adversarial training gave it."""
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
    """Put the defence in front of a surrogate, as an attacker who knows of it would."""
    network = nn.Sequential(front, surrogate.network)
    return replace(surrogate, key=key_of(surrogate.key, front.key), network=network, unresized=None)
