"""Colour matrices, file formats and holders of bytes, against the ffmpeg command."""

import array
import gzip
import io
import mmap
import os
import pickle
import tarfile
import tempfile
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from tests.support.videos import decode_all, ffmpeg, moving_frames, write_video

PATTERN = "-f", "lavfi", "-i", "testsrc2=64x48:rate=25:duration=0.24"


def written_and_read(folder, options):
    """Has the command write a file for each name, and read it back. Gives (path, RGB) by name.

    The command is slow to start, so it takes all files at once.
    """
    ffmpeg(
        *PATTERN, *(word for name in options for word in (*options[name].split(), folder / name))
    )
    inputs, outputs = [], []
    for number, name in enumerate(options):
        inputs += "-i", folder / name
        outputs += "-map", f"{number}:v", "-fps_mode", "passthrough", "-pix_fmt", "rgb24"
        outputs += "-f", "rawvideo", folder / f"{name}.rgb"
    ffmpeg(*inputs, *outputs)
    return {
        name: (folder / name, np.fromfile(folder / f"{name}.rgb", np.uint8).reshape(-1, 48, 64, 3))
        for name in options
    }


def difference(source, wanted):
    pixels = ca.open(source).read().permute(0, 2, 3, 1).numpy()
    assert pixels.shape == wanted.shape
    return np.abs(pixels - wanted.astype(int)).max()


# Two builds of FFmpeg may round differently. BT.709 taken for BT.2020 is out by over 10.
ROUNDING = 3

TAG = "-pix_fmt yuv420p -bsf:v h264_metadata="
COLOURS = {
    # By their numbers, since some are newer than the command.
    **{f"matrix-{number}.mp4": f"{TAG}matrix_coefficients={number}" for number in range(18)},
    **{
        f"{name}-full.mkv": f"-c:v ffv1 -pix_fmt yuv444p10 -color_range pc -colorspace {name}"
        for name in ("bt709", "ycgco", "bt2020nc", "bt2020c", "ictcp")
    },
    **{
        f"transfer-{number}.mp4": f"{TAG}transfer_characteristics={number}"
        for number in (3, 9, 10, 16, 18)
    },
    "primaries-3.mp4": f"{TAG}colour_primaries=3",
    "rgb.mp4": "-c:v libx264rgb",
    "rgb-called-ictcp.mkv": "-c:v ffv1 -pix_fmt bgr0 -colorspace ictcp",
    "grey-called-ycgco.mp4": "-pix_fmt gray -colorspace ycgco",
}
SUFFIXES = "mp4 mov mkv webm avi ts m2ts flv gif mpg wmv ogv mxf nut rm wtv swf ivf y4m h264 m2v"
FORMATS = {
    **{f"a.{suffix}": "" for suffix in (*SUFFIXES.split(), "mjpeg", "apng")},
    "a.3gp": "-c:v mpeg4",
    "fragments.mp4": "-movflags frag_keyframe+empty_moov",
    "live.mkv": "-live 1",
    "prores.mov": "-c:v prores_ks -profile:v 4444",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return written_and_read(tmp_path_factory.mktemp("formats"), COLOURS | FORMATS)


@pytest.mark.parametrize("name", COLOURS)
def test_every_colour_matrix(made, name):
    assert difference(*made[name]) <= ROUNDING


def test_the_matrices_can_be_told_apart(made):
    for one, other in ((10, 1), (10, 6), (14, 1), (14, 9)):
        assert difference(made[f"matrix-{one}.mp4"][0], made[f"matrix-{other}.mp4"][1]) > ROUNDING


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_as_bytes(made, name):
    path, wanted = made[name]
    assert difference(path.read_bytes(), wanted) <= ROUNDING
    assert torch.equal(ca.open(path.read_bytes()).read([-1, 2]), ca.open(path).read([-1, 2]))


def test_motion_jpeg_is_a_video_and_a_photo_with_previews_is_not(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(3, 240, 320, 3), dtype=np.uint8)
    images = list(map(Image.fromarray, noise))
    with open(tmp_path / "a.mjpeg", "wb") as file:
        for image in images:
            image.save(file, "JPEG")
    assert len(ca.open(tmp_path / "a.mjpeg").read()) == 3
    assert len(ca.open((tmp_path / "a.mjpeg").read_bytes()).read()) == 3
    images[0].save(photo := io.BytesIO(), "MPO", save_all=True, append_images=images[1:2])
    assert np.array_equal(ca.open(photo).read().permute(0, 2, 3, 1), [Image.open(photo)])


def _mapped(data, stack):
    memory = stack.enter_context(mmap.mmap(-1, len(data)))
    memory.write(data)  # which leaves its position at the end
    return memory


def _spooled(data, stack):
    file = stack.enter_context(tempfile.SpooledTemporaryFile())  # noqa: SIM115
    file.write(data)
    return file


def _pipe(data, stack):
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        file.write(data)  # less than a pipe holds
    return stack.enter_context(open(reading, "rb", buffering=0))


def _zip_member(data, stack):
    with zipfile.ZipFile(stored := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data)
    return stack.enter_context(zipfile.ZipFile(stored)).open("a")


def _tar_member(mode):
    def member(data, stack):
        with tarfile.open(fileobj=(stored := io.BytesIO()), mode=f"w{mode}") as archive:
            for name in "ab":
                header = tarfile.TarInfo(name)
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))
        stored.seek(0)
        archive = stack.enter_context(tarfile.open(fileobj=stored, mode=f"r{mode}"))  # noqa: SIM115
        return next(archive.extractfile(header) for header in archive if header.name == "b")

    return member


