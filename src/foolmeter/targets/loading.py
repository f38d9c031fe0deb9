"""The options that decide how a model is opened."""

from dataclasses import dataclass, replace

import torch


@dataclass(frozen=True)
class Loading:
    """The options for opening a model.

    ``scores`` says whether the attacker sees scores, and ``output`` names the output that holds
    them. ``rate_limit`` (requests a second) and ``timeout`` (seconds) apply to a server.
    """

    device: torch.device
    allow_pickle: bool = False
    scores: bool = False
    output: str | None = None
    input_scale: str | None = None
    rate_limit: float = 10.0
    timeout: float = 60.0

    def for_another(self) -> "Loading":
        """Return the options for a surrogate or defence, without the audited model's own."""
        return replace(self, output=None, input_scale=None)
