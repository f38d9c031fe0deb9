"""Each defence by itself, and the verdicts of an audit behind it."""

import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.signal import butter, sosfiltfilt

from foolmeter import InputError, load_report
from foolmeter.core.streams import seeded, stream
from foolmeter.data.load import load_data
from foolmeter.defences.alignment import Alignment
from foolmeter.defences.comdefend import ComDefendNetwork
from foolmeter.defences.dunet import DUNET
from foolmeter.defences.layers import BandPassLayer, JPEGLayer, RandomizationLayer
from tests.toys import Linear, audit, problem, shards


def size_of(network):
    return sum(weight.numel() for weight in network.parameters())


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_equals_pillows_round_trip(channels):
    pixels = np.random.default_rng(0).integers(256, size=(19, 33, channels), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels.squeeze()).save(file, "JPEG", quality=60)
    found = JPEGLayer(60)(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
    assert np.array_equal((255 * found[0]).round().permute(1, 2, 0).squeeze(), Image.open(file))


def test_randomization_pads_with_grey_draws_for_each_image_and_repeats_under_a_seed():
    x = torch.ones(4, 3, 100, 60)
    with seeded(stream(1)):
        first = RandomizationLayer()(x)
    with seeded(stream(1)):
        assert torch.equal(RandomizationLayer()(x), first)
    assert first.shape == x.shape and float(first.min()) == pytest.approx(0.5)
    assert len({one.numpy().tobytes() for one in first}) == 4
    assert (first.mean((1, 2, 3)) > 0.5 + 0.5 * 0.85).all()


def test_the_band_pass_is_scipys():
    x = torch.randn(2, 3, 200, generator=stream(0))
    wanted = sosfiltfilt(
        butter(4, [8, 30], "bandpass", fs=128, output="sos"), x.numpy(), padlen=199
    )
    assert BandPassLayer(8, 30, 128, 200)(x).numpy() == pytest.approx(wanted, abs=1e-4)


def test_the_published_sizes_are_as_published():
    assert size_of(ComDefendNetwork(3, small=False)) == pytest.approx(1.57e6, rel=0.01)
    network = DUNET([0.5] * 3, [0.5] * 3, axes=2, small=False)
    snapshots = [*network.down, *network.up]
    assert [snapshot[0].in_channels for snapshot in snapshots] == [
        3,
        64,
        128,
        256,
        256,
        512,
        512,
        384,
        192,
    ]
    assert [snapshot[0].out_channels for snapshot in snapshots] == [
        64,
        128,
        256,
        256,
        256,
        256,
        256,
        128,
        64,
    ]
    assert [len(snapshot) // 3 for snapshot in snapshots] == [2, 3, 3, 3, 3, 3, 3, 3, 2]


@given(st.lists(st.integers(5, 70), min_size=1, max_size=2))
def test_an_untrained_denoiser_changes_nothing_at_any_size(sides):
    x = torch.rand(1, 3, *sides)
    assert torch.equal(DUNET([0.5] * 3, [0.2] * 3, len(sides), small=True).eval()(x), x)


def test_comdefend_codes_12_bits_a_pixel_treats_tiles_apart_and_passes_gradients():
    network, x = (
        ComDefendNetwork(3, small=True).eval(),
        torch.rand(2, 3, 45, 70, requires_grad=True),
    )
    code = network.code(x[..., :32, :32])
    assert code.shape == (2, 12, 32, 32) and set(code.unique().tolist()) == {0, 1}
    whole = network(x)
    assert whole.shape == x.shape
    assert torch.allclose(whole[1:, :, :32, 32:64], network(x[1:, :, :32, 32:64]), atol=1e-5)
    assert torch.autograd.grad(whole.sum(), x)[0].ne(0).float().mean() > 0.9


def test_alignment_whitens_each_subject_without_being_told_which():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.standard_normal((3, 4, 4)) + 3 * np.eye(4), 20, 0) @ rng.standard_normal(
        (60, 4, 200)
    )
    data, alignment = load_data({"X": x, "subject": np.repeat(list("abc"), 20)}), Alignment(4, 3)
    alignment.calibrate(data)
    for part in alignment(data.read(np.arange(60))).split(20):
        covariance = (part @ part.mT).mean(0)
        assert torch.allclose(covariance / covariance.diag().mean(), torch.eye(4), atol=0.05)


def signals(count=80):
    model, x, y = problem(count=count)
    return model, {"X": x, "y": y, "sfreq": 64}


def test_the_unaware_attackers_inputs_are_judged_again_and_the_worse_verdict_leads(tmp_path):
    model, data = signals()
    attacks = {"attack": ["fgsm", "noise"], "surrogate": Linear((3, 64)), "eps": "0.05sd"}
    report = audit(model, data, defence="bandpass:6-20", out=tmp_path, **attacks)
    kinds = [(run.attack, run.defence, run.aware) for run in report.runs]
    behind = [("fgsm", False), ("noise", False), ("fgsm", True)]
    assert kinds == [("fgsm", None, None), ("noise", None, None)] + [
        (a, "bandpass:6-20", b) for a, b in behind
    ]
    bare, replayed, front = shards(report, 0), shards(report, 2), BandPassLayer(6, 20, 64, 64)
    assert np.array_equal(bare["X"], replayed["X"])
    for column, x in {"before": data["X"], "after": bare["X"]}.items():
        assert np.array_equal(replayed[column], model.labels(front(torch.tensor(x))))
    model.rows = 0
    verdict = report.results["defences"][1]["verdicts"][0]
    assert verdict["headline"] == "aware" and verdict["masked_by"] is None
    assert verdict["aware"]["flip_rate"] > verdict["unaware"]["flip_rate"]
    assert "white-box" in verdict["aware"]["attacks"]
    assert (
        "Behind bandpass:6-20" in repr(report)
        and "Behind bandpass:6-20" in load_report(tmp_path).html()
    )


@pytest.mark.parametrize("kind", ["module", "function"])
def test_every_row_behind_a_defence_is_counted_and_foretold(kind):
    model, data = signals(30)
    options = {
        "attack": ["hopskipjump", "noise"],
        "queries_per_input": 30,
        "defence": ["shift:40", "bandpass:1-20"],
    }
    report = audit(model if kind == "module" else model.labels, data, **options)
    assert report.queries_sent == model.rows <= report.results["most_queries"]
    assert all(entry["seconds_per_input"] > 0 for entry in report.results["defences"])


def test_a_random_defence_shows_its_own_flip_rate_which_no_attack_is_credited_with():
    model, data = signals(150)
    first, second = (audit(model, data, defence="shift:50", eps="0.0001sd") for _ in range(2))
    entry = first.results["defences"][1]
    assert (
        entry["single_query"]["flip_rate"] > 0.1 > 3 * entry["verdicts"][0]["unaware"]["flip_rate"]
    )
    assert "is random" in first.html()
    assert second.results["defences"][1]["single_query"] == entry["single_query"]


def test_bpda_breaks_jpeg():
    model, x, y = problem((3, 16, 16), 40)
    report = audit(model, (x, y), attack="white-box", defence="JPEG:50")
    unaware, aware = report.runs[1:]
    assert aware.defence == "jpeg:50" and aware.flip_rate > max(0.5, unaware.flip_rate)


def test_masked_gradients_are_flagged():
    class Masked(Linear):
        def forward(self, x):
            return super().forward((x * 1000).round() / 1000)

    model, data = signals(40)
    report = audit(
        model, data, attack="square", access="scores", defence=Masked((3, 64)), eps="0.3sd"
    )
    assert report.results["defences"][1]["verdicts"][0]["masked_by"] == "square"
    assert "gradients of Masked are masked" in repr(report)
    assert report.results["worst_case"][0]["masked_by"] is None


@pytest.mark.parametrize(
    ("shape", "defence", "message"),
    [
        ((3, 64), "jpeg:75", "does not fit epochs.*bandpass, shift, denoiser, adversarial"),
        ((3, 8, 8), "shift", "does not fit images.*jpeg, randomization, comdefend"),
        ((3, 8, 8), "comdefend", "untrained.*foolmeter harden"),
        ((3, 64), "denoiser", "untrained"),
        ((3, 8, 8), "jpeg:101", "quality from 1 to 100"),
        ((3, 64), "bandpass:8-40", "below 32 Hz"),
        ((3, 64), "shift:1", "one sample"),
        ((3, 64), "missing.safetensors", "no such file"),
        ((3, 8, 8), ["jpeg", "jpeg:75"], "both called"),
    ],
)
def test_a_defence_that_cannot_be_used_is_refused_before_any_query(shape, defence, message):
    model, x, y = problem(shape)
    with pytest.raises(InputError, match=message):
        audit(model, {"X": x, "y": y, "sfreq": 64}, defence=defence)
    assert model.rows == 0


def test_the_band_pass_of_a_long_epoch_is_scipys_too():
    from scipy.signal import butter, sosfiltfilt

    from foolmeter.defences.layers import BandPassLayer

    x = 5 + np.random.default_rng(0).standard_normal((2, 3, 3000)).cumsum(-1) / 20
    wanted = sosfiltfilt(butter(4, (1, 40), "bandpass", fs=250, output="sos"), x, padlen=2999)
    assert np.allclose(BandPassLayer(1, 40, 250, 3000)(torch.tensor(x).float()), wanted, atol=1e-4)
