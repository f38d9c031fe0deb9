"""Speed up the training of small networks on a GPU, by replaying their steps as CUDA graphs."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn


class Graphed(nn.Module):
    """A wrapper that trains as ``body`` does, but captures a CUDA graph for each shape of batch.

    A small network's step is mostly kernel launches, which replaying a graph avoids. On other
    devices and in eval mode it simply calls ``body``. A graph holds the addresses of the weights,
    so keep one wrapper for the network's whole life, and do not move the weights.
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
        """Capture a graph for batches like ``x``, or return ``body`` itself if that fails.

        The warm-up passes change the batch norms' running statistics, so those are restored.
        """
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
