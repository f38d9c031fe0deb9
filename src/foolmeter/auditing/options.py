"""An audit's options, checked as far as they can be without the model or the data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch

from foolmeter.attacks.registry import ATTACKS
from foolmeter.attacks.substitute.synthesis import NOISES
from foolmeter.auditing.arguments import (
    name_list,
    read_worker_config,
    refuse_unknown,
    several,
    whole_number,
)
from foolmeter.core.constraints import NORMS
from foolmeter.core.eps import parse_eps
from foolmeter.core.errors import InputError, look_up
from foolmeter.core.samples import label_text
from foolmeter.core.wavelets import DEFAULT_WAVELET
from foolmeter.data.load import AS_IT_IS
from foolmeter.data.preparation import OPTIONS, Preparation, band, positive, take_preparation
from foolmeter.models.classifier import ARCHITECTURES
from foolmeter.runtime.worker_config import WorkerConfig
from foolmeter.targets.loading import Loading


@dataclass(frozen=True)
class Options:
    """One field for each option of ``foolmeter audit``. Build it with `read_options`."""

    attack: tuple[str, ...] = ()
    access: str = "labels"
    queries: int = 1000
    queries_per_input: int = 100
    eps: tuple[str, ...] = ()
    norm: str = "linf"
    band: tuple[float, float] | None = None
    level: int | None = None
    wavelet: str = DEFAULT_WAVELET
    channels: tuple[str, ...] = ()
    jitter: float = 0.0
    target: str | None = None
    pool: Any = None
    substitute: str | None = None
    synthesis_noise: str = "white"
    surrogate: tuple[Any, ...] = ()
    generator: Any = None
    defence: tuple[Any, ...] = ()
    minimise: bool = False
    classes: tuple[str, ...] = ()
    limit: int | None = None
    seed: int = 0
    device: str | None = None
    batch_size: int = 64
    fail_under: float | None = None
    allow_pickle: bool = False
    output: str | None = None
    input_scale: str | None = None
    rate_limit: float = Loading.rate_limit
    timeout: float = Loading.timeout
    workers: int | None = None
    threads: int | None = None
    scheduler: str | None = None
    preparation: Preparation = AS_IT_IS

    @property
    def worker_config(self) -> WorkerConfig | None:
        """None where the audit stays in this process, with the threads that torch has there."""
        if (self.workers, self.threads, self.scheduler) == (None, None, None):
            return None
        return read_worker_config(self.workers, self.threads, self.scheduler)

    def loading(self, device: torch.device) -> Loading:
        scores = self.access == "scores"
        return Loading(
            device,
            self.allow_pickle,
            scores,
            self.output,
            self.input_scale,
            self.rate_limit,
            self.timeout,
        )


def _choice(table: Mapping[str, Any], kind: str, name: Any) -> str:
    look_up(table, str(name), kind)
    return str(name).lower()


def _eps(value: Any) -> tuple[str, ...]:
    texts = tuple(dict.fromkeys(str(one).strip() for one in several(value)))
    for text in texts:
        parse_eps(text)
    return texts


def _between(option: str, value: Any, most: float, what: str) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= most:
        raise InputError(f"--{option} must be {what}, not {value!r}.")
    return float(value)


_READERS: dict[str, Any] = {
    "attack": lambda v: tuple(dict.fromkeys(_choice(ATTACKS, "attack", a) for a in several(v))),
    "access": lambda v: _choice({"labels": 0, "scores": 1}, "access", v),
    "queries": lambda v: whole_number("queries", v, 0),
    "queries_per_input": lambda v: whole_number("queries-per-input", v, 0),
    "eps": _eps,
    "norm": lambda v: _choice(NORMS, "norm", v),
    "band": lambda v: band("band", v),
    "level": lambda v: whole_number("level", v, 1),
    "channels": name_list,
    "jitter": lambda v: _between("jitter", v, 1e6, "a number of milliseconds"),
    "target": label_text,
    "substitute": lambda v: _choice(ARCHITECTURES, "substitute", v),
    "synthesis_noise": lambda v: _choice(NOISES, "synthesis noise", v),
    "surrogate": several,
    "defence": several,
    "input_scale": str,
    "rate_limit": lambda v: positive("rate-limit", v),
    "timeout": lambda v: positive("timeout", v),
    "minimise": bool,
    "classes": name_list,
    "limit": lambda v: whole_number("limit", v, 1),
    "seed": lambda v: whole_number("seed", v, 0),
    "device": str,
    "batch_size": lambda v: whole_number("batch-size", v, 1),
    "fail_under": lambda v: _between("fail-under", v, 1, "an accuracy from 0 to 1, such as 0.6"),
}


def read_options(given: Mapping[str, Any]) -> Options:
    """Check keywords and bring them to one form. None means the default."""
    known = [*(field.name for field in fields(Options) if field.name != "preparation"), *OPTIONS]
    refuse_unknown(given, known)
    stated = {name: value for name, value in given.items() if value is not None}
    stated["preparation"] = take_preparation(stated)
    read_worker_config(stated.get("workers"), stated.get("threads"), stated.get("scheduler"))
    return Options(**{k: _READERS[k](v) if k in _READERS else v for k, v in stated.items()})
