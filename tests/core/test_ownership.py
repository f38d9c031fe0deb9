"""No command destroys a user's file or its own input, and damage to our own gives no traceback."""

import json
import shutil

import mne
import numpy as np
import pytest

import foolmeter
from tests.toys import Signs, audit, problem, shards

X, Y = DATA = Signs().data(count=40)
SQUARE = {"attack": "square", "access": "scores", "eps": 0.5, "queries_per_input": 10}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    data = {"X": X, "y": Y, "sfreq": 32, "unit": "uV"}
    foolmeter.prepare(data, folder / "data.npz")
    foolmeter.train("eegnet", folder / "data.npz", folder / "m.safetensors", epochs=1, quiet=True)
    audit(Signs(), folder / "data.npz", out=folder / "audit", **SQUARE)
    return folder


@pytest.fixture
def here(finished, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


COMMANDS = {
    "out.npz": "prepare data.npz",
    "out.safetensors": "train eegnet data.npz --epochs 1",
    "generator.safetensors": "generator data.npz --surrogate m.safetensors --steps 1",
    "hard.safetensors": "harden m.safetensors data.npz --defence bandpass:1-10",
    "out.csv": "export audit",
    "inputs.csv": "export audit --per-input",
    "out-epo.fif": "export audit",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_our_own_output_is_replaced_and_a_users_file_is_not(cli, here, name):
    command = [*COMMANDS[name].split(), "--out", name]
    assert cli(*command)[0] == cli(*command)[0] == 0
    if name.endswith(".npz"):
        np.savez(name, X=X)
    elif name.endswith(".fif"):
        epochs = mne.EpochsArray(X, mne.create_info(4, 32), verbose="error")
        epochs.save(name, overwrite=True, verbose="error")
    else:
        (here / name).write_text("attack,notes\nsquare,my own\n")
    own = (here / name).read_bytes()
    status, text = cli(*command)
    assert (status, (here / name).read_bytes()) == (2, own) and "not be overwritten" in text


@pytest.mark.parametrize(
    "command",
    [
        "prepare data.npz --out data.npz",
        "prepare d*.npz --out audit/../data.npz",
        "prepare link.npz --out data.npz",
        "harden m.safetensors data.npz --defence bandpass:1-10 --out m.safetensors",
        "generator data.npz --surrogate m.safetensors --steps 1 --out m.safetensors",
        "harden my.py:model data.npz --defence bandpass:1-10 --out m.safetensors",
        "export audit --out data.npz",
    ],
)
def test_no_command_replaces_one_of_its_inputs(cli, here, command):
    (here / "link.npz").symlink_to("data.npz")
    (here / "my.py").write_text(
        "import foolmeter\nmodel = foolmeter.load_classifier('m.safetensors')"
    )
    before = [(here / name).read_bytes() for name in ("data.npz", "m.safetensors")]
    assert cli(*command.split())[0] == 2
    assert [(here / name).read_bytes() for name in ("data.npz", "m.safetensors")] == before


def test_an_export_that_was_audited_is_not_replaced_by_its_own_export(cli, here):
    assert cli("export", "audit", "--out", "fooled-epo.fif")[0] == 0
    audit(lambda x: Signs()(1e6 * x), "fooled-epo.fif", out="again", **SQUARE | {"eps": "1sd"})
    assert cli("export", "again", "--out", "fooled-epo.fif")[0] == 2


@pytest.mark.parametrize("name", ["report.html", "results.json", ".lock"])
def test_a_users_file_in_the_way_of_an_audit_is_kept_before_any_query(cli, here, name):
    (here / name).write_text('{"my": "own"}')
    model = Signs()
    with pytest.raises(foolmeter.InputError, match="not be overwritten"):
        audit(model, DATA, out=here)
    assert name == ".lock" or cli("report", "audit", "--out", here)[0] == 2
    assert model.rows == 0 and (here / name).read_text() == '{"my": "own"}'


def test_other_files_in_an_audits_folder_are_left_alone(here):
    names = ["downloads/.thesis.20240101.part", "runs/.notes.12345678.part", "journal/2024.md"]
    for name in names:
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).write_text("mine")
    audit(Signs(), DATA, out=here)
    assert all((here / name).read_text() == "mine" for name in names)


@pytest.mark.parametrize("out", ["epochs/audit", "epochs"])
def test_an_audits_output_within_the_data_is_not_read_as_data(here, out):
    (here / "epochs").mkdir()
    np.savez("epochs/one.npz", X=X, y=Y)
    first = audit(Signs(), "epochs", out=out, **SQUARE)
    first.export(f"{out}/runs.csv"), first.export(f"{out}/fooled-epo.fif")
    assert audit(Signs(), "epochs", out=out, **SQUARE).runs == first.runs


def flip_a_byte(content):
    middle = len(content) // 2
    return content[:middle] + b"\xff" + content[middle + 1 :]


DAMAGE = [lambda content: b"", lambda content: content[: len(content) // 2], flip_a_byte]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["runs/*/*.npz", "tasks/*.npz", "journal/**/*.jsonl"])
def test_damaged_work_is_redone(cli, here, pattern, damage):
    before = shards(foolmeter.load_report("audit"))
    for path in here.glob(f"audit/{pattern}"):
        path.write_bytes(damage(path.read_bytes()))
    for command in ("report audit --out page", "export audit --out fooled-epo.fif"):
        assert cli(*command.split())[0] in (0, 2)
    after = shards(audit(Signs(), "data.npz", out="audit", **SQUARE))
    assert all(np.array_equal(before[name], after[name]) for name in ("X", "status", "queries"))


def test_a_stray_byte_in_a_journal_hides_no_query(tmp_path):
    model = Signs()
    audit(model, DATA, out=tmp_path, **SQUARE)
    for path in tmp_path.glob("journal/*/runs/*/*.jsonl"):
        path.write_bytes(flip_a_byte(path.read_bytes()) + b"\x80")
    assert audit(model, DATA, out=tmp_path, **SQUARE).queries_sent == model.rows


@pytest.mark.parametrize("key", ["runs", "clean", "threat", "ledger", "classes", None])
def test_damaged_results_give_status_2_and_an_audit_makes_them_anew(cli, here, key):
    file = here / "audit/results.json"
    results = {name: part for name, part in json.loads(file.read_text()).items() if name != key}
    file.write_text(json.dumps(results, indent=1)[: None if key else 500])
    assert cli("report", "audit", "--out", "page")[0] == 2
    assert cli("export", "audit", "--out", "out-epo.fif")[0] in (0, 2)
    assert key == "clean" or audit(Signs(), "data.npz", out="audit", **SQUARE).runs


def test_any_names_survive_an_export_as_epochs(tmp_path):
    data = {"X": X, "y": Y, "class_names": ["左手", "a:b;é"], "ch_names": ["额", "顶", "µ", "Cz"]}
    path = audit(Signs(), data, **SQUARE).export(tmp_path / "out-epo.fif")
    epochs = mne.read_epochs(path, verbose="error")
    assert set(epochs.metadata["y"]) == {"左手", "a:b;é"} and len(epochs.event_id) == 2
    assert [name.encode().decode("unicode_escape") for name in epochs.ch_names] == data["ch_names"]


def test_a_comparison_shows_names_and_no_paths(cli, here):
    shutil.copytree("audit", "other/audit")
    assert cli("report", here / "audit", here / "other/audit", "--out", "both")[0] == 0
    page = (here / "both/report.html").read_text()
    assert str(here) not in page and "1. audit" in page and "2. audit" in page


def test_a_defence_may_be_any_model(here, server):
    (here / "my.py").write_text("from tests.toys import Linear\nmodel = Linear((3, 64))")
    model, x, y = problem(count=20)
    report = audit(model, (x, y), defence=["my.py:model", server.url])
    assert [one["name"] for one in report.results["defences"]] == [None, "my.py:model", server.url]
