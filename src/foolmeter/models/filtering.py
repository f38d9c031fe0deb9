"""Apply long filters along the time axis by FFT."""

from typing import Any

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn import functional as F


def fft_length(least: int) -> int:
    """Return an even length of at least ``least`` for which the FFT is fast."""
    return 2 * int(next_fast_len(-(-least // 2), real=True))


def filter_rows(x: Tensor, taps: Tensor) -> Tensor:
    """Correlate each row of ``x`` ``(n, rows, times)`` with that of ``taps`` ``(rows, taps)``.

    The result has the shape of ``x``, as with Keras' ``same`` padding.
    """
    if torch.onnx.is_in_onnx_export():
        padded = F.pad(x, ((taps.shape[1] - 1) // 2, taps.shape[1] // 2))
        return F.conv1d(padded, taps[:, None], groups=len(taps))
    return _FilterRows.apply(x.to(taps.dtype), taps)


class _FilterRows(torch.autograd.Function):
    """FFT filtering with a hand-written backward pass.

    Autograd would differentiate the real FFT through a complex one of twice the size.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, taps: Tensor) -> Tensor:
        times, count = x.shape[-1], taps.shape[-1]
        length = fft_length(max(times + count // 2, count))
        centred = F.pad(taps, (0, length - count)).roll(-((count - 1) // 2), -1)
        spectrum, response = rfft(x, length), rfft(centred)
        context.save_for_backward(spectrum, response)
        context.sizes = times, count, length
        return irfft(spectrum * response.conj_physical(), length)[..., :times]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (spectrum, response), (times, count, length) = context.saved_tensors, context.sizes
        incoming, of_x, of_taps = rfft(gradients[0], length), None, None
        if context.needs_input_grad[0]:
            of_x = irfft(incoming * response, length)[..., :times]
        if context.needs_input_grad[1]:
            lags = irfft(incoming.conj_physical_().mul_(spectrum).sum(0), length)
            of_taps = lags.roll((count - 1) // 2, -1)[:, :count]
        return of_x, of_taps
