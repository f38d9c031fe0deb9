import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from foolmeter import InputError, prepare, train_generator
from foolmeter.core.jpeg import jpeg
from foolmeter.data.load import load_data
from foolmeter.data.pictures import read_picture
from tests.toys import audit, problem, shards


def save(path, height=12, width=16, value=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels if value is None else np.full_like(pixels, value)).save(path, **options)


def test_class_folders_ignore_strays_and_trust_content_over_the_ending(tmp_path):
    save(tmp_path / "dog/a.JPEG", value=7, format="PNG")
    save(tmp_path / "cat/deep/b.png")
    for stray in ("dog/.DS_Store", "dog/._a.JPEG", "cat/Thumbs.db", "README.txt"):
        (tmp_path / stray).write_text("stray")
    data = load_data(tmp_path)
    assert (data.classes.names, data.y.tolist()) == (("cat", "dog"), [0, 1])
    assert (data.source.read(1) == 7).all()


def test_mixed_sizes_are_audited_as_they_are_held_with_one_shape_to_a_shard(tmp_path):
    sizes = [(12, 16), (20, 9), (12, 16)]
    for number, size in enumerate(sizes):
        save(tmp_path / f"{number}.png", *size)
    report = audit(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), tmp_path)
    found = [np.load(report.folder / name) for name in report.runs[0].adversarial]
    assert [(s["index"].tolist(), s["X"].shape[2:]) for s in found] == [
        ([0, 2], sizes[0]),
        ([1], sizes[1]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "filename,label\na.png,3\nb.png,10\n",
        "filename,label\na.png,3.000e+00\nb.png,1.0E+01\n",
        "\ufeffFileName;Label\r\na.png;3,0\r\n;\r\n\r\nb.png;10,0\r\n",
        'My photos\n\nlabel\tnote\tfile name\n3\t\ta.png\n10\tx\t"b.png"',
        "filename , label\r a.png , 3\r b.png , 10.0\r",
    ],
)
def test_labels_csv_as_people_save_it(tmp_path, text):
    save(tmp_path / "a.png"), save(tmp_path / "b.png")
    (tmp_path / "Labels.CSV").write_bytes(text.encode())
    data = load_data(tmp_path)
    assert [data.classes.labels[number] for number in data.y] == ["3", "10"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a.png,1\n", "header row"),
        (b"filename,label\n", "lists no images"),
        (b"filename,label\n\nc.png,1\n", "Line 3 .* 'c.png'"),
        (b"filename,label\na.png,\n", "Line 2 .* no label"),
        (b"filename,label\na.png,#N/A\n", "Line 2 .* no label"),
        (b"filename,label\na.png,1\na.png,2\n", "second label"),
        (b"filename,label\na.png,1,5\n", "more cells"),
        (b"filename,label\na.png,caf\xe9\n", "UTF-8"),
    ],
)
def test_a_bad_labels_csv_is_refused_with_the_line(tmp_path, text, message):
    save(tmp_path / "a.png")
    (tmp_path / "labels.csv").write_bytes(text)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path)


@pytest.mark.parametrize("kept", [0, 400])
def test_an_unreadable_image_is_named_before_any_query(tmp_path, kept):
    model, _, _ = problem((3, 12, 16))
    save(tmp_path / "good.png"), save(tmp_path / "torn.jpg", quality=100)
    (tmp_path / "torn.jpg").write_bytes((tmp_path / "torn.jpg").read_bytes()[: kept * 2])
    with pytest.raises(InputError, match=r"torn\.jpg"):
        audit(model, tmp_path)
    assert model.rows == 0


def test_arrays_in_either_layout_and_type_are_the_same_images():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 8, 9), np.uint8)
    pixels[0, 0, 0, 0] = 0
    nearly = pixels / 255
    nearly[0, 0, 0, 0] = -3e-8
    for array in (pixels, pixels.transpose(0, 2, 3, 1), nearly, torch.from_numpy(nearly)):
        np.testing.assert_array_equal(load_data(array).source.array, pixels)
    nearly[0, 0, 0, 0] = -0.5
    with pytest.raises(InputError, match=r"from -0\.5 to .*0 to 1"):
        load_data(nearly)


