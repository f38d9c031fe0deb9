"""Query synthesis against the Jacobian method and noise, at equal total queries."""

import numpy as np
from common import WORK, data_path, paired_interval, record

import foolmeter

ATTACKS = ["synthesis", "jacobian", "noise"]
SEEDS = {"motor2": range(5), "motor4": range(1)}


def one_seed(name, seed):
    """The seed decides the division of the subjects, the model, and the attacks' draws."""
    data, model = data_path(f"eeg/{name}.npz"), WORK / "paper_a" / f"{name}-{seed}.safetensors"
    if not model.exists():
        foolmeter.train("eegnet", data, model, seed=seed, quiet=True)
    options = {"attack": ATTACKS, "queries": 800, "eps": "0.05sd", "seed": seed}
    report = foolmeter.audit(model, data, out=model.with_suffix(""), quiet=True, **options)
    rates = {run["attack"]: run["flip_rate"] for run in report.runs + report.results["comparisons"]}
    return {"clean_balanced_accuracy": report.clean.balanced_accuracy} | rates


def main():
    figures = {}
    for name, seeds in SEEDS.items():
        rows = [one_seed(name, seed) for seed in seeds]
        means = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
        figures[name] = {"seeds": rows, "means": means}
    gains = [row["synthesis"] - row["jacobian"] for row in figures["motor2"]["seeds"]]
    figures["motor2"]["synthesis_minus_jacobian"] = paired_interval(gains)
    print(figures)
    record("paper_a", figures)


if __name__ == "__main__":
    main()
