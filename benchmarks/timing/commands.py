"""Every command, as a fresh process and as its Python call, on a small and a large input."""

import json
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from common import HERE

import foolmeter
from timing.readers import recording, write_pictures
from timing.workloads import Images, Signals

# The command line itself, with the models' clock around it.
CLOCKED = f"""
import atexit, json, sys
sys.path.append({str(HERE)!r})
from timing import clocks
clocks.install()
atexit.register(lambda: print(json.dumps(clocks.spent["model"])))
from foolmeter.cli.main import main
main()
"""
SMALL, LARGE = Signals(4, 128, 2, 100, 0), Signals(64, 512, 4, 1000, 0)
PHOTOS = Images(224, 16, 0)
SEARCH = {"attack": "square", "access": "scores", "queries_per_input": 10}


def _process(*arguments, clocked=False):
    program = (
        [sys.executable, "-c", CLOCKED]
        if clocked
        else [Path(sys.executable).with_name("foolmeter")]
    )
    ended = subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True)
    assert ended.returncode in (0, 1), ended.stderr
    return {"model_seconds": json.loads(ended.stdout.splitlines()[-1])} if clocked else {}


def _both(command, function, arguments, options, ending=""):
    def out():
        return {} if ending is None else {"out": Path(mkdtemp(dir=".")) / f"out{ending}"}

    def through_command():
        flags = [
            str(word)
            for name, value in (options | out()).items()
            for word in (f"--{name.replace('_', '-')}", value)
        ]
        return _process(command, *arguments, *flags, clocked=command in ("audit", "check"))

    return {
        "command line": through_command,
        "Python": lambda: bool(function(*arguments, **options, **out())),
    }


def _files(load):
    """Data whose classes differ on one channel, and a briefly trained EEGNet."""
    y = np.arange(load.count) % load.classes
    load.x[:, 0] += y[:, None]
    np.savez("data.npz", X=load.x, y=y, sfreq=128)
    foolmeter.train(
        "eegnet", (load.x[:100] * 1.001, y[:100]), "model.safetensors", epochs=10, quiet=True
    )
    return "model.safetensors", "data.npz"


def _jobs(command, load):
    if command == "prepare":
        recording(load).export("run.edf")
        return _both(
            command, foolmeter.prepare, ["run.edf"], {"filter": "1-40", "resample": 128}, ".npz"
        )
    if isinstance(load, Images):
        photos = write_pictures(load, Path("photos"), ".png")
        return _both("audit", foolmeter.audit, [load.spec, photos], SEARCH)
    model, data = _files(load)
    if command in ("report", "export"):
        foolmeter.audit(
            model, data, attack=["noise", "white-box"], eps="1sd", out="audit", quiet=True
        )
        method, ending = ("save", "") if command == "report" else ("export", "-epo.fif")
        options = {} if command == "report" else {"attack": "white-box"}

        def call(folder, out, **options):
            return getattr(foolmeter.load_report(folder), method)(out, **options)

        return _both(command, call, ["audit"], options, ending)
    name, function, arguments, options, ending = {
        "check": ("check", foolmeter.check, [model, data], {}, None),
        "audit, default": ("audit", foolmeter.audit, [model, data], {}, ""),
        "audit, square": ("audit", foolmeter.audit, [model, data], SEARCH, ""),
        "train": ("train", foolmeter.train, ["eegnet", data], {"epochs": 5}, ".safetensors"),
        "generator": (
            "generator",
            foolmeter.train_generator,
            [data],
            {"surrogate": model, "steps": 20},
            ".safetensors",
        ),
        "harden": (
            "harden",
            foolmeter.harden,
            [model, data],
            {"defence": "adversarial", "steps": 20},
            ".safetensors",
        ),
    }[command]
    return _both(name, function, arguments, options, ending)


def _alone(line):
    return {"command line": lambda: _process(*shlex.split(line))}


def cases():
    for line in (
        "--help",
        "demo eeg",
        "demo images",
        "reproduce eeg --out o",
        "reproduce wgap --out o",
    ):
        yield "command", line.removesuffix(" --out o"), "built in", partial(_alone, line)
    for command in (
        "prepare",
        "check",
        "audit, square",
        "train",
        "generator",
        "harden",
        "report",
        "export",
    ):
        for load in (SMALL, LARGE):
            yield "command", command, load, partial(_jobs, command, load)
    yield "command", "audit, square", Images(224, 16, 0), partial(_jobs, "audit", PHOTOS)
    yield "command", "audit, default", SMALL, partial(_jobs, "audit, default", SMALL)
