"""Check the options of ``foolmeter reproduce``, and run one paper's grid."""

import json
from pathlib import Path

from foolmeter.auditing.results import versions
from foolmeter.core.errors import InputError
from foolmeter.core.files import FORMAT
from foolmeter.core.keys import key_of
from foolmeter.core.records import Record
from foolmeter.options.data import Preparation
from foolmeter.options.reproduce import ReproduceOptions
from foolmeter.papers.claims import SMOKE
from foolmeter.papers.eeg.reproduction import reproduce_eeg
from foolmeter.papers.eeg.sources import prepare_sets
from foolmeter.papers.study import Study
from foolmeter.papers.wgap.reproduction import reproduce_wgap
from foolmeter.runtime.worker_config import WorkerConfig


def run_reproduction(options: ReproduceOptions, root: Path) -> Record:
    """Run the cells that the folder ``root`` lacks, and return the contents of ``results.json``."""
    size, workers = options.size or ("small" if options.data else "smoke"), WorkerConfig.of(options)
    if options.paper == "eeg" and (options.model or options.surrogate is not None):
        raise InputError(
            "--model and --surrogate are only for 'reproduce wgap'. 'reproduce eeg' trains the "
            "paper's three networks itself, so leave them out."
        )
    for_eeg = options.standardise or options.split or options.repeats or options.is_for_eeg
    if options.paper == "wgap" and for_eeg:
        raise InputError(
            "Options such as --standardise, --split, --repeats and --events are for EEG. Leave "
            "them out of 'reproduce wgap'."
        )
    study = Study(root.resolve(), size, options.seed, options.device)
    device = f"{study.device}, {workers.threads} thread{'s' * (workers.threads > 1)} a task"
    if options.paper == "eeg":
        how = Preparation.of(options), options.standardise or "subject", options.split or "random"
        sets = prepare_sets(study, options.data, *how)
        record = reproduce_eeg(study, sets, options.repeats, workers)
    else:
        record = reproduce_wgap(study, options, workers)
    if size == "smoke":
        record["claims"] = [
            claim | {"verdict": "inconclusive", "reason": SMOKE} for claim in record["claims"]
        ]
    setting = {"paper": options.paper, "size": size, "seed": options.seed}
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
