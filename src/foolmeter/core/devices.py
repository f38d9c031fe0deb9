"""Where the work runs."""

import torch

from foolmeter.core.errors import InputError


def choose_device(name: str | None) -> torch.device:
    """The named device, or by default a CUDA GPU where there is one."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"--device {name} cannot be used: {reason} Try --device cpu.") from error


def mixed_precision(x: torch.Tensor) -> torch.autocast:
    """Compute on images in bfloat16, where the hardware has it. Signals' filters need float32."""
    device = x.device
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native and x.ndim == 4)
