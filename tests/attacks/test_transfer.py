import numpy as np
import pytest
import torch
from torch import nn

import foolmeter
from foolmeter import InputError
from foolmeter.attacks import Transfer
from foolmeter.attacks.ascent import Ascent, Goal
from foolmeter.attacks.feature_goal import MiddleFeatures
from foolmeter.attacks.resources import Surrogate
from foolmeter.attacks.transforms import crop_around, vary_small_image
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import Domain
from foolmeter.core.streams import stream
from foolmeter.data.load import load_data
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading
from tests.toys import audit, problem, shards

SHAPE = 3, 72, 80


class Tokens(nn.Module):
    def forward(self, x):
        return x.flatten(2).transpose(1, 2)


def network(kind, x):
    """A seeded network whose two scores are level on the average image."""
    torch.manual_seed(0)
    stem = [nn.Conv2d(3, 8, 4, 4), nn.ReLU(inplace=True)]
    convolutions = [nn.Conv2d(8, 8, 3), nn.ReLU(inplace=True), nn.Conv2d(8, 8, 3), nn.ReLU()]
    layers = {
        "any size": [*stem, *convolutions, nn.AdaptiveAvgPool2d(1)],
        "one size": [*stem, *convolutions, nn.AvgPool2d(7)],
        "tokens": [*stem, Tokens(), nn.Linear(8, 64), nn.GELU(), nn.Linear(64, 64)],
    }[kind]
    body = nn.Sequential(*layers, nn.Flatten())
    found = body(torch.as_tensor(x)).detach()
    head = nn.Linear(found.shape[1], 2)
    head.bias.data -= head(found).mean(0).detach()
    return nn.Sequential(*body, head).eval()


@pytest.mark.parametrize("kind", ["any size", "one size", "tokens"])
def test_moving_the_middle_features_fools_any_kind_of_network_without_a_layer_being_named(kind):
    x = problem(SHAPE, count=8)[1]
    model = network(kind, x)
    own = Surrogate(kind, kind, model, lambda scores: scores.log_softmax(1), True)
    assert MiddleFeatures.of(own, torch.from_numpy(x)).any_size == (kind == "any size")
    result = Transfer()(model, x, surrogate=model, eps="16/255", quiet=True)
    assert result.fooled.all()
    assert np.abs(result.adversarial - x).max() <= 16.001 / 255
    assert all(weight.grad is None for weight in model.parameters())


def test_a_surrogate_without_blocks_is_climbed_by_its_scores():
    model, x, _ = problem(SHAPE, count=8)
    own = Surrogate("linear", "linear", model, lambda scores: scores, True)
    assert MiddleFeatures.of(own, torch.from_numpy(x)) is None
    assert Transfer()(model, x, surrogate=model, eps="32/255", quiet=True).fooled.mean() > 0.7


def test_it_starts_from_a_generator_with_its_aim_and_is_not_resumed_from_a_run_without(tmp_path):
    model, x, y = problem((3, 16, 16), count=6)
    blind = nn.Sequential(nn.Flatten(), nn.Linear(768, 2))
    blind[1].weight.data[:, 1:] = 0
    generator = foolmeter.train_generator(x, model, steps=2, quiet=True)

    def made(**options):
        report = audit(model, (x, y), attack="transfer", surrogate=blind, out=tmp_path, **options)
        return shards(report)["X"][:, 1:] / 255

    np.testing.assert_allclose(made(), x[:, 1:], atol=1e-6)
    np.testing.assert_allclose(made(generator=generator), generator(x)[:, 1:], atol=1e-6)
    np.testing.assert_allclose(made(generator=generator, target="1"), x[:, 1:], atol=1e-6)


def test_at_32_pixels_it_is_as_strong_as_plain_momentum(real_data):
    x = load_data(real_data / "small/cifar200.npz").read(range(32))
    own, model = (
        load_model(f"{real_data}/small/networks.py:resnet{depth}", Loading(torch.device("cpu")))
        for depth in (20, 32)
    )
    bound, goal = Constraint(Domain(3, 2), "linf", 4 / 255), Goal(own, own(x).argmax(1))
    plain = bound.settle(x, Ascent(10, 0.1, momentum=1.0)([goal], x, bound, stream()))
    rival = (model(plain).argmax(1) != model(x).argmax(1)).float().mean()
    result = Transfer()(model.network, x, surrogate=own.network, eps="4/255", quiet=True)
    assert result.fooled.mean() >= rival > 0.3


def test_small_images_are_only_shifted():
    x, seen = torch.rand(1, 3, 32, 32), set()
    for seed in range(20):
        middle = vary_small_image(x, stream(seed))[..., 2:-2, 2:-2]
        shifts = [(a, b) for a in range(5) for b in range(5)]
        (shift,) = [(a, b) for a, b in shifts if middle.equal(x[..., a : a + 28, b : b + 28])]
        seen.add(shift)
    assert len(seen) > 8


def test_a_crop_holds_the_region_that_its_map_points_to():
    x, shares = torch.zeros(2, 1, 120, 240), torch.zeros(2, 1, 12, 12)
    x[0, 0, :10, 220:] = x[1, 0, 60:70, 40:60] = shares[0, 0, 0, 11] = shares[1, 0, 6, 2] = 1
    crops = crop_around(x, shares, 48, stream())
    assert crops.shape == (2, 1, 48, 48) and crops.sum((1, 2, 3)).tolist() == [200, 200]


def test_a_bad_setting_is_refused():
    with pytest.raises(InputError, match="Transfer: probes"):
        Transfer(probes=0)
