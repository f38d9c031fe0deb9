import re
import shlex
import shutil
import tomllib
from functools import partial
from pathlib import Path

import pytest

import foolmeter

ROOT = Path(__file__).parent.parent


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference.md").read_text(), re.S
    ):
        exec(example, names)
    assert (tmp_path / "audit/report.html").exists()
    assert names["adversarial"].shape == (8, 8, 166)


@pytest.mark.filterwarnings("ignore")
def test_the_recipes_run(real_data, cli, server, tmp_path, monkeypatch):
    """As they stand, but for smaller budgets, and with a stand-in for the server."""
    monkeypatch.chdir(tmp_path)
    Path("recordings").mkdir(), Path("photos").mkdir()
    shutil.copy(real_data / "eeg/raw/S001R04.edf", "recordings")
    for photo in sorted((real_data / "images/train").glob("*.jpg"))[:1]:
        shutil.copy(photo, "photos")
    monkeypatch.setattr(
        foolmeter, "audit", partial(foolmeter.audit, queries=0, queries_per_input=3), raising=False
    )
    names = {}
    for language, text in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S
    ):
        if language == "python":
            exec(text, names)
            server.model.logits = lambda x: names["pipeline"].predict_proba(x)
            continue
        for line in text.replace("http://localhost:8080/v2/models/eeg", server.url).splitlines():
            words = shlex.split(line)[1:]
            small = ["--queries", 0, "--queries-per-input", 3] * (words[0] == "audit")
            status, printed = cli(*words, *small)
            assert status == 0, f"{line}\n{printed}"
    assert len(list(tmp_path.glob("audit-*/report.html"))) == 6
    assert list(tmp_path.glob("fooled-photos/*.png")) and Path("results.csv").exists()


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_no_dependency_has_an_upper_bound_that_could_downgrade_a_users_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = [one for name in extras.keys() - {"dev", "benchmarks"} for one in extras[name]]
    for requirement in project["dependencies"] + for_users:
        assert re.fullmatch(r"[\w-]+>=[\d.]+", requirement)