def test_a_success_survives_a_png_and_stays_within_eps(tmp_path):
    model, x, y = problem((3, 12, 12), count=20)
    found = shards(audit(model, (x, y), attack="white-box", eps="8.9/255"))
    assert (found["status"] == "fooled").sum() > 5
    for row, pixels in enumerate(found["X"]):
        Image.fromarray(pixels.transpose(1, 2, 0)).save(tmp_path / "one.png")
        reloaded = read_picture(tmp_path / "one.png")
        assert np.abs(reloaded - np.rint(x[row] * 255)).max() == 8
        assert model.labels(reloaded[None] / np.float32(255))[0] == found["after"][row]


def test_awkward_files_are_read_upright_and_at_the_right_brightness(real_data):
    folder = real_data / "images/awkward"
    data = load_data(folder)
    pictures = {path.name: data.source.read(row) for row, path in enumerate(data.source.paths)}
    assert [picture.shape for picture in pictures.values()] == data.shapes and len(data) == 18
    assert pictures["Landscape_6.jpg"].shape == (3, 1200, 1800)
    upright = pictures["hopper.jpg"].astype(float)
    for name in ("hopper_orientation_6.jpg", "hopper.gif", "hopper.bmp", "hopper_lzw.tif"):
        assert np.abs(pictures[name] - upright).mean() < 12, name
    for name in ("basn0g16.png", "16bit.cropped.tif"):
        expected = np.asarray(Image.open(folder / name)).mean() / 257
        assert pictures[name].mean() == pytest.approx(expected, abs=0.5), name
    assert pictures["basn4a08.png"][:, :, 0].min() == 255  # a transparent edge is white


@pytest.mark.parametrize("ending", ["png", "tif", "jpg"])
def test_a_turned_photo_has_the_shape_that_it_is_read_with(tmp_path, ending):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / f"turned.{ending}", 12, 16, exif=exif)
    data = load_data(tmp_path)
    assert data.shape == data.source.read(0).shape == (3, 16, 12)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_jpeg_equals_pillows_round_trip(tmp_path, mode):
    save(tmp_path / "a.png")
    image = Image.open(tmp_path / "a.png").convert(mode)
    image.save(tmp_path / "a.jpg", quality=75)
    before, after = (
        torch.tensor(np.atleast_3d(i)).permute(2, 0, 1)[None] / 255
        for i in (image, Image.open(tmp_path / "a.jpg"))
    )
    assert torch.equal(jpeg(before, 75), after)


def test_every_awkward_size_can_be_audited_even_a_black_pixel(real_data):
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    generator = train_generator(real_data / "images/awkward", model, steps=1, quiet=True)
    report = audit(
        model,
        real_data / "images/awkward",
        attack=["wgap", "fgsm"],
        generator=generator,
        surrogate=model,
    )
    assert [(run.errors, run.distortion.linf <= 8.001 / 255) for run in report.runs] == [
        (0, True)
    ] * 2
    black = audit(model, np.zeros((1, 3, 1, 1), np.uint8))
    assert "relative_l2" not in black.runs[0].distortion and "Examples: noise" in black.html()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 60_000])
def test_an_image_bomb_is_refused_from_its_header(tmp_path, side):
    Image.new("1", (1, 1)).save(path := tmp_path / "bomb.png")
    header = b"IHDR" + struct.pack(">II", side, side) + path.read_bytes()[24:29]
    content = path.read_bytes()
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match=r"bomb\.png.*pixels"):
        load_data(tmp_path)


def test_class_folders_that_are_numbers_sort_as_numbers(tmp_path):
    for number in range(12):
        save(tmp_path / f"{number}/a.png", value=number)
    data = load_data(tmp_path)
    assert data.y.tolist() == data.stored(range(12))[:, 0, 0, 0].tolist()
    assert set(data.files) == set(tmp_path.glob("*/a.png"))


