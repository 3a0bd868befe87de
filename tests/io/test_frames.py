"""Folders, globs and lists of pictures."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import clipaug as ca
from tests.support.videos import moving_frames, write_frames


def packed(clip):
    return clip.read().permute(0, 2, 3, 1).numpy()


def save(folder, names, size=(8, 8)):
    """Each picture's grey level is ten times its place in `names`."""
    folder.mkdir(exist_ok=True)
    for at, name in enumerate(names):
        Image.new("L", size, 10 * at).save(folder / name)
    return folder


def places(source):
    return (ca.open(source).read()[:, 0, 0, 0] / 10).round().tolist()


@pytest.mark.parametrize(
    "names",
    [
        [f"frame{at}.png" for at in range(1, 13)],
        [f"{at}.png" for at in range(12)],
        ["9998.JPG", "9999.jpg", "10000.JPEG", "10001.png"],
        ["1.000.png", "1.500.png", "2.000.png", "2.500.png", "10.000.png"],
        ["0.0.png", "0.25.png", "0.5.png", "0.75.png", "1.0.png"],
        ["t0.033s.png", "t0.067s.png", "t0.1s.png", "t0.133s.png"],
        [f"take1.{at}.png" for at in range(1, 13, 5)],
        [f"take0.{at}.png" for at in range(1, 13)],
        ["12-00-59.png", "12-01-00.png", "12-01-01.png"],
        ["f1_t40.png", "f2_t80.png", "f3_t120.png"],
        ["a.png", "b.png"],
    ],
)
def test_order(tmp_path, names):
    save(tmp_path, names)
    for stray in ("._1.png", ".DS_Store", "notes1.txt", "clip2.mp4"):
        (tmp_path / stray).write_text("not a frame")
    (tmp_path / "3.jpg").mkdir()
    assert places(tmp_path) == list(range(len(names)))


def test_a_pattern_from_ffmpeg(tmp_path):
    with pytest.raises(ca.ReadError, match=r"name their folder or write \*"):
        ca.open(save(tmp_path, ["01.png"]) / "%02d.png")


def test_a_cover_is_no_frame(tmp_path):
    assert places(save(tmp_path, ["1.png", "2.png", "cover.png"])) == [0, 1]


@pytest.mark.parametrize(
    "names",
    [
        ["img_00001.jpg", "img_00002.jpg", "x_00001.jpg", "x_00002.jpg"],
        ["cam1_1.png", "cam1_2.png", "cam2_1.png", "cam2_2.png"],
        ["01.jpg", "02.jpg", "01.png", "02.png"],
        ["01.png", "02.png", "01_mask.png", "02_mask.png"],
        ["1.png", "2.png", "depth1.png", "depth2.png"],
    ],
)
def test_two_series_are_named_with_a_glob_that_picks_one(tmp_path, names):
    folder = save(tmp_path / "take [1]", names)
    with pytest.raises(ca.ReadError, match="2 series") as raised:
        ca.open(folder)
    message = str(raised.value)
    assert names[0] in message
    assert names[2] in message
    assert places(message.split("open('")[1].split("')")[0]) == [0, 1]


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "webp", "jpg"])
def test_formats_as_paths_bytes_and_files(tmp_path, suffix):
    paths = sorted(write_frames(tmp_path, 4, name="{}." + suffix).iterdir())[::-1]
    wanted = np.stack([Image.open(path).copy() for path in paths])
    with paths[0].open("rb") as file:
        mixed = (file, str(paths[1]), paths[2], paths[3].read_bytes())
        assert np.array_equal(packed(ca.open(mixed)), wanted)
    assert np.array_equal(packed(ca.open(tmp_path / f"*.{suffix}")), wanted[::-1])
    assert np.array_equal(packed(ca.open(paths[0].read_bytes())), wanted[:1])


@pytest.mark.parametrize("suffix", ["tif", "webp", "png"])
def test_pages_of_one_file(tmp_path, suffix):
    first, *rest = map(Image.fromarray, moving_frames(5))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest, lossless=True)
    clip = ca.open(tmp_path / f"a.{suffix}")
    assert np.array_equal(packed(clip[1::2]), moving_frames(5)[1::2])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(moving_frames(1)[0]).save(path, exif=exif)
    with path.open("rb") as file:
        wanted = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert ca.open(path).size == ((48, 64) if orientation < 5 else (64, 48))
    assert np.array_equal(
        ca.Crop(3, 5, 20, 30)(ca.open(path))[0].permute(1, 2, 0), wanted[3:23, 5:35]
    )


