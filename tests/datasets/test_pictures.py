"""Pictures as people have them. The shapes are drawn here."""

import csv
import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageOps

import lamella
from lamella.datasets.pictures import pixels_of, size_and_bits, training_stack

SHAPES = {
    "bar": [(0.5, 0), (0.5, 1)],
    "seven": [(0, 0), (1, 0), (0.4, 1)],
    "square": [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)],
    "vee": [(0, 0), (0.5, 1), (1, 0)],
}
QUICK = {"hidden_layer_sizes": (32,), "max_iter": 30, "random_state": 0}


def drawn(shape, size=(20, 20), corner=(3, 3), side=13, pen=2, ink="white", ground="black", mode="L"):
    image = Image.new(mode, size, ground)
    ImageDraw.Draw(image).line([(corner[0] + side * x, corner[1] + side * y) for x, y in SHAPES[shape]], ink, pen)
    return image


def centred(shape, rng):
    """Like an MNIST digit: light on dark, and with its centre of mass in the middle."""
    pixels = np.asarray(drawn(shape).rotate(rng.uniform(-1, 1), Image.BILINEAR))
    centre = [np.average(np.arange(20), weights=pixels.sum(axis=axis)) for axis in (1, 0)]
    return np.roll(pixels, np.round(9.5 - np.array(centre)).astype(int), (0, 1))


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    labels = [*SHAPES] * 60
    return lamella.MLPClassifier(**QUICK).fit(np.stack([centred(shape, rng) for shape in labels]), labels)


@pytest.mark.parametrize(
    "style",
    [
        {"ink": "black", "ground": "white"},
        {"ink": "navy", "ground": "#c8c0b0", "mode": "RGB"},
        {"ink": "black", "ground": (0, 0, 0, 0), "mode": "RGBA"},
        {"ink": "white", "ground": (0, 0, 0, 0), "mode": "RGBA"},
    ],
)
def test_a_thin_drawing_in_the_corner_of_a_large_page(model, style):
    pages = [drawn(shape, (640, 480), (400, 40), 150, 3, **style) for shape in SHAPES]
    assert model.predict(pages).tolist() == [*SHAPES]


def test_a_photograph_of_unevenly_lit_paper(model):
    light = np.linspace(0.5, 0.8, 300) + np.random.default_rng(0).normal(0, 0.02, (200, 300))
    pages = [np.asarray(drawn(shape, (300, 200), (50, 70), 90, 8, 90, 255)) * light for shape in SHAPES]
    assert model.predict([Image.fromarray(page.astype(np.uint8)) for page in pages]).tolist() == [*SHAPES]


def test_a_picture_of_the_models_own_kind_is_left_as_it_is(model, tmp_path):
    pixels = centred("vee", np.random.default_rng(1))
    Image.fromarray(pixels).save(tmp_path / "no suffix", "PNG")
    for given in (tmp_path / "no suffix", str(tmp_path), Image.fromarray(pixels), [tmp_path / "no suffix"]):
        np.testing.assert_array_equal(model.predict_proba(given), model.predict_proba(pixels[None]))


def test_pictures_take_the_range_of_the_training_arrays():
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(40, 6, 6), dtype=np.uint8)
    model = lamella.MLPRegressor(**QUICK).fit(pixels / 127.5 - 1, pixels[:, 0, 0])
    np.testing.assert_allclose(
        model.predict([*map(Image.fromarray, pixels)]), model.predict(pixels / 127.5 - 1), atol=0.01
    )


RAMP = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif"])
def test_a_photograph_is_turned_upright(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RAMP)).save(
        path := tmp_path / f"a.{suffix}",
        exif=exif,
        quality=100,
        lossless=True,
        **({"compression": "jpeg"} if suffix == "tif" else {}),
    )
    assert size_and_bits(path) == (4, 6, 8)
    np.testing.assert_allclose(255 * pixels_of(path, 4, 6)[:, :, 0], RAMP, atol=3)


@pytest.mark.parametrize("name", ["L.bmp", "RGB.png", "RGBA.png", "LA.png", "P.gif", "CMYK.tif", "I;16.png", "F.tif"])
def test_every_mode_gives_the_same_greys(name, tmp_path):
    mode = name.split(".")[0]
    deep = {"I;16": RAMP * np.uint16(257), "F": RAMP / np.float32(255)}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(RAMP).convert(mode)
    image.save(tmp_path / name)
    stack = training_stack([tmp_path / name, Image.fromarray(RAMP)], pytest.fail)
    np.testing.assert_array_equal(stack, [RAMP, RAMP], strict=True)


def test_sixteen_bits_keep_their_detail():
    np.testing.assert_array_equal(training_stack([Image.fromarray(RAMP * np.uint16(3))], pytest.fail)[0], 3.0 * RAMP)