@pytest.mark.parametrize(
    "folders",
    [
        ("train/cat", "train/dog", "val/cat"),
        ("Training", "Testing"),
        ("train/cat", "train/dog"),
        ("seg_train/cat", "seg_test/cat", "figures"),
    ],
)
def test_parts_of_a_data_set_are_not_taken_for_classes(tmp_path, folders):
    for folder in folders:
        save(tmp_path / folder / "a.png")
    with pytest.raises(InputError, match=r"not classes.*Which one"):
        load_data(tmp_path)


def test_a_train_among_other_classes_is_a_class(tmp_path):
    save(tmp_path / "bus/a.png"), save(tmp_path / "train/steam/a.png")
    assert load_data(tmp_path).classes.names == ("bus", "train")


@pytest.mark.parametrize("ending", ["png", "tif"])
def test_12_bit_images_share_one_scale_which_bits_can_set(tmp_path, ending):
    for name, value in {"bright": 4095, "dark": 819}.items():
        Image.fromarray(np.full((4, 4), value, np.uint16)).save(tmp_path / f"{name}.{ending}")
    assert prepare(tmp_path)["X"][:, 0, 0, 0].tolist() == [255, 51]
    assert prepare(tmp_path, bits=16)["X"][:, 0, 0, 0].tolist() == [16, 3]
    with pytest.raises(InputError, match="4,095, too high for --bits 10"):
        prepare(tmp_path, bits=10)


def test_12_bit_colour_is_named_since_pillow_reads_it_as_black(tmp_path):
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0),
        b"IDAT": zlib.compress(struct.pack(">B3H", 0, 4095, 2000, 0)),
        b"IEND": b"",
    }
    parts = (
        struct.pack(">I", len(body)) + tag + body + struct.pack(">I", zlib.crc32(tag + body))
        for tag, body in chunks.items()
    )
    (tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    with pytest.raises(InputError, match=r"deep\.png .* only 12 bits"):
        load_data(tmp_path)


def test_a_uint8_array_with_three_axes_is_grey_images_unless_it_is_said_to_be_eeg():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 28, 28), np.uint8)
    np.testing.assert_array_equal(load_data(pixels).stored(range(5)), pixels[:, None])
    for found in (prepare(pixels, sfreq=100), prepare({"X": pixels, "sfreq": 100})):
        assert (found["X"].shape, found["X"].dtype) == (pixels.shape, np.float32)


def test_labels_csv_is_among_the_files_and_may_not_list_several_labels(tmp_path):
    paths = [tmp_path / name for name in ("labels.csv", "a.png", "b.png", "c.png")]
    for path in paths[1:]:
        save(path)
    paths[0].write_text("filename,label\na.png,cat\nb.png,dog\nc.png,hot dog\n")
    assert load_data(tmp_path).files == tuple(paths)
    paths[0].write_text("filename,label\na.png,cat\nb.png,dog\nc.png,cat|dog\n")
    with pytest.raises(InputError, match="multi-label"):
        load_data(tmp_path)


def test_a_folder_that_only_wraps_the_class_folders_is_not_a_class(tmp_path):
    for name in ("cat/a.png", "dog/b.png"):
        save(tmp_path / "images" / name)
    with pytest.raises(InputError, match=r"only class.*cat, dog\. Give .*images as the data"):
        load_data(tmp_path)


def test_a_table_of_labels_stands_for_its_folder(tmp_path):
    save(tmp_path / "a.png")
    (tmp_path / "labels.csv").write_text("filename,label\na.png,cat\n")
    assert prepare(tmp_path / "labels.csv")["y"].tolist() == ["cat"]


@pytest.mark.parametrize("shape", [(1, 2, 2), (1, 1, 2, 2)])
def test_bits_give_the_white_of_an_integer_array(shape):
    x = np.array([0, 16, 2048, 4095], np.uint16).reshape(shape)
    assert prepare(x, bits=12)["X"].tolist() == [[[[0, 1], [128, 255]]]]
    with pytest.raises(InputError, match=r"0 to 1023.*--bits"):
        prepare(x, bits=10)
