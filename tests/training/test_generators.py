from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn

import foolmeter
from foolmeter import InputError
from foolmeter.attacks.generative.paper import PaperLoss, penalty_weight
from foolmeter.core.distortion import ssim
from foolmeter.core.domain import Domain
from foolmeter.core.features import features, find_blocks
from foolmeter.core.streams import stream
from foolmeter.core.wavelets import energy_by_level
from foolmeter.models.paper_generators import PaperGAP, PaperWGAP, ResNetGenerator
from foolmeter.runtime import devices
from tests.toys import Linear, audit, problem, shards

SCALING = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.fixture(params=[False, True], ids=["float32 hardware", "bfloat16 hardware"])
def native_bfloat16(request, monkeypatch):
    """Run a test as on hardware without bfloat16 and as on hardware with it, on any machine."""
    monkeypatch.setattr(devices, "has_native_bfloat16", lambda device: request.param)
    return request.param


@contextmanager
def output_dtypes():
    """Collect the dtypes that all convolutions and linear layers return."""
    dtypes = set()

    def record(layer, given, output):
        if isinstance(layer, nn.Conv2d | nn.Linear):
            dtypes.add(output.dtype)

    with nn.modules.module.register_module_forward_hook(record):
        yield dtypes


def trained(data, surrogate, out=None, **options):
    return foolmeter.train_generator(data, surrogate, out, quiet=True, **{"steps": 2} | options)


@pytest.mark.parametrize(("channels", "weights"), [(3, 7_841_411), (9, 7_879_049)])
def test_the_papers_network_has_the_published_size(channels, weights):
    assert sum(weight.numel() for weight in ResNetGenerator(channels, 2).parameters()) == weights


@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.parametrize("sides", [(48, 48), (45, 51)])
def test_wgap_replaces_one_levels_details_and_an_identity_network_changes_nothing(level, sides):
    x, network = torch.rand(2, 3, *sides), PaperWGAP(*SCALING, 2, level, "db2")
    energy = energy_by_level(network(x).detach(), 3).sum(0)
    assert float(energy[level - 1] / energy.sum()) > 0.9999
    network.body = nn.Identity()
    assert not network(x).any()


@pytest.mark.parametrize("universal", [False, True])
def test_gap_is_rescaled_to_its_magnitude_and_universal_mode_ignores_the_image(universal):
    change = PaperGAP(*SCALING, 2, 10 / 255, (21, 21) if universal else None)(
        torch.rand(2, 3, 21, 21)
    )
    assert change.abs().amax((2, 3)).flatten().tolist() == pytest.approx([10 / 255] * 6)
    assert torch.equal(change[0], change[1]) == universal


@pytest.mark.usefixtures("native_bfloat16")
def test_the_papers_loss_aims_at_the_least_likely_class_and_is_penalised_only_over_budget():
    model, x, _ = problem((3, 16, 16), count=4, classes=5)
    x, network = torch.from_numpy(x), PaperWGAP(*SCALING, 2, 1, "db2").requires_grad_(False)
    within, over = (
        PaperLoss(network, [model], Domain(3, 2), budget, None)(x, 0, stream())
        for budget in (99, 0.05)
    )
    adversarial = (x + network(x)).clamp(0, 1)
    torch.testing.assert_close(
        within, nn.functional.cross_entropy(model(adversarial), model(x).argmin(1)).log()
    )
    similarity = ssim(network.standardise(adversarial), network.standardise(x)).mean()
    torch.testing.assert_close(over - within, 3 * (1 - similarity))
    assert [penalty_weight(budget) for budget in (0.1, 0.25)] == pytest.approx([2, 0.75])


@pytest.mark.parametrize(
    "options",
    [
        {"level": 2},
        {"method": "gap"},
        {"method": "gap", "mode": "universal"},
        {"method": "gap", "paper_budget": 0.1},
    ],
)
def test_each_published_variant_trains_reports_its_distortion_and_is_projected(tmp_path, options):
    model, x, y = problem((3, 24, 24), count=6)
    generator = trained(x, model, recipe="paper", **options)
    generator.save(path := tmp_path / "g.safetensors")
    assert {"relative_l2", "linf", "ssim", "psnr"} <= generator.training["measured"].keys()
    assert generator.training["measured"]["linf"] > 3 / 255
    report = audit(model, (x, y), attack=options.get("method", "wgap"), generator=path, eps="2/255")
    assert report.runs[0].distortion.linf == pytest.approx(2 / 255, rel=1e-4)
    np.testing.assert_array_equal(foolmeter.load_generator(path)(x), generator(x))


