"""The options that decide how a model is opened."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Loading:
    """``scores`` says whether they are wanted. ``rate_limit`` and ``timeout`` are for a server."""

    device: torch.device
    allow_pickle: bool = False
    scores: bool = False
    output: str | None = None
    input_scale: str | None = None
    rate_limit: float = 10.0
    timeout: float = 60.0

    def for_another(self) -> "Loading":
        """For a surrogate or a defence, to which the audited model's own settings do not apply."""
        return Loading(self.device, self.allow_pickle, self.scores)
