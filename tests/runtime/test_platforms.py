"""What other platforms need, checked on this one: no float64, full precision, unmapped files."""

import copy
import os
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from packaging.requirements import Requirement
from packaging.version import Version

import foolmeter
from foolmeter import InputError
from foolmeter.attacks.registry import ATTACKS
from foolmeter.core.tensor_files import load_tensors, save_tensors
from foolmeter.runtime.devices import choose_device, full_precision
from tests.pretend_mps import PretendMPS
from tests.toys import audit, problem, shards

EPOCHS, IMAGES = (3, 96), (3, 16, 16)
QUICK = {"eps": 0.1, "queries": 20, "queries_per_input": 30, "limit": 6, "access": "scores"}


@pytest.fixture
def mps():
    with PretendMPS() as device:
        yield device
    assert device.operations and not device.faults


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x.double(),
        lambda x: x.to("cpu", torch.float64),
        lambda x: (x[0] + 1).sum(dtype=torch.float64),
        lambda x: torch.arange(3, dtype=torch.float64, device=x.device),
        lambda x: torch.from_numpy(np.ones(3)).to(x.device),
        lambda x: torch.linalg.eigh(x),
        lambda x: x + torch.ones(3),
        lambda x: x.numpy(),
    ],
)
def test_the_pretend_device_refuses_what_mps_refuses(misuse):
    with PretendMPS(), pytest.raises(RuntimeError, match="MPS"):
        misuse(torch.eye(3, device="mps"))


def audit_on_mps(shape, attack, **options):
    """Audit on the pretend device, and check the judged labels against the model on the CPU."""
    model, x, y = problem(shape, count=24)
    there = copy.deepcopy(model).to("mps")
    if attack in ATTACKS and "generator" in ATTACKS[attack].needs:
        options["generator"] = foolmeter.train_generator(
            x, there, method=attack, steps=2, eps=0.1, device="mps", quiet=True
        )
    data = {"X": x, "y": y} | ({"sfreq": 96, "ch_names": list("abc")} if shape == EPOCHS else {})
    options = QUICK | {"surrogate": there, "device": "mps"} | options
    rows = shards(audit(there, data, attack=attack, **options))
    adversarial = (rows["X"] / (255 if shape == IMAGES else 1)).astype(np.float32)
    assert "error" not in rows["status"]
    assert model.labels(adversarial).tolist() == rows["after"].tolist()


@pytest.mark.parametrize("shape", [EPOCHS, IMAGES], ids=["epochs", "images"])
@pytest.mark.parametrize("attack", ATTACKS)
def test_every_attack_runs_without_float64_on_the_device(mps, attack, shape):
    audit_on_mps(shape, attack)


@pytest.mark.parametrize("attack", ["white-box", "prgf", "hopskipjump"])
@pytest.mark.parametrize(
    ("shape", "limit"),
    [
        (EPOCHS, {"band": "8-30", "norm": "l2"}),
        (EPOCHS, {"level": 2, "channels": ["a", "c"]}),
        (IMAGES, {"level": 1, "norm": "l2", "eps": "5%"}),
        (IMAGES, {"target": "1"}),
    ],
    ids=["band", "level and channels", "image level", "target"],
)
def test_every_limit_runs_without_float64_on_the_device(mps, attack, shape, limit):
    audit_on_mps(shape, attack, **limit)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (EPOCHS, {"defence": ["bandpass:1-40", "shift:20"]}),
        (IMAGES, {"defence": ["jpeg:75", "randomization"]}),
        (EPOCHS, {"minimise": True}),
        (EPOCHS, {"attack": "substitute", "jitter": 30}),
    ],
)
def test_defences_minimising_and_jitter_run_without_float64_on_the_device(mps, shape, options):
    audit_on_mps(shape, **{"attack": "square"} | options)


