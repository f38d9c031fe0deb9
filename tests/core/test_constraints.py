import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from foolmeter import InputError
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import ssim
from foolmeter.core.domain import Domain
from foolmeter.core.eps import constraint_for
from foolmeter.core.streams import stream
from foolmeter.core.subspaces import Band, Channels, Level
from foolmeter.data.load import load_data

SIGNAL, IMAGE = Domain(3, 1, sfreq=64), Domain(3, 2)
norms, seeds = st.sampled_from(["linf", "l2"]), st.integers(0, 1000)


@given(norms, st.booleans(), st.floats(1e-3, 1), st.sampled_from([1e-6, 1, 1e4]), seeds)
def test_a_settled_signal_is_within_eps_in_any_unit(norm, relative, eps, scale, seed):
    x, change = scale * torch.randn(2, 4, 3, 50, generator=stream(seed))
    constraint = Constraint(SIGNAL, norm, eps if relative else eps * scale, relative)
    found = constraint.settle(x + 30 * scale, 9 * change).double() - (x + 30 * scale).double()
    assert (constraint.size(found) <= constraint.radius(x + 30 * scale) * (1 + 1e-5)).all()


@given(norms, st.booleans(), st.floats(1 / 255, 0.3), st.booleans(), seeds)
def test_a_settled_image_is_8_bit_and_within_eps(norm, relative, eps, by_level, seed):
    x = torch.randint(256, (2, 3, 13, 17), generator=stream(seed)) / 255
    constraint = Constraint(IMAGE, norm, eps, relative, subspaces=(Level(1),) * by_level)
    adversarial = constraint.settle(x, torch.randn(x.shape, generator=stream(seed, 1)))
    levels = adversarial * 255
    assert (levels - levels.round()).abs().max() < 1e-3
    assert levels.min() >= 0 and levels.max() <= 255
    assert (constraint.size(adversarial - x) <= constraint.radius(x) * (1 + 1e-5)).all()


@pytest.mark.parametrize("rms", [0.4, 1.5, 6.4])
def test_rounding_to_8_bits_does_not_waste_an_l2_budget(rms):
    x = torch.full((1, 3, 64, 64), 128 / 255)
    constraint = Constraint(IMAGE, "l2", rms / 255 * x.numel() ** 0.5)
    size = constraint.size(constraint.settle(x, constraint.draw(x, stream(0))) - x)
    assert 0.98 * constraint.eps < float(size) <= constraint.eps


@given(norms, seeds)
def test_projection_keeps_band_and_channels_and_leaves_an_allowed_change_alone(norm, seed):
    x, change = torch.randn(2, 4, 3, 64, generator=stream(seed))
    limits = Band(8, 20, 64), Channels((0, 2), ("a", "c"))
    constraint = Constraint(SIGNAL, norm, 0.1, subspaces=limits)
    once = constraint.project(x, change)
    spectrum = torch.fft.rfft(once).abs()
    assert spectrum[..., :8].max() < 1e-5 and spectrum[..., 21:].max() < 1e-5
    assert not once[:, 1].any()
    assert 0.05 < constraint.size(once).min() <= constraint.size(once).max() <= 0.1 * (1 + 1e-6)
    torch.testing.assert_close(constraint.project(x, once), once, atol=1e-6, rtol=0)


def test_jitter_rolls_each_perturbation_by_no_more_than_its_limit():
    pulse = torch.zeros(200, 1, 32)
    pulse[..., 16] = 1
    landed = Constraint(SIGNAL, "linf", 1, jitter=3).land(pulse, stream(0))
    assert set(landed.argmax(2).flatten().tolist()) == set(range(13, 20))


def signals(unit, scale):
    x = np.tile(np.float32([-10, 10]), (4, 2, 8)) * scale
    return load_data({"X": x, "unit": unit})


@pytest.mark.parametrize(
    ("text", "norm", "unit", "scale", "eps"),
    [
        ("0.5", "linf", "uV", 1, 0.5),
        ("1/4", "linf", None, 1, 0.25),
        ("0.1sd", "linf", None, 1, 1),
        (" 1e-1 SD", "linf", None, 1, 1),
        ("2uV", "linf", "µV", 1, 2),
        ("2 µV", "linf", "volts", 1e-6, 2e-6),
        ("0.002mV", "linf", "microvolts", 1, 2),
        ("3", "l2", None, 1, 3),
        ("0.1sd", "l2", None, 1, 32**0.5),
        ("2uV", "l2", "uV", 1, 2 * 32**0.5),
        ("5%", "l2", None, 1, 0.05),
    ],
)
def test_every_spelling_of_eps(text, norm, unit, scale, eps):
    constraint = constraint_for(text, norm, signals(unit, scale))
    assert (constraint.eps, constraint.relative) == (pytest.approx(eps), "%" in text)


@pytest.mark.parametrize(
    ("text", "unit", "message"),
    [
        ("0.1", "V", r"standard deviation of 1e-05 V.*0\.1sd or 1uV"),
        ("1uV", None, "no voltage unit"),
        ("0", "V", "above zero"),
        ("1/0", "V", "above zero"),
        ("-1", "V", "Cannot read"),
        ("0,1sd", "V", "Cannot read"),
        ("nan", "V", "Cannot read"),
    ],
)
def test_an_eps_that_cannot_be_meant_is_refused(text, unit, message):
    with pytest.raises(InputError, match=message):
        constraint_for(text, "linf", signals(unit, 1e-6))


@pytest.mark.parametrize(("text", "message"), [("0.5/255", "under 1/255"), ("8", "write 8/255")])
def test_an_eps_that_no_image_can_take_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        constraint_for(text, "linf", load_data(np.zeros((1, 3, 8, 8), np.uint8)))


def test_ssim_is_1_for_equal_images_and_falls_with_noise():
    x = torch.linspace(0, 1, 32).expand(1, 3, 32, 32)
    values = [float(ssim(x, x + size * torch.randn_like(x))) for size in (0, 0.02, 0.2)]
    assert values[0] == pytest.approx(1, abs=1e-4)
    assert 1 > values[1] > 0.7 > values[2]
