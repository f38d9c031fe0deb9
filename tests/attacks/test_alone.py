"""An attack that is called by itself, on a model and an array."""

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter import InputError, ModelError
from foolmeter.attacks import FGSM, Guided, Noise, RayS, Square, Synthesis, WhiteBox
from foolmeter.attacks.registry import ATTACKS
from tests.toys import Linear, Signs, audit, problem, shards


@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_runs_alone_and_makes_what_it_makes_in_an_audit(name, tmp_path, monkeypatch):
    model, x, _ = problem(count=30)
    attack, x, pool = ATTACKS[name], x[:10], x[10:]
    options = {"eps": 0.1, "pool": pool, "surrogate": Linear(x.shape[1:]), "seed": 3}
    if "generator" in attack.needs:
        means = {"method": name, "steps": 2, "quiet": True}
        options["generator"] = foolmeter.train_generator(x, options["surrogate"], **means)
    if hasattr(attack, "queries"):
        few = {"setup_queries": 16} if name == "guided" else {}
        attack = type(attack)(**vars(attack) | {"queries": 16} | few)
    audited = shards(audit(model, x, attack=attack, **options))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = attack(model, x, **options)
    assert not list(tmp_path.iterdir())
    assert np.array_equal(result.adversarial, audited["X"])
    assert np.array_equal(result.queries, audited["queries"])
    assert np.abs(result.adversarial - x).max() <= 0.1 + 1e-6
    assert result.fooled.tolist() == (model.labels(result.adversarial) != model.labels(x)).tolist()


def test_queries_is_each_attacks_own_kind_of_budget():
    model = Signs()
    x, _ = model.data(60)
    searched = Square(queries=300)(model, x[:20], eps=0.02)
    assert searched.queries.max() == 300 and searched.setup_queries == 0
    learnt = Synthesis(queries=40, architecture="shallow")(
        problem()[0], problem()[1][:5], pool=problem()[1][5:]
    )
    assert learnt.setup_queries == 40 and learnt.queries.tolist() == [1] * 5
    guided = Guided(queries=5, setup_queries=0)(model, x, eps=0.01)
    assert (guided.queries.max(), guided.setup_queries) == (5, 0)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: torch.from_numpy(x),
        lambda x: (x * 255).round().astype(np.uint8),
        lambda x: (x * 255).round().astype(np.uint8).transpose(0, 2, 3, 1),
        lambda x: x.transpose(0, 2, 3, 1),
    ],
)
def test_images_come_back_in_the_layout_and_type_that_they_were_given_in(convert):
    model, x, _ = problem((3, 8, 12), count=5)
    given = convert(x)
    made, given = WhiteBox()(model, given, eps="4/255").adversarial, np.asarray(given)
    assert (made.shape, made.dtype) == (given.shape, given.dtype)
    level = 1 if given.dtype == np.uint8 else 1 / 255
    assert np.abs(made.astype(float) - given).max() == pytest.approx(4 * level, rel=1e-4)


def test_with_a_target_only_that_class_counts_as_fooled():
    model, x, _ = problem(classes=4, count=40)
    result = Noise()(model, x, eps=2, target=1)
    assert result.fooled.tolist() == (model.labels(result.adversarial) == 1).tolist()
    assert ((result.after != result.before) & ~result.fooled).any()


def test_one_epoch_and_labels_that_are_words():
    model, x, _ = problem(count=1)
    names = np.array(["left", "right"])
    result = RayS()(lambda batch: names[model.labels(batch)], x, pool=-x, eps=1, classes=names)
    assert result.fooled.all() and result.classes == ("left", "right")


def test_a_class_that_no_clean_input_showed_is_asked_for_and_not_taken_as_held():
    x = np.ones((3, 2, 16), dtype=np.float32) + np.arange(16) / 100
    with pytest.raises(ModelError, match="classes="):
        Noise()(lambda batch: 7 * (batch != x[0].astype(np.float32)).any((1, 2)), x, eps=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x: Square(queries=-1), "Square: queries must be a whole number"),
        (lambda m, x: Synthesis(noise="pink"), "white, band, literal"),
        (lambda m, x: WhiteBox(steps=0.5), "WhiteBox: steps"),
        (lambda m, x: Square(queries=1)(m, x), "at least 2"),
        (lambda m, x: Square()(m.labels, x), "returns labels only"),
        (lambda m, x: Square()(m, x, access="labels"), "needs the model's scores"),
        (lambda m, x: FGSM()(m, x), "surrogate"),
        (lambda m, x: Noise()(m, x, eps=[0.1, 0.2]), "one eps"),
        (lambda m, x: Noise()(m, x, epsilon=0.1), "You may mean: eps"),
    ],
)
def test_bad_settings_and_missing_means_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*problem(count=4)[:2])
