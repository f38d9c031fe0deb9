"""Train both recipes against Inception-v3, keeping a copy at each stop. It resumes if stopped.

Run it on an idle machine: the stops are in minutes of wall time.
"""

import shutil
import sys

from common import WORK, data_path

import foolmeter

SURROGATE = "timm:inception_v3.tv_in1k@299"
BOUND = {"norm": "l2", "eps": "5%"}
STOPS = {"paper": (10, 40), "fast": (0.5, 2, 30)}
# Of the paper's three budgets, 0.1 is the nearest to 5% relative L2. Level 1 is its best.
SETTINGS = {"paper": {"paper_budget": 0.1, "level": 1}, "fast": {}}


def snapshot(recipe, minutes):
    return WORK / "generators" / f"{recipe}-{minutes:g}min.safetensors"


def main(recipes):
    for recipe in recipes:
        out = WORK / "generators" / f"{recipe}.safetensors"
        for minutes in STOPS[recipe]:
            if not snapshot(recipe, minutes).exists():
                options = {"recipe": recipe, "minutes": minutes, **BOUND, **SETTINGS[recipe]}
                made = foolmeter.train_generator(
                    data_path("images/train"), SURROGATE, out, **options
                )
                shutil.copy(out, snapshot(recipe, minutes))
                print(recipe, minutes, made.training, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or STOPS)
