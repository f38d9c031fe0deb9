"""One worker against two, and against two on Dask: their times, and that their results agree.

The work is the EEG reproduction at its small size, on a little simulated data.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import HERE, record

import foolmeter

sys.path.append(str(HERE.parent))
from tests.cluster import cluster, without_times

if __name__ == "__main__":
    figures, results = {}, []
    with TemporaryDirectory() as scratch, cluster(Path(scratch) / "dask") as (address, _):
        data = foolmeter.simulate_eeg("ern", subjects=4, epochs=60, channels=4)
        np.savez(file := Path(scratch) / "ern.npz", **data | {"X": data["X"][..., :80]})
        settings = {
            "1 worker": {"workers": 1},
            "2 workers": {"workers": 2},
            "Dask": {"scheduler": address},
        }
        for name, worker_config in settings.items():
            started = time.perf_counter()
            done = foolmeter.reproduce(
                "eeg", size="small", repeats=1, data=file, quiet=True, **worker_config
            )
            figures[name] = {"seconds": time.perf_counter() - started}
            figures[name]["speed_up"] = figures["1 worker"]["seconds"] / figures[name]["seconds"]
            results.append(without_times(done.results))
            print(name, figures[name], flush=True)
    record("workers", figures | {"same_results": all(one == results[0] for one in results)})
