"""Defence objects in an audit, and the user's own defences."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter import InputError
from foolmeter.defences import JPEG, AdversarialTraining, BandPass, Defence, Denoiser, RandomShift
from tests.toys import Signs, audit, problem, shards


@dataclass
class Quantise(Defence):
    step: float = 0.01

    def transform(self, x):
        return (x / self.step).round() * self.step


@dataclass
class Through(Defence):
    function: object

    def transform(self, x):
        return self.function(x)


def test_an_object_gives_what_its_name_gives():
    model, x, y = problem(count=20)
    data, objects = {"X": x, "y": y, "sfreq": 64}, [BandPass(4, 20.5), RandomShift(40)]
    named = audit(model, data, defence=["bandpass:4-20.5", "shift:40"])
    given = audit(model, data, defence=objects)
    assert [one.name for one in given.defences] == [None, "bandpass:4-20.5", "shift:40"]
    assert [one.verdicts for one in given.defences] == [one.verdicts for one in named.defences]


def test_harden_takes_an_object():
    model, x, y = problem(count=40)
    done = foolmeter.harden(model, (x, y), AdversarialTraining(loss="pgd"), steps=2, quiet=True)
    assert str(done.hardened.defence) == "adversarial:pgd" and done.before.clean.accuracy == 1


@pytest.mark.parametrize(
    "defence", [Quantise(), Through(lambda x: np.round(x.numpy(), 2))], ids=["torch", "numpy"]
)
def test_a_defence_that_hides_its_gradients_gives_no_false_comfort(defence):
    model = Signs()
    x, y = model.data(60)
    plain, defended = audit(model.module(), (x, y), defence=defence, eps=0.1).defences
    aware = defended.verdicts[0].aware
    assert aware.robust_balanced_accuracy <= model.true_robustness(x, y, 0.1) + 0.05
    assert aware.flip_rate == pytest.approx(plain.verdicts[0].worst.flip_rate, abs=0.05)


def test_settings_tell_two_of_a_class_apart_and_a_random_one_is_judged_by_votes():
    defences = [Quantise(0.01), Quantise(5), Through(lambda x: x + torch.randn_like(x))]
    report = audit(Signs(), Signs().data(40), defence=defences)
    fine, coarse, noisy = report.defences[1:]
    assert (fine.name, coarse.name) == ("Quantise(step=0.01)", "Quantise(step=5)")
    assert coarse.clean.accuracy < 0.9 < fine.clean.accuracy
    assert fine.single_query is None and noisy.single_query.flip_rate > 0


def test_a_defence_from_a_file_is_redone_when_the_file_changes(tmp_path):
    source = "from foolmeter.defences import Defence\nclass Gain(Defence):\n"
    source += "    def transform(self, x): return GAIN * x\nGAIN = "
    for gain, accuracy in [(1, 1), (-1, 0)]:
        (tmp_path / "mine.py").write_text(f"{source}{gain}")
        report = audit(
            Signs(), Signs().data(), defence=f"{tmp_path}/mine.py:Gain", out=tmp_path / "o"
        )
        assert report.defences[1].clean.accuracy == accuracy
        assert np.array_equal(shards(report, 0)["X"], shards(report, 1)["X"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Through(lambda x: 1 / 0), "defence Through failed, with ZeroDivisionError"),
        (lambda: Through(lambda x: x[:, :2]), "Through returned Tensor of shape 4×2×32"),
        (lambda: JPEG(0), "JPEG: quality must be a whole number from 1 to 100"),
        (lambda: JPEG(), "does not fit epochs"),
        (lambda: Denoiser(), "useless untrained"),
    ],
)
def test_a_faulty_defence_gets_an_error_that_names_it(make, message):
    with pytest.raises(InputError, match=message):
        audit(Signs(), Signs().data(), defence=make())
