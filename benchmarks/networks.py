"""One training step of each EEG network, against braindecode's network of the same size."""

import statistics

import torch
from braindecode import models as theirs
from common import median_seconds, record
from torch.nn import functional as F

from foolmeter import models as ours

SHAPES = (22, 256), (32, 256), (56, 260)
CLASSES, BATCH = 4, 64


def pairs(channels, times):
    """braindecode's defaults suit 250 Hz, so its filters and pools are set to ARL's sizes."""
    size = {"n_chans": channels, "n_outputs": CLASSES, "n_times": times, "drop_prob": 0.5}
    lengths = {f"filter_length_{block}": 5 for block in (2, 3, 4)}
    deep = {"filter_time_length": 5, "pool_time_length": 2, "pool_time_stride": 2, **lengths}
    shallow = {"filter_time_length": 13, "pool_time_length": 35, "pool_time_stride": 7}
    yield "EEGNet", theirs.EEGNet(**size)
    yield "ShallowCNN", theirs.ShallowFBCSPNet(**size, **shallow)
    yield "DeepCNN", theirs.Deep4Net(**size, **deep)


def stepper(network, x, y):
    optimiser = torch.optim.Adam(network.parameters(), fused=True)

    def step():
        optimiser.zero_grad()
        F.cross_entropy(network(x), y).backward()
        optimiser.step()
        if hasattr(network, "constrain"):
            network.constrain()

    return step


def main():
    rows = []
    for channels, times in SHAPES:
        x, y = torch.randn(BATCH, channels, times), torch.randint(CLASSES, (BATCH,))
        for name, peer in pairs(channels, times):
            networks = {"ours": getattr(ours, name)(channels, times, CLASSES), "braindecode": peer}
            seconds = median_seconds({k: stepper(n, x, y) for k, n in networks.items()}, rounds=9)
            row = {"network": name, "shape": f"{channels}x{times}"}
            for side, network in networks.items():
                row[f"{side}_ms"] = 1000 * seconds[side]
                row[f"{side}_weights"] = sum(weight.numel() for weight in network.parameters())
            rows.append(row | {"ratio": seconds["braindecode"] / seconds["ours"]})
            print(rows[-1])
    ratios = {
        name: statistics.geometric_mean(row["ratio"] for row in rows if row["network"] == name)
        for name in dict.fromkeys(row["network"] for row in rows)
    }
    print(ratios)
    record("networks", {"steps": rows, "geometric_mean_ratio": ratios})


if __name__ == "__main__":
    main()
