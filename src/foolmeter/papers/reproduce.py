"""Check the options of ``foolmeter reproduce``, and run one paper's grid."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foolmeter.auditing.results import versions
from foolmeter.core.errors import InputError, look_up
from foolmeter.core.files import FORMAT
from foolmeter.core.keys import key_of
from foolmeter.core.records import Record
from foolmeter.data.load import AS_IT_IS
from foolmeter.data.preparation import Preparation
from foolmeter.papers.claims import SMOKE
from foolmeter.papers.eeg.protocol import SIZES
from foolmeter.papers.eeg.reproduction import reproduce_eeg
from foolmeter.papers.eeg.sources import prepare_sets
from foolmeter.papers.study import Study
from foolmeter.papers.wgap.reproduction import reproduce_wgap
from foolmeter.runtime.worker_config import WorkerConfig


@dataclass(frozen=True)
class Request:
    paper: str
    size: str
    data: tuple[Any, ...]
    preparation: Preparation
    standardise: str | None
    split: str | None
    surrogate: str | None
    seed: int
    device: str | None
    worker_config: WorkerConfig

    def __post_init__(self) -> None:
        look_up({"eeg": 0, "wgap": 1}, self.paper, "paper")
        look_up(SIZES, self.size, "size")
        if self.paper == "eeg" and self.surrogate:
            raise InputError("--surrogate is P-RGF's, and only for 'reproduce wgap'.")
        if self.paper == "wgap" and (
            self.standardise or self.split or self.preparation != AS_IT_IS
        ):
            raise InputError("Options such as --standardise, --split and --events are for EEG.")


def run_reproduction(request: Request, root: Path) -> Record:
    """Do whatever the folder lacks, and return the contents of ``results.json``."""
    study = Study(root.resolve(), request.size, request.seed, request.device)
    device = f"{study.device}, {request.worker_config.threads} thread{'s' * (request.worker_config.threads > 1)} a task"
    if request.paper == "eeg":
        how = request.preparation, request.standardise or "subject", request.split or "random"
        record = reproduce_eeg(
            study, prepare_sets(study, request.data, *how), request.worker_config
        )
    else:
        record = reproduce_wgap(study, request.data, request.surrogate, request.worker_config)
    if request.size == "smoke":
        record["claims"] = [
            claim | {"verdict": "inconclusive", "reason": SMOKE} for claim in record["claims"]
        ]
    setting = {"paper": request.paper, "size": request.size, "seed": request.seed}
    identity = key_of(setting, record["data"], record["measurements"])
    results = {
        "format": FORMAT,
        **setting,
        **record,
        "id": identity,
        "versions": versions(),
        "device": device,
    }
    return json.loads(json.dumps(results, allow_nan=False))
