"""On a GPU, a small network's step is mostly launches of kernels, which a CUDA graph removes."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn


class Graphed(nn.Module):
    """Trains as ``body`` does. On a GPU, each shape of batch is recorded once and then replayed.

    The weights must stay where they are, so keep one of these for a substitute's whole life.
    """

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.recorded: dict[torch.Size, Callable[[Tensor], Tensor]] = {}

    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cuda and self.training):
            return self.body(x)
        if x.shape not in self.recorded:
            self.recorded[x.shape] = self._record(x)
        return self.recorded[x.shape](x)

    def _record(self, x: Tensor) -> Callable[[Tensor], Tensor]:
        """Warming up moves the batch norms' statistics, so they are put back."""
        step, kept = self.body, [buffer.clone() for buffer in self.body.buffers()]
        with torch.cuda.device(x.device), _no_garbage_collection(), suppress(RuntimeError):
            graphed = torch.cuda.make_graphed_callables(
                nn.Sequential(self.body), (x.clone(),), allow_unused_input=True
            )
            assert isinstance(graphed, nn.Module)
            step = graphed
        for buffer, value in zip(self.body.buffers(), kept, strict=True):
            buffer.copy_(value)
        return step


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Collect garbage now, and then pause the collector until the block ends.

    Torch leaves discarded graphs in reference cycles. If the collector destroyed one while another
    graph was being captured, CUDA would invalidate the capture.
    """
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
