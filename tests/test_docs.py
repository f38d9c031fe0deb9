import re
import tomllib
from pathlib import Path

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


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_no_dependency_has_an_upper_bound_that_could_downgrade_a_users_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"] + project["optional-dependencies"]["timm"]:
        assert re.fullmatch(r"[\w-]+>=[\d.]+", requirement)