def test_fast_beats_noise_on_images_with_no_queries(shapes_file, shapes_model):
    bound = {"norm": "l2", "eps": "8%"}
    generator = trained(shapes_file, shapes_model, steps=100, **bound)
    wgap, noise = audit(
        shapes_model, shapes_file, attack=["wgap", "noise"], generator=generator, **bound
    ).runs
    assert wgap.flip_rate > noise.flip_rate + 0.3
    assert wgap.distortion.relative_l2 == pytest.approx(0.08, rel=0.01)
    assert not any(wgap.queries.values())


@pytest.mark.usefixtures("native_bfloat16")
def test_fast_reaches_a_target(shapes_file, shapes_model):
    options = {"target": "ring", "eps": "16/255"}
    generator = trained(shapes_file, shapes_model, steps=60, **options)
    assert (
        audit(shapes_model, shapes_file, attack="wgap", generator=generator, **options)
        .runs[0]
        .target_rate
        > 0.6
    )
    with pytest.raises(InputError, match="towards ring"):
        audit(shapes_model, shapes_file, attack="wgap", generator=generator, target="disc")


def test_fast_learns_eeg_from_an_audits_substitute(eeg_file, eeg_model):
    learnt = audit(eeg_model, eeg_file, attack="synthesis", queries=300)
    generator = trained(eeg_file, learnt.folder / learnt.runs[0].substitute, steps=200)
    wgap, noise = audit(eeg_model, eeg_file, attack=["wgap", "noise"], generator=generator).runs
    assert wgap.flip_rate > noise.flip_rate + 0.2


def test_with_a_level_the_perturbation_stays_in_it_and_the_leak_is_reported():
    model, x, y = problem((3, 37, 41), count=4)
    options = {"level": 2, "norm": "l2", "eps": "10%"}
    report = audit(model, (x, y), attack="wgap", generator=trained(x, model, **options), **options)
    energy = energy_by_level(torch.from_numpy(shards(report)["X"] / 255 - x), 3).sum(0)
    assert float(energy[1] / energy.sum()) == pytest.approx(
        1 - report.runs[0].distortion.leak, abs=1e-3
    )
    assert report.runs[0].distortion.leak < 0.02


def test_the_papers_recipe_resumes_to_the_weights_of_an_unbroken_run(tmp_path):
    model, x, _ = problem((3, 16, 16), count=8)
    for steps in (1, 3):
        resumed = trained(x, model, tmp_path / "g.safetensors", recipe="paper", steps=steps)
    assert resumed.key == trained(x, model, recipe="paper", steps=3).key


@pytest.mark.usefixtures("native_bfloat16")
def test_training_resumes_to_the_weights_of_an_unbroken_run_and_spares_the_surrogate(tmp_path):
    model, x, _ = problem((3, 24, 24), count=8)
    path = tmp_path / "g.safetensors"
    trained(x, model, path, steps=3)
    resumed, unbroken = trained(x, model, path, steps=6), trained(x, model, steps=6)
    assert resumed.key == unbroken.key != trained(x, model, path, steps=6, seed=1).key
    assert trained(x, model, path, minutes=1e-9, steps=None).training["steps"] == 6
    assert model.weight.grad is None and model.training


def test_a_generator_takes_bytes_floats_tensors_and_other_image_sizes():
    model, x, _ = problem((3, 24, 24), count=4)
    generator, pixels = trained(x, model), np.rint(x * 255).astype(np.uint8)
    assert np.abs(generator(pixels).astype(int) - pixels).max() == 8
    assert (
        np.abs(generator(torch.from_numpy(x[0])).numpy() * 255 - generator(pixels)[0]).max() < 1.01
    )
    assert generator(np.zeros((3, 50, 33), np.uint8)).shape == (3, 50, 33)


