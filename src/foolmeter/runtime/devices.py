"""Choose the device that the work runs on, and the floating-point precision that it uses."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from foolmeter.core.errors import InputError

AUTOCAST_DEVICE_TYPES = "cpu", "cuda", "mps", "xpu"


def choose_device(name: str | None) -> torch.device:
    """Return the named device. The default is a CUDA GPU if there is one, and otherwise the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise InputError(f"--device {name} cannot be used: {reason}. Try --device cpu.") from error


def float64_device(device: torch.device) -> torch.device:
    """Return ``device`` if it can hold float64, and the CPU for Apple's MPS, which cannot."""
    return torch.device("cpu") if device.type == "mps" else device


def to_float64(x: Tensor) -> Tensor:
    """Convert ``x`` to float64, moving it to the CPU first if its device has no float64.

    Use this in place of ``x.double()``, and bring the result back with `from_float64`.
    """
    return x.to(float64_device(x.device)).double()


def from_float64(result: Tensor, like: Tensor) -> Tensor:
    """Convert a float64 result to the dtype of ``like``, and then move it to that device."""
    return result.to(like.dtype).to(like.device)


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware computes in bfloat16 without emulating it.

    This is the only place that asks, so a test can replace it to force either path.
    """
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(x: Tensor) -> AbstractContextManager[Any]:
    """Compute in bfloat16 if ``x`` is a batch of images and its device has that natively.

    This is only for training the fast generator. Signals stay in float32, which their filters need.
    """
    if x.ndim == 4 and has_native_bfloat16(x.device):
        return torch.autocast(x.device.type, torch.bfloat16)
    return nullcontext()


@contextmanager
def full_precision() -> Iterator[None]:
    """Compute float32 operations in true float32, and restore the caller's settings afterwards.

    This switches off an enclosing ``torch.autocast``, and the TF32 and bfloat16 modes of float32
    matrix products, convolutions and recurrent layers. A model that enters autocast itself, or has
    half-precision weights, keeps them. Torch holds those modes for the whole process, so two
    threads should not be inside this context at once. It also works as a decorator.
    """
    with ExitStack() as stack:
        for kind in AUTOCAST_DEVICE_TYPES:
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        before = [_read(get) for get, _, _ in _PRECISION_SETTINGS]
        pairs = list(zip(_PRECISION_SETTINGS, before, strict=True))
        if any(value not in (None, exact, "none") for (_, _, exact), value in pairs):
            stack.callback(_restore, before)
            for (get, put, exact), value in pairs:
                if value is not None and _read(get) not in (exact, "none"):
                    put(exact)
        yield


# A precision setting: its getter, its setter, and the value that means true float32.
_Setting = tuple[Callable[[], Any], Callable[[Any], None], Any]


def _precision_settings() -> list[_Setting]:
    """List torch's two older settings, and then the per-operator ones that torch 2.9 added.

    The older ones come first because setting them also sets the newer ones. Changing only the newer
    ones would make torch raise in any model that reads the older ones.
    """

    def attribute(owner: object, name: str, exact: Any) -> _Setting:
        return partial(getattr, owner, name), partial(setattr, owner, name), exact

    backends = torch.backends
    operators = [backends.cuda.matmul] + [
        getattr(library, name, None)
        for library in (backends.cudnn, backends.mkldnn)
        for name in ("matmul", "conv", "rnn")
    ]
    return [
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"),
        attribute(backends.cudnn, "allow_tf32", False),
        *(
            attribute(o, "fp32_precision", "ieee")
            for o in operators
            if hasattr(o, "fp32_precision")
        ),
    ]


def _read(get: Callable[[], Any]) -> Any:
    """Return a setting's value, or None for an older setting that the newer ones contradict."""
    try:
        return get()
    except RuntimeError:
        return None


def _restore(values: list[Any]) -> None:
    for (get, put, _), value in zip(_PRECISION_SETTINGS, values, strict=True):
        if value is not None and _read(get) != value:
            put(value)


_PRECISION_SETTINGS = _precision_settings()
