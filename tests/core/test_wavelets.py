import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st

from foolmeter import InputError
from foolmeter.core.subspaces import Level
from foolmeter.core.wavelets import decompose, energy_by_level, max_level, reconstruct

WAVELETS = ["haar", "db2", "db3", "db8", "sym4", "coif1"]


@st.composite
def batches(draw):
    wavelet = draw(st.sampled_from(WAVELETS))
    least = 2 * pywt.Wavelet(wavelet).dec_len
    sides = draw(st.lists(st.integers(least, least + 50), min_size=1, max_size=2))
    x = torch.randn(2, 2, *sides, generator=torch.Generator().manual_seed(sum(sides))).double()
    return x, draw(st.integers(1, max_level(sides, wavelet))), wavelet


@pytest.mark.parametrize("wavelet", WAVELETS)
def test_coefficients_equal_pywavelets(wavelet):
    signal, image = torch.randn(2, 3, 128).double(), torch.randn(1, 2, 64, 96).double()
    for x, transform in ((signal, pywt.wavedec), (image, pywt.wavedec2)):
        ours = decompose(x, 2, wavelet)
        approximation, *details = transform(x.numpy(), wavelet, "periodization", level=2)
        np.testing.assert_allclose(ours.approximation, approximation, atol=1e-9)
        for own, theirs in zip(ours.details, reversed(details), strict=True):
            bands = np.stack(theirs, axis=2) if x.ndim == 4 else theirs
            np.testing.assert_allclose(own, bands.reshape(own.shape), atol=1e-9)


@pytest.mark.parametrize("sides", [(299, 299), (25, 31), (251,)])
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_odd_sizes_come_back_with_no_shift(sides, levels):
    x = torch.rand(1, 3, *sides)
    torch.testing.assert_close(reconstruct(decompose(x, levels)), x, atol=1e-5, rtol=0)


@given(batches())
def test_theorem_1_a_change_of_details_has_the_same_norm_and_spares_the_approximation(case):
    x, level, wavelet = case
    parts = decompose(x, level, wavelet)
    change = torch.randn_like(parts.details[-1])
    parts.details[-1] = parts.details[-1] + change
    adversarial = reconstruct(parts, wavelet)
    assert float((adversarial - x).norm()) == pytest.approx(float(change.norm()))
    torch.testing.assert_close(
        decompose(adversarial, level, wavelet).approximation, parts.approximation
    )


@given(batches())
def test_a_level_is_an_orthogonal_projection(case):
    x, level, wavelet = case
    kept = Level(level, wavelet)(x)
    torch.testing.assert_close(Level(level, wavelet)(kept), kept)
    assert float(((x - kept) * kept).sum()) == pytest.approx(0, abs=1e-6)
    energy = energy_by_level(x, level, wavelet)[:, level - 1]
    torch.testing.assert_close(kept.square().flatten(1).sum(1), energy)


def test_the_transform_is_differentiable():
    x = torch.randn(1, 1, 13, 14, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(Level(2), x)


@pytest.mark.parametrize(
    ("wavelet", "message"),
    [
        ("db8", "largest valid level is 0"),
        ("db2", "is 1"),
        ("bior2.2", "not orthogonal"),
        ("x", "Unknown"),
    ],
)
def test_an_impossible_transform_is_refused(wavelet, message):
    with pytest.raises(InputError, match=message):
        decompose(torch.rand(1, 3, 8, 8), 3, wavelet)