HOLDERS = {
    "bytes": lambda data, _: data,
    "bytearray": lambda data, _: bytearray(data),
    "memoryview": lambda data, _: memoryview(data),
    "array.array": lambda data, _: array.array("B", data),
    "ndarray": lambda data, _: np.frombuffer(data, np.uint8),
    "strided ndarray": lambda data, _: np.frombuffer(data, np.uint8).repeat(2)[::2],
    "np.void": lambda data, _: np.void(data),
    "tensor": lambda data, _: torch.frombuffer(bytearray(data), dtype=torch.uint8),
    "mmap": _mapped,
    "BytesIO": lambda data, _: io.BytesIO(data),
    "temporary file": _spooled,
    "pipe": _pipe,
    "only read": lambda data, _: SimpleNamespace(read=io.BytesIO(data).read),
    "gzip": lambda data, stack: gzip.GzipFile(fileobj=_pipe(gzip.compress(data), stack)),
    "zip": _zip_member,
    **{f"tar r{mode}": _tar_member(mode) for mode in (":", ":gz", "|", "|gz")},
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_of_bytes(made, holder):
    path, wanted = made["a.mp4"]
    Image.fromarray(wanted[0]).save(picture := io.BytesIO(), "PNG")
    with ExitStack() as stack:
        video = ca.open(HOLDERS[holder](path.read_bytes(), stack))
        frames = ca.open([HOLDERS[holder](picture.getvalue(), stack) for _ in range(2)])
    assert difference(video, wanted) <= ROUNDING
    assert difference(frames, wanted[[0, 0]]) == 0


@pytest.mark.parametrize(
    "pixels", [moving_frames(2), moving_frames(1)[0, ..., 0], np.zeros(9), torch.zeros(9)], ids=len
)
def test_other_arrays_are_not_taken_for_bytes(pixels):
    with pytest.raises(TypeError, match="Decoded frames need no opening"):
        ca.open(pixels)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_thumbnail_with_the_default_flag_is_passed_over(tmp_path, name):
    path, picture = tmp_path / name, "color=red:128x96:rate=25:duration=0.04"
    streams = "-map 0 -map 1 -c:v:0 mjpeg -disposition:v:0 default -disposition:v:1 0"
    ffmpeg("-f", "lavfi", "-i", picture, *PATTERN, *streams.split(), path)
    wanted, clip = decode_all(path, 1), ca.open(path)
    assert len(wanted) == 6
    for opened in (clip, pickle.loads(pickle.dumps(clip)), ca.open(path.read_bytes(), threads=2)):
        assert torch.equal(opened.read(), wanted)
    assert ca.open(path, stream=0).read().shape == (1, 3, 96, 128)


@pytest.mark.parametrize(("count", "fps"), [(60, 30), (4, 2)])
def test_a_preview_track_that_comes_first(tmp_path, count, fps):
    small = write_video(tmp_path / "small.mp4", count, fps=fps)
    large = write_video(tmp_path / "large.mp4", 60, (96, 128), fps=30)
    both = "-map", 0, "-map", 1, "-disposition:v", "default", "-c", "copy"
    ffmpeg("-i", small, "-i", large, *both, tmp_path / "a.mp4")
    assert str(ca.open(tmp_path / "a.mp4").spec) == "60x3x96x128 uint8"