@pytest.mark.parametrize(
    ("architecture", "shape", "defence"),
    [
        ("eegnet", EPOCHS, "adversarial"),
        ("shallow", EPOCHS, "denoiser"),
        ("deep", EPOCHS, "adversarial:pgd"),
        ("cnn", IMAGES, "comdefend"),
    ],
)
def test_training_and_hardening_run_without_float64_on_the_device(
    mps, tmp_path, architecture, shape, defence
):
    (_, x, y), plain, hard = (
        problem(shape, count=40),
        tmp_path / "m.safetensors",
        tmp_path / "h.safetensors",
    )
    data, options = {"X": x, "y": y, "subject": np.arange(40) % 4}, {"device": "mps", "quiet": True}
    foolmeter.train(architecture, data, plain, epochs=1, **options)
    align = defence == "adversarial"
    foolmeter.harden(plain, data, defence, hard, steps=1, eps=0.1, align=align, limit=4, **options)
    assert foolmeter.load_hardened(hard)(torch.from_numpy(x)).isfinite().all()


@pytest.mark.parametrize("name", ["mps", "cuda", "hpu", "gpu"])
def test_a_device_that_is_absent_is_refused_in_one_sentence(name):
    if torch.accelerator.is_available():
        pytest.skip("this machine has an accelerator")
    with pytest.raises(
        InputError, match=rf"^--device {name} cannot be used: .{{5,300}} Try --device"
    ):
        choose_device(name)


def test_full_precision_switches_off_an_outer_autocast_and_gives_it_back():
    x = torch.ones(2, 2)
    with torch.autocast("cpu", torch.bfloat16):
        with pytest.raises(ZeroDivisionError), full_precision():
            assert (x @ x).dtype == torch.float32
            raise ZeroDivisionError
        assert (x @ x).dtype == torch.bfloat16


# Torch cannot be put back to its defaults once these are set, so this runs in a process of its own.
TF32_SCRIPT = """
import torch
from foolmeter.runtime.devices import full_precision
backends = torch.backends

def older():
    return torch.get_float32_matmul_precision(), backends.cudnn.allow_tf32

for level in ("highest", "high", "medium"):
    torch.set_float32_matmul_precision(level)
    with full_precision():
        assert older() == ("highest", False) and not backends.cuda.matmul.allow_tf32
    assert older() == (level, True)

if hasattr(backends, "fp32_precision"):
    torch.set_float32_matmul_precision("highest")
    operators = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.conv
    chosen = ["tf32", "tf32", "ieee", "bf16"]
    for operator, value in zip(operators, chosen):
        operator.fp32_precision = value
    with full_precision():
        assert {operator.fp32_precision for operator in operators} == {"ieee"}
    assert [operator.fp32_precision for operator in operators] == chosen
"""


def test_full_precision_switches_off_tf32_however_it_was_switched_on():
    done = subprocess.run([sys.executable, "-c", TF32_SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="macOS lists no mappings")
def test_a_loaded_file_is_not_left_mapped_so_windows_can_replace_it(tmp_path):
    path = tmp_path / "g.checkpoint"
    save_tensors(path, "checkpoint", {"losses": torch.arange(5000.0)}, {})
    tensors, _ = load_tensors(path, "checkpoint")
    assert str(path) not in [mapping.path for mapping in psutil.Process().memory_maps()]
    assert torch.equal(tensors["losses"], torch.arange(5000.0))


@pytest.mark.skipif(not os.environ.get("FOOLMETER_LOWEST"), reason="'make lowest' runs this")
def test_the_lowest_environment_has_exactly_the_declared_minimums():
    """A minimum that the resolver had to pass over would be declared, but never tested."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = [
        line for name in extras.keys() - {"dev", "docs", "benchmarks"} for line in extras[name]
    ]
    declared = {
        requirement.name: Version(bound.version)
        for requirement in map(Requirement, project["dependencies"] + lines)
        for bound in requirement.specifier
        if bound.operator == ">="
    }
    assert {name: Version(Version(version(name)).public) for name in declared} == declared
