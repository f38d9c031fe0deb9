"""timm's and Hugging Face's own preprocessing, and our differentiable copy of it."""

from functools import partial

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import ImageOps
from torch import nn

import foolmeter
from foolmeter import InputError
from foolmeter.core.keys import key_of
from foolmeter.targets.load import load_model, rebuild
from foolmeter.targets.loading import Loading
from foolmeter.targets.preprocessing import Preprocessed
from tests import model_kinds as kinds
from tests.toys import audit


def as_batch(images):
    return torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255


def pixel_values(processor, images):
    return processor(images, return_tensors="pt")["pixel_values"]


@pytest.mark.parametrize("name", kinds.PROCESSORS)
def test_files_get_the_processors_own_values_and_the_copy_is_within_rounding(name, tmp_path):
    process = partial(pixel_values, kinds.processor_named(name))
    network, images = Preprocessed(nn.Identity(), process, 3), kinds.pictures(tmp_path, (61, 47))[1]
    x, wanted = as_batch(images), process(images)
    assert torch.equal(network(x), wanted)
    level = (wanted.amax((0, 2, 3)) - wanted.amin((0, 2, 3))).max() / 200
    assert (network(x.clone().requires_grad_()) - wanted).abs().mean() < 0.5 * level


def test_a_probe_far_below_one_grey_level_moves_the_input_as_the_gradient_says(tmp_path):
    network = Preprocessed(
        nn.Identity(), partial(pixel_values, kinds.processor_named("MobileViT")), 3
    )
    x = as_batch(kinds.pictures(tmp_path, count=2)[1])
    probe = 1e-4 * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    _, wanted = torch.autograd.functional.jvp(network, x, probe)
    assert wanted.abs().max() > 1e-5
    torch.testing.assert_close(network(x + probe) - network(x), wanted, rtol=0.01, atol=1e-6)


def test_a_processor_that_cannot_be_copied_is_judged_as_it_is_but_gives_no_gradients(tmp_path):
    class Equalising(transformers.ViTImageProcessor):
        def __call__(self, images, **options):
            return super().__call__([ImageOps.equalize(image) for image in images], **options)

    torch.manual_seed(0)
    case = kinds.saved_by_transformers(tmp_path, processor := Equalising(size=24))
    body = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "net")
    pipeline = transformers.pipeline("image-classification", body, image_processor=processor)
    reading, x = kinds.reading_of(pipeline, case.data)
    assert torch.equal(reading(x).labels, case.own)
    for options in ({"attack": "white-box"}, {"attack": "transfer", "surrogate": pipeline}):
        with pytest.raises(InputError, match="cannot match this model's image processor"):
            audit(pipeline, case.data, **options)


def test_white_box_leaves_the_cropped_border_alone_and_fools_the_real_transform(tmp_path):
    torch.manual_seed(0)
    case = kinds.saved_by_timm(tmp_path)
    reading, x = kinds.reading_of(case.model, case.data)
    (gradient,) = torch.autograd.grad(reading.model.network(x.requires_grad_())[:, 0].sum(), x)
    assert reading.model.crops and not gradient[..., :8].any() and gradient[..., 28].any()
    assert audit(case.model, case.data, attack="white-box", eps="16/255").runs[0].flip_rate > 0.9


def test_a_folder_of_1000_classes_keeps_its_own_names(tmp_path):
    names = tuple(f"beetle {number}" for number in range(1000))
    case = kinds.saved_by_timm(tmp_path, names=names)
    assert load_model(case.model, Loading(kinds.CPU)).classes.names == names


def test_a_recipe_gives_the_transform_only_if_it_was_saved_with_it(tmp_path):
    body = timm.create_model("test_resnet").eval()
    weights = {f"body.1.{name}": values for name, values in body.state_dict().items()}
    images = kinds.pictures(tmp_path, count=2)[1]
    whole, sized, own = (
        rebuild(recipe, weights, kinds.CPU)
        for recipe in (
            {"timm": "timm:test_resnet"},
            {"timm": "timm:test_resnet@160"},
            {"timm": "timm:test_resnet", "own_transform": True},
        )
    )
    x, transform = (
        as_batch(images),
        timm.data.create_transform(**timm.data.resolve_data_config(model=body)),
    )
    assert key_of(whole(x)) == key_of(sized(x)) != key_of(own(x))
    torch.testing.assert_close(own(x), body(torch.stack([transform(one) for one in images])))
    assert own.network.module.state_dict().keys() == whole.network.module.state_dict().keys()
    assert rebuild(own.recipe, weights, kinds.CPU).key == own.key != whole.key


def test_a_model_behind_its_transform_can_be_hardened_to_onnx(tmp_path):
    torch.manual_seed(0)
    case, out = kinds.saved_by_timm(tmp_path), tmp_path / "hard.onnx"
    x = kinds.reading_of(case.model, case.data)[1].numpy()
    data = x, np.array(["cat", "dog", "eel"])[case.own]
    foolmeter.harden(case.model, data, "comdefend", out, steps=1, limit=1, quiet=True)
    assert kinds.reading_of(out, data)[0].classes.names == ("cat", "dog", "eel")