def write_folder(root, count):
    rng = np.random.default_rng(count)
    for shape in SHAPES:
        (root / shape).mkdir(parents=True)
        for number in range(count):
            side = int(rng.integers(90, 200))
            image = drawn(shape, (side, side), (side / 6, side / 6), side * 0.6, side // 12, "red", "white", "RGB")
            (ImageOps.grayscale(image) if number % 3 else image).save(
                root / shape / f"{number}.{'JPG' if number % 2 else 'png'}"
            )


def test_a_folder_from_training_to_predictions(cli):
    write_folder(Path("shapes/Train"), 12)
    write_folder(Path("shapes/test"), 2)
    for stray in ("Train/bar/notes.txt", "Train/bar/._0.png", ".DS_Store"):
        Path("shapes", stray).write_text("no picture")
    trained = cli("train shapes --out m.lamella --hidden 32 --json --report r.html")
    assert (trained.json["rows"], trained.json["test"]["accuracy"]) == (48, 1)
    assert "32 by 32" in trained.err
    assert "notes.txt" in trained.err
    assert cli("evaluate m.lamella shapes --json").json["loss"] == pytest.approx(trained.json["test"]["loss"])
    rows = list(csv.DictReader(io.StringIO(cli("predict m.lamella shapes/test").out)))
    assert (
        [Path(row["file"]).parent.name for row in rows] == [row["prediction"] for row in rows] == sorted([*SHAPES] * 2)
    )
    Path("shapes/test/vee/0.png").rename("=vee.png")
    assert cli("predict m.lamella =vee.png").out.splitlines()[1].startswith("'=vee.png,vee,")
    with pytest.warns(UserWarning, match="32 by 32|notes.txt"):
        assert lamella.MLPClassifier(**QUICK).fit("shapes").score("shapes") == 1


def test_a_class_may_be_called_train(cli):
    write_folder(Path("things"), 3)
    Path("things/bar").rename("things/train")
    assert "seven, square, train, vee" in cli("train things --epochs 1").err
    assert "a folder for each class" in cli("train things/vee", code=2).err


def test_damaged_pictures_are_named(model, tmp_path):
    drawn("bar").save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:50])
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(ValueError, match=r"cut\.png is damaged.*empty\.jpg is damaged"):
        model.predict(tmp_path)


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_huge_picture_is_refused_from_its_header(model, side, tmp_path):
    drawn("bar").save(path := tmp_path / "huge.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ValueError, match="limit of 80,000,000 pixels"):
        model.predict(path)


def test_a_model_of_a_table_says_that_it_takes_no_pictures():
    with pytest.raises(ValueError, match="trained on a table"):
        lamella.MLPRegressor(**QUICK).fit(RAMP, RAMP[:, 0]).predict(drawn("bar"))


@pytest.mark.parametrize("clutter", ["frame", "ruling", "speck", "no margin"])
def test_what_else_is_on_a_page_does_not_count(model, clutter):
    pages = [drawn(shape, (400, 300), (40, 40), 100, 8, "black", "white") for shape in SHAPES]
    for page in pages:
        pen = ImageDraw.Draw(page)
        if clutter == "frame":
            pen.rectangle((1, 1, 398, 298), outline="black", width=2)
        for row in range(15, 300, 30) if clutter == "ruling" else ():
            page.paste(ImageChops.darker(page.crop((0, row, 400, row + 2)), Image.new("L", (400, 2), 170)), (0, row))
        if clutter == "speck":
            pen.ellipse((370, 270, 380, 280), fill="black")
    if clutter == "no margin":
        pages = [page.crop(ImageOps.invert(page).getbbox()) for page in pages[1:]]
    assert model.predict(pages).tolist() == [*SHAPES][-len(pages) :]


def test_a_blank_page_warns_and_a_folder_takes_no_labels(model, tmp_path):
    Image.new("L", (50, 50), "white").save(tmp_path / "blank.png")
    with pytest.warns(UserWarning, match="are blank"):
        model.predict(tmp_path)
    with pytest.raises(ValueError, match="list of their paths"):
        model.score(tmp_path, ["bar"])


def test_a_colour_keeps_its_hue_on_any_ground_and_is_explained():
    colours = ["red", "yellow", "blue"]

    def square(colour, ground, shift=0):
        return drawn("square", (32, 32), (6 + shift % 5, 8 + shift // 5), 16, 5, colour, ground, "RGBA")

    training = [square(colour, (0, 0, 0, 0), shift) for shift in range(20) for colour in colours]
    model = lamella.MLPClassifier(**QUICK).fit(training, colours * 20)
    for ground in ("white", "black", (0, 0, 0, 0)):
        assert model.predict([square(colour, ground) for colour in colours]).tolist() == colours
    why = model.explain(training[0])
    np.testing.assert_allclose(why.base_values + why.values.sum(axis=1), model.predict_proba(training[0]), atol=1e-5)
    assert why.feature_names[4] == "pixel [0, 1, 1]"
    assert np.abs(why.values.reshape(32, 32, 3, 3)[:4]).max() < 1e-12  # Every picture is white there.
