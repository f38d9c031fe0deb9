"""Train the fast generator against Inception-v3, keeping a copy at each stop. It resumes.

The stops are in steps, so that a busy machine gives the same generator as an idle one.
"""

import json
import shutil
import time

import torch
from common import WORK, data_path

import foolmeter

SURROGATE = "timm:inception_v3.tv_in1k@299"
STOPS = 800, 2800


def snapshot(steps):
    return WORK / "generators" / f"fast-{steps}.safetensors"


def main():
    torch.set_num_threads(1)
    out = WORK / "generators" / "fast.safetensors"
    for steps in STOPS:
        if not snapshot(steps).exists():
            started = time.process_time()
            made = foolmeter.train_generator(
                data_path("images/train"), SURROGATE, out, norm="l2", eps="5%", steps=steps
            )
            seconds = time.process_time() - started
            snapshot(steps).with_suffix(".json").write_text(json.dumps(seconds))
            shutil.copy(out, snapshot(steps))
            print(steps, seconds, made.training, flush=True)


if __name__ == "__main__":
    main()