@pytest.mark.parametrize(
    ("shape", "text"), [((1, 24, 24), "images of shape 1×24×24"), ((3, 64), "epochs of shape 3×64")]
)
def test_a_generator_on_other_data_is_refused_with_both_shapes(shape, text):
    generator = trained(problem((3, 24, 24))[1], Linear((3, 24, 24)))
    model, x, y = problem(shape)
    with pytest.raises(InputError, match=f"images of shape 3×24×24, but the data holds {text}"):
        audit(model, (x, y), attack="wgap", generator=generator)


def convnet(*head):
    torch.manual_seed(0)
    body = [
        layer for maps in (3, 8, 8) for layer in (nn.Conv2d(maps, 8, 3, 2), nn.ReLU(inplace=True))
    ]
    return nn.Sequential(*body, *head)


def test_features_stop_at_the_block_and_are_not_overwritten_in_place():
    model, x = convnet(nn.Flatten(), nn.Linear(1, 1)), torch.randn(1, 3, 40, 40)
    blocks = find_blocks(model[:6], x)
    assert [block.name for block in blocks] == list("012345")
    torch.testing.assert_close(features(model, blocks[:2], x)[0], model[0](x))


@pytest.mark.parametrize(
    "model",
    [
        convnet(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        nn.Sequential(nn.Upsample((64, 64)), convnet(nn.Flatten(), nn.Linear(392, 4))),
        nn.Sequential(nn.LayerNorm(160), convnet(nn.AdaptiveAvgPool2d(1), nn.Flatten())),
    ],
    ids=["any size", "resizes", "one size only"],
)
def test_any_torch_surrogate_trains_without_a_layer_being_named(model):
    x = problem((3, 160, 160), count=4)[1]
    block = find_blocks(model, torch.from_numpy(x))[-1:]

    def upset(steps):
        adversarial = trained(x, model, steps=steps, norm="l2", eps="5%")(x)
        before, after = (
            features(model, block, torch.from_numpy(v))[0].detach() for v in (x, adversarial)
        )
        return float((after - before).norm())

    assert upset(25) > 1.2 * upset(1)


@pytest.mark.parametrize("side", [24, 136])
def test_the_fast_recipe_trains_in_bfloat16_only_where_that_is_native(native_bfloat16, side):
    x, model = problem((3, side, side), count=2)[1], convnet(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    with output_dtypes() as dtypes:
        generator = trained(x, model)
    assert np.abs(generator(x) - x).max() == pytest.approx(8 / 255, rel=1e-4)
    assert (torch.bfloat16 in dtypes) == native_bfloat16


@pytest.mark.usefixtures("native_bfloat16")
def test_the_published_recipe_trains_in_float32_on_any_hardware():
    x, model = problem((3, 16, 16), count=2)[1], convnet(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    with output_dtypes() as dtypes:
        trained(x, model, recipe="paper", steps=1)
    assert dtypes == {torch.float32}


@pytest.mark.usefixtures("native_bfloat16")
@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_a_generator_is_applied_in_float32_even_under_the_callers_autocast(recipe):
    model, x, _ = problem((3, 16, 16), count=2)
    generator = trained(x, model, recipe=recipe, level=1, steps=1)
    with output_dtypes() as dtypes, torch.autocast("cpu", torch.bfloat16):
        adversarial = generator(x)
        generator.perturbation(torch.from_numpy(x), generator.blueprint.constraint())
    assert dtypes == {torch.float32}
    np.testing.assert_array_equal(adversarial, generator(x))


@pytest.mark.usefixtures("native_bfloat16")
def test_targeted_training_on_large_images_fools_a_surrogate_with_one_sigmoid_column():
    x = problem((3, 72, 72), count=8)[1]
    model = convnet(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 1), nn.Sigmoid())
    with torch.no_grad():
        model[-2].bias += 0.01 - model[:-1](torch.from_numpy(x)).min()
    generator = trained(x, model, steps=30, eps="32/255", target="0")
    assert model(torch.from_numpy(generator(x))).max() < 0.5 < model(torch.from_numpy(x)).min()