def test_real_pictures(media):
    landscape = media / "Landscape_6.jpg"
    upright, stored = ca.open(landscape), ca.open(landscape, upright=False)
    assert (upright.size, stored.size) == ((1200, 1800), (1800, 1200))
    assert torch.equal(upright.read(), stored.read().rot90(-1, (2, 3)))
    with Image.open(media / "cmyk.jpg") as cmyk:
        assert np.array_equal(packed(ca.open(media / "cmyk.jpg"))[0], cmyk.convert("RGB"))
    with Image.open(media / "grayscale_16bit.png") as deep:
        wanted = np.asarray(deep)[..., None] / 257
    assert np.abs(packed(ca.open(media / "grayscale_16bit.png"))[0] - wanted).max() <= 0.5
    assert ca.open(media / "bike_masks", mask=True).read().unique().tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("error")
def test_every_mode_becomes_rgb(tmp_path):
    palette = Image.new("P", (4, 4), 1)
    palette.putpalette([0, 0, 0, 9, 8, 7])
    palette.info["transparency"] = bytes([0, 128])
    deep = Image.fromarray(np.full((4, 4), 100 * 257, np.uint16))
    colours = {"L": 50, "LA": (60, 0), "RGBA": (1, 2, 3, 4), "1": 1}
    for at, image in enumerate(
        [palette, deep, *(Image.new(m, (4, 4), c) for m, c in colours.items())]
    ):
        image.save(tmp_path / f"{at}.png")
    wanted = [[9, 8, 7], [100] * 3, [50] * 3, [60] * 3, [1, 2, 3], [255] * 3]
    assert packed(ca.open(tmp_path))[:, 0, 0].tolist() == wanted


@pytest.mark.parametrize(
    ("mode", "top", "dtype"),
    [
        ("P", 255, torch.uint8),
        ("L", 255, torch.uint8),
        ("1", 1, torch.uint8),
        ("I;16", 65535, torch.int32),
    ],
)
def test_masks_keep_their_ids(tmp_path, mode, top, dtype):
    ids = np.random.default_rng(0).integers(top + 1, size=(3, 9, 11))
    for at, each in enumerate(ids):
        image = Image.fromarray(each.astype({1: bool, 255: np.uint8, 65535: np.uint16}[top]))
        if mode == "P":
            image.putpalette(bytes(range(256)) * 3)
        image.save(tmp_path / f"{at}.png")
    masks = ca.open(tmp_path, mask=True)
    assert masks.is_mask
    assert masks.read().dtype == dtype
    assert np.array_equal(masks[1:].read([1, 0]), ids[[2, 1]])


def test_masks_that_would_lose_ids_are_refused(tmp_path):
    with pytest.raises(ca.ReadError, match=r"00000\.png: is RGB, and a mask must"):
        ca.open(write_frames(tmp_path / "colour", 1), mask=True)
    save(tmp_path, ["0.png"])
    Image.new("I;16", (8, 8), 300).save(tmp_path / "1.png")
    with pytest.raises(ca.ReadError, match=r"1\.png: has ids wider"):
        ca.open(tmp_path, mask=True).read()


@pytest.mark.parametrize(("side", "size"), [(200, (201, 323)), (100, (101, 162)), (9, (26, 41))])
def test_reduced_scale(tmp_path, side, size):
    write_frames(tmp_path, 2, (201, 323), name="{}.jpg")
    write_frames(tmp_path, 1, (201, 323), name="{}.png", first=2)
    clip = ca.open(tmp_path, reduce_to=side)
    assert clip.size == size
    by = round(201 / size[0])
    wanted = np.stack([Image.fromarray(each).reduce(by) for each in packed(ca.open(tmp_path))])
    assert np.abs(packed(clip) - wanted.astype(int)).mean() < 8
    assert torch.equal(ca.Crop(3, 5, 20, 30)(clip), clip.read()[..., 3:23, 5:35])


def test_only_picked_frames_are_opened(tmp_path):
    clip = ca.open(write_frames(tmp_path, 3))
    (tmp_path / "00001.png").unlink()
    assert len(ca.UniformTemporalSubsample(2)(clip)) == 2
    with pytest.raises(FileNotFoundError, match=r"00001\.png"):
        clip.read()


def test_a_frame_of_another_size_is_named(tmp_path):
    save(save(tmp_path, ["0.png"]), ["1.png"], (9, 8))
    with pytest.raises(ca.ReadError, match=r"1\.png: is 8x9, but 0\.png is 8x8"):
        ca.open(tmp_path).read()
