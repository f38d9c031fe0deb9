"""The manual's examples run as they stand, but with smaller budgets."""

import os
import re
import shutil
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest

import foolmeter
from docs import examples, list_options
from foolmeter.cli.main import app
from foolmeter.options.base import Options

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
SMALL = {"queries": 8, "queries_per_input": 3, "steps": 2, "epochs": 2}
pytestmark = pytest.mark.filterwarnings("ignore")


def examples_of(page):
    found = examples.EXAMPLE.finditer((DOCS / page).read_text())
    return [(one["language"], one["code"]) for one in found]


def run(chosen):
    names = {}
    for example in chosen:
        examples.run(*example, names)
    return names


def attacks_in(folder):
    return [one.attack for one in foolmeter.load_report(folder).findings.undefended_runs]


def defences_in(folder):
    return [one.name for one in foolmeter.load_report(folder).defences[1:]]


@pytest.fixture(scope="module")
def tutorial_files(tmp_path_factory):
    """The tutorial's data and model, at their full size. The other pages start from them."""
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        run(examples_of("tutorial.md")[:3])
    return folder


@pytest.fixture
def desk(tutorial_files, tmp_path, monkeypatch):
    """Work beside those files, with small budgets, and draw none of the reports' pictures.

    The default attacks train a substitute, so a quick one takes their place.
    """
    shutil.copytree(tutorial_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("foolmeter.report.page._pictures", lambda *_: [])
    parse = Options.__init__

    def smaller(options, *arguments, **keywords):
        quick = "transfer" if keywords.get("surrogate") else "rays"
        small = SMALL | {"attack": keywords.get("attack") or quick}
        # A check and a gate need enough inputs to tell the model from chance.
        if "out" in options.declared and not keywords.get("fail_under"):
            small["limit"] = 8
        small = {name: value for name, value in small.items() if name in options.declared}
        parse(options, *arguments, **keywords | small)

    monkeypatch.setattr(Options, "__init__", smaller)
    yield tmp_path
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def test_the_tutorial_runs(desk):
    steps = examples_of("tutorial.md")
    names = run([steps[1], *steps[3:]])
    assert names["predictions"].shape == (8,) and list(names["table"]["attack"]) == ["rays"]
    assert defences_in("defences") == ["hardened.safetensors", "bandpass:1-40"]


def test_the_python_of_the_readme_runs(desk):
    run(one for one in examples_of("../README.md") if one[0] == "python")
    assert attacks_in("audit") == ["rays"]


def test_the_recipes_for_eeg_models_run(desk):
    run(one for one in examples_of("how-to/own-model.md") if "photos/" not in one[1])
    assert len(list(desk.glob("audit-*/report.html"))) == 4 and Path("results.csv").exists()


def test_the_recipe_for_photographs_runs(desk, real_data):
    Path("photos").mkdir()
    shutil.copy(min((real_data / "images/train").glob("*.jpg")), "photos")
    run(one for one in examples_of("how-to/own-model.md") if "photos/" in one[1])
    assert list(desk.glob("fooled-photos/*.png"))


def test_the_examples_for_recordings_run(desk, real_data):
    Path("recordings").mkdir()
    shutil.copy(real_data / "eeg/raw/S001R04.edf", "recordings")
    report = run(examples_of("how-to/recordings.md"))["report"]
    assert list(report.findings.classes.names) == ["left", "right"]
    assert foolmeter.prepare("cut.npz")["X"].shape[1:] == (64, 256)


def test_the_examples_for_a_server_run(desk, server):
    import torch

    model = foolmeter.load_classifier("model.safetensors").requires_grad_(False)
    server.outputs = lambda x: {"y": model(torch.from_numpy(x)).numpy()}
    ((language, code),) = examples_of("how-to/server.md")
    run([(language, code.replace("http://localhost:8080/v2/models/eeg", server.url))])
    assert 0 < foolmeter.load_report("audit-server").queries_sent < server.rows


def test_the_gate_passes(desk):
    assert run(examples_of("how-to/gate.md"))["report"].passed
    assert foolmeter.load_report("audit-gate").passed


def test_the_examples_for_defences_run(desk):
    assert callable(run(examples_of("how-to/defend.md"))["defended"])
    assert defences_in("audit-defences") == ["hardened.safetensors", "shift:50"]


def test_the_examples_for_generators_run(desk):
    assert run(examples_of("how-to/generator.md"))["adversarial"].shape == (8, 8, 128)
    assert attacks_in("audit-generator") == ["wgap"]


def test_one_attack_runs_on_an_array(desk):
    names = run(examples_of("how-to/one-attack.md"))
    assert 0 < abs(names["perturbations"]).max() <= 0.1001 * names["X"][:20].std()
    assert (names["distances"] > 0).all()
    assert [one.attack for one in names["report"].runs] == [
        "square(queries=10)",
        "square(queries=100)",
        "noise",
    ]


def test_the_readers_own_attacks_run_and_the_search_beats_noise(desk):
    names = run(examples_of("how-to/own-attack.md"))
    by_noise = foolmeter.attacks.Noise()("model.safetensors", names["X"], eps="0.1sd").fooled
    assert names["result"].fooled.sum() > by_noise.sum() + 10
    assert attacks_in("audit-own") == ["Hum", "Stretches"]


def test_the_readers_own_defence_runs(desk):
    report = run(examples_of("how-to/own-defence.md"))["report"]
    assert [one.name for one in report.defences] == [None, "Median(width=3)", "Median(width=9)"]
    assert defences_in("audit-median") == ["Median"]


def test_the_cluster_examples_run(desk, monkeypatch):
    """A script stands in for SLURM, and its workers also serve the command for Dask."""
    import dask
    import dask_jobqueue  # noqa: F401

    for name, script in {
        "sbatch": 'setsid bash -c "$(cat "$1")" >/dev/null 2>&1 &\necho $!',
        "scancel": "kill -- -$1",
    }.items():
        Path(name).write_text(f"#!/bin/bash\n{script}")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{desk}:{os.environ['PATH']}")
    _, (_, command), (_, slurm) = examples_of("how-to/workers.md")
    then = "    run([('sh', command.replace('tcp://127.0.0.1:8786', address))])"
    loopback = {
        "jobqueue.slurm.scheduler-options": {
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        },
        "jobqueue.slurm.worker-extra-args": ["--host", "127.0.0.1", "--no-dashboard"],
    }
    with dask.config.set(loopback):
        exec(slurm + then, {"run": run, "command": command})
    assert list(desk.glob("audit/journal/*/runs/*/*.jsonl")) and attacks_in("audit") == ["rays"]


def test_the_reference_lists_every_option_of_every_command(cli):
    page = (DOCS / "reference/commands.md").read_text()
    shared = list_options.table("data")
    for command in (one.callback.__name__ for one in app.registered_commands):
        listed = "audit" if command == "check" else command
        assert f"| `{command}" in page and f"<!-- options of {listed} -->" in page
        flags = re.findall(r"--[a-z-]*[a-z]\b(?!-)", cli(command, "--help")[1])
        table = list_options.table(listed) + shared
        assert [flag for flag in flags if flag not in table] == ["--help"]


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text() for page in DOCS.glob("reference/api/*.md"))
    names = set(dir(foolmeter)) - {"attacks", "defences", "models", "__version__"}
    for package in ("attacks", "defences"):
        names |= {f"{package}.{name}" for name in getattr(foolmeter, package).__all__}
    assert names - set(re.findall(r"::: foolmeter\.(\S+)", text)) == set()


def test_every_link_of_the_readme_leads_to_a_file():
    """``make docs`` checks those of the manual."""
    links = re.findall(r"\]\((?!https:)([^)#]+)", (ROOT / "README.md").read_text())
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_no_dependency_has_an_upper_bound_that_could_downgrade_a_users_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = [one for name in extras.keys() - {"dev", "benchmarks"} for one in extras[name]]
    for requirement in project["dependencies"] + for_users:
        assert re.fullmatch(r"[\w-]+>=[\d.]+", requirement)
