"""Attack objects in an audit, and the user's own attacks."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter import InputError
from foolmeter.attacks import Attack, Noise, Search, Square
from tests.toys import Signs, audit, shards

SOURCE = """
    import torch
    from foolmeter.attacks import Search

    class RandomSigns(Search):
        def search(self, state):
            while len(rows := state.active()):
                noise = torch.randn(state.x[rows].shape, generator=state.rng)
                state.attempt(rows, SCALE * noise.sign() * state.radius(rows))

    SCALE = 1
    mine = RandomSigns(queries=20)
"""


@dataclass
class RandomSigns(Search):
    scale: float = 1.0

    def search(self, state):
        while len(rows := state.active()):
            noise = torch.randn(state.x[rows].shape, generator=state.rng)
            state.attempt(rows, self.scale * noise.sign() * state.radius(rows))


class Offset(Attack):
    def __init__(self, make):
        self.make = make

    def perturb(self, batch):
        return self.make(batch.x)


def test_an_audit_takes_objects_beside_names_and_several_settings_of_one_attack():
    model = Signs()
    attacks = [Square(queries=10), Square(queries=200), "noise", Noise(), RandomSigns()]
    report = audit(model, model.data(30), attack=attacks, eps=0.1, queries_per_input=50)
    frame = report.to_frame()
    names = ["square(queries=10)", "square(queries=200)", "noise", "RandomSigns"]
    assert frame["attack"].tolist() == names
    assert frame["flip_rate"][0] < frame["flip_rate"][1] <= report.worst_case[0].flip_rate
    assert [shards(report, run)["queries"].max() for run in range(4)] == [10, 200, 0, 50]
    assert report.runs[1].settings["queries"] == report.findings.threat.queries_per_input == 200
    assert report.queries_sent == model.rows <= report.findings.most_queries
    assert not report.runs[3].untested and "RandomSigns" in report.html()


def test_an_attack_is_reused_only_while_its_settings_and_code_are_the_same(tmp_path):
    model = Signs()

    def queries_spent(attack):
        before = model.rows
        audit(model, model.data(30), attack=attack, eps=0.02, out=tmp_path)
        return model.rows - before

    class Edited(RandomSigns):
        def search(self, state):
            super().search(state)

    Edited.__name__ = "RandomSigns"
    first = queries_spent(RandomSigns())
    assert first > 2000 > 500 > queries_spent(RandomSigns())
    assert queries_spent(RandomSigns(scale=0.5)) > 2000 and queries_spent(Edited()) > 2000


def test_the_command_takes_an_attack_from_a_file_and_workers_make_the_same(tmp_path, cli):
    x, y = Signs().data(30)
    np.savez(data := tmp_path / "data.npz", X=x, y=y)
    (tmp_path / "model.py").write_text("def model(x): return (x.sum((1, 2)) > 0) * 1")
    (file := tmp_path / "mine.py").write_text(textwrap.dedent(SOURCE))
    model, attacks = f"{tmp_path}/model.py:model", [f"{file}:mine", RandomSigns(scale=0.5)]
    status, printed = cli("audit", model, data, "--attack", attacks[0], "--out", tmp_path / "one")
    assert status == 0 and "RandomSigns" in printed
    shared = audit(model, data, attack=attacks, workers=1)
    assert np.array_equal(shards(foolmeter.load_report(tmp_path / "one"))["X"], shards(shared)["X"])
    assert shared.findings.ledger.per_input == sum(r.queries.per_input_total for r in shared.runs)

    file.write_text(file.read_text().replace("SCALE = 1", "SCALE = 0.5"))
    again = audit(model, data, attack=f"{file}:mine", out=tmp_path / "one")
    assert again.runs[0].distortion.linf == pytest.approx(again.runs[0].eps / 2, rel=1e-3)


def test_an_attack_that_overspends_or_passes_eps_is_stopped():
    class Greedy(Search):
        def search(self, state):
            rows = torch.arange(len(state.x))
            state.x += 100
            state.x -= 100
            while True:
                state.ask(rows, 50 * torch.randn(state.x.shape, generator=state.rng))

    def in_place(x):
        return x.mul_(-9)

    model = Signs()
    x, y = model.data(30)
    report = audit(model, (x, y), attack=[Greedy(queries=7), Offset(in_place)], eps=0.01)
    assert model.rows == report.queries_sent <= report.findings.most_queries
    for run in (0, 1):
        made = shards(report, run)
        assert np.abs(made["X"] - x).max() <= 0.01 + 1e-6 and made["queries"].max() <= 7
    assert report.robust_balanced_accuracy >= model.true_robustness(x, y, 0.01)


class WrongRows(Search):
    def search(self, state):
        state.attempt(state.active(), state.x[:, :1])


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (Offset(lambda x: 1 / 0), r"Offset failed at line \d+ of test_own.*ZeroDivisionError"),
        (Offset(lambda x: x[:, 0]), "Offset returned Tensor of shape 30×32. .* 30×4×32"),
        (Offset(lambda x: None), "Offset returned NoneType"),
        (Offset(lambda x: x + 0.1), "Offset seems to return the perturbed inputs"),
        (WrongRows(), r"WrongRows failed .* shape \(30, 1, 32\)"),
        (Attack(), "must implement perturb"),
        (Offset, "Offset failed.*make"),
        (len, "derives from foolmeter.attacks.Attack"),
        ("absent.py:mine", "attack file absent.py does not exist"),
    ],
)
def test_a_faulty_attack_gets_an_error_that_names_it(attack, message):
    with pytest.raises(InputError, match=message):
        audit(Signs(), Signs().data(30), attack=attack)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_an_attack_that_changes_nothing_never_passes_the_gate(value):
    idle = Offset(lambda x: np.full(x.shape, value))
    report = audit(Signs(), Signs().data(30), attack=idle, fail_under=0.1)
    assert report.passed is False and "no perturbation" in report.findings.inconclusive
