"""Who does the work: ``--workers``, ``--threads`` and ``--scheduler``."""

from dataclasses import dataclass

import torch

from foolmeter.core.errors import InputError


@dataclass(frozen=True)
class Crew:
    """Every job has ``threads``, wherever it runs: their number decides the order of sums."""

    workers: int | None = None
    threads: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError("Give --workers or --scheduler, not both: a cluster has its own.")

    def processes(self, device: torch.device) -> int:
        """By default one for each GPU, or as many as fill the cores."""
        from loky import cpu_count

        if self.workers is not None:
            return self.workers
        if device.type == "cuda":
            return torch.cuda.device_count() if device.index is None else 1
        return max(1, int(cpu_count(only_physical_cores=True)) // self.threads)
