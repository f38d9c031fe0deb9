import os
import re
import shlex
import shutil
import tomllib
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter.cli.main import app
from foolmeter.runtime.store import Store
from tests.toys import Linear

ROOT = Path(__file__).parent.parent


SMALL = {
    "audit": ["--queries", 0, "--queries-per-input", 3],
    "harden": ["--steps", 2],
    "train": ["--epochs", 2],
}


def examples(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.S)


def commands(page):
    """Each of foolmeter's commands on the page, as its arguments."""
    lines = [
        line for language, text in examples(page) if language == "sh" for line in text.splitlines()
    ]
    return [shlex.split(line)[1:] for line in lines if line.startswith("foolmeter ")]


def run(cli, words):
    """As it stands, but for smaller budgets."""
    status, printed = cli(*words, *SMALL.get(words[0], []))
    assert status == 0, f"{words}\n{printed}"


@pytest.fixture
def desk(real_data, tmp_path, monkeypatch):
    """The current folder, with a recording and a photograph."""
    monkeypatch.chdir(tmp_path)
    Path("recordings").mkdir(), Path("photos").mkdir()
    shutil.copy(real_data / "eeg/raw/S001R04.edf", "recordings")
    shutil.copy(min((real_data / "images/train").glob("*.jpg")), "photos")
    return tmp_path


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for _, example in examples("docs/reference.md"):
        exec(example, names)
    assert (tmp_path / "audit/report.html").exists()
    assert names["adversarial"].shape == (8, 8, 166)


@pytest.mark.filterwarnings("ignore")
def test_the_recipes_run(desk, cli, server, monkeypatch):
    monkeypatch.setattr(
        foolmeter, "audit", partial(foolmeter.audit, queries=0, queries_per_input=3), raising=False
    )
    names = {}
    for language, text in examples("docs/recipes.md"):
        if language == "python":
            exec(text, names)
            server.model.logits = lambda x: names["pipeline"].predict_proba(x)
            continue
        for line in text.replace("http://localhost:8080/v2/models/eeg", server.url).splitlines():
            run(cli, shlex.split(line)[1:])
    assert len(list(desk.glob("audit-*/report.html"))) == 6
    assert list(desk.glob("fooled-photos/*.png")) and Path("results.csv").exists()


@pytest.mark.filterwarnings("ignore")
def test_the_commands_of_the_readme_and_the_defences_run(desk, real_data, cli):
    shutil.copy(real_data / "eeg/formats/S001R04-epo.fif", "held-out-epo.fif")
    x = torch.tensor(foolmeter.prepare("held-out-epo.fif")["X"])
    classes = len(set(foolmeter.prepare("held-out-epo.fif")["y"]))
    torch.onnx.export(Linear(x.shape[1:], classes), (x[:1],), "model.onnx", verbose=False)
    Path("my_model.py").write_text(
        "import numpy as np\npipeline = lambda x: np.where(x[:, 0, 0] > 0, 'left', 'right')"
    )
    np.savez("epochs.npz", **foolmeter.simulate_eeg(subjects=3, epochs=30, channels=3))
    for words in commands("README.md") + commands("docs/defences.md"):
        run(cli, words)
    assert [one["name"] for one in foolmeter.load_report("audit").results["defences"]] == [
        None,
        "hard.safetensors",
        "bandpass:8-30",
    ]


def test_the_reproduction_commands_ask_for_what_they_say(cli, monkeypatch):
    """They are run whole in test_reproduce.py, at the smoke size."""

    def stop(options, root):
        raise foolmeter.InputError(f"{options.paper} {options.size} {options.data}")

    monkeypatch.setattr("foolmeter.papers.reproduce.run_reproduction", stop)
    monkeypatch.setattr("foolmeter.api.opened", lambda folder: nullcontext(Store(folder)))
    printed = [cli(*words)[1] for words in commands("docs/reproducing.md")]
    assert printed == ["Error: eeg None ()", "Error: wgap small ('images/',)"]


@pytest.mark.filterwarnings("ignore")
def test_the_cluster_examples_run(eeg_model, eeg_file, cli, tmp_path, monkeypatch):
    """A script stands in for SLURM, and the page's audit for the full reproduction."""
    import dask
    import dask_jobqueue  # noqa: F401

    monkeypatch.chdir(tmp_path)
    shutil.copy(eeg_model, "model.safetensors"), shutil.copy(eeg_file, "epochs.npz")
    for name, script in {
        "sbatch": 'setsid bash -c "$(cat "$1")" >/dev/null 2>&1 &\necho $!',
        "scancel": "kill -- -$1",
    }.items():
        Path(name).write_text(f"#!/bin/bash\n{script}")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (words,) = commands("docs/workers.md")

    def audit_there(paper, scheduler, **options):
        run(cli, [scheduler if word.startswith("tcp:") else word for word in words])

    monkeypatch.setattr(foolmeter, "reproduce", audit_there, raising=False)
    loopback = {
        "jobqueue.slurm.scheduler-options": {
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        },
        "jobqueue.slurm.worker-extra-args": ["--host", "127.0.0.1", "--no-dashboard"],
    }
    with dask.config.set(loopback):
        exec(examples("docs/workers.md")[-1][1], {})
    assert (
        list(tmp_path.glob("audit/journal/*/runs/*/*.jsonl")) and Path("audit/report.html").exists()
    )


def test_the_reference_names_every_command_and_every_option_of_audit(cli):
    text, listing = (ROOT / "docs/reference.md").read_text(), cli("audit", "--help")[1]
    assert set(re.findall(r"--[a-z-]+", listing)) - {"--help"} <= set(
        re.findall(r"--[a-z-]+", text)
    )
    assert all(f"| `{one.callback.__name__} " in text for one in app.registered_commands)


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_no_dependency_has_an_upper_bound_that_could_downgrade_a_users_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = [one for name in extras.keys() - {"dev", "benchmarks"} for one in extras[name]]
    for requirement in project["dependencies"] + for_users:
        assert re.fullmatch(r"[\w-]+>=[\d.]+", requirement)
