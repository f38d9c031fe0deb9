"""Hold the options that say where jobs run: ``--workers``, ``--threads`` and ``--scheduler``."""

from dataclasses import dataclass

import torch

from foolmeter.core.errors import InputError
from foolmeter.options.shared import WorkerOptions


@dataclass(frozen=True)
class WorkerConfig:
    """The number of local worker processes, or the address of a Dask scheduler.

    Every job runs with ``threads`` threads on either kind of worker. The number of threads decides
    the order of floating-point sums, and so the last bits of the results.
    """

    workers: int | None = None
    threads: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError(
                f"Give --workers ({self.workers}) or --scheduler ({self.scheduler}), not both. A "
                "Dask cluster has its own workers."
            )

    @classmethod
    def of(cls, options: WorkerOptions) -> "WorkerConfig":
        """Return the configuration that a command's options ask for."""
        return cls(options.workers, options.threads or 1, options.scheduler)

    def processes(self, device: torch.device) -> int:
        """Return ``workers``, or by default one for each GPU or as many as fill the CPU cores."""
        from loky import cpu_count

        if self.workers is not None:
            return self.workers
        if device.type == "cuda":
            return torch.cuda.device_count() if device.index is None else 1
        return max(1, int(cpu_count(only_physical_cores=True)) // self.threads)
