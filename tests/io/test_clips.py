"""What every lazy clip offers, and .npy files."""

import io
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from clipaug.io.arrays import ArrayClip
from clipaug.plan.stage import Region
from tests.support.videos import moving_frames, write_video


@pytest.fixture(params=["path", "bytes", "file", "folder", "npy"])
def clip(request, video, frames, tmp_path):
    """`frames` at 25 fps, from each kind of source."""
    packed = frames.permute(0, 2, 3, 1).numpy()
    if request.param == "npy":
        np.save(tmp_path / "a.npy", packed)
        return ca.open(tmp_path / "a.npy", fps=25)
    if request.param == "folder":
        for at, each in enumerate(packed):
            Image.fromarray(each).save(tmp_path / f"{at}.bmp")
        return ca.open(tmp_path, fps=25)
    with io.BytesIO() as file:
        file.write(video.read_bytes())
        return ca.open({"path": video, "bytes": file.getvalue(), "file": file}[request.param])


def test_reading(clip, frames):
    assert (len(clip), clip.size, clip.fps) == (60, (48, 64), 25)
    assert "60x3x48x64 uint8 at 25 fps" in repr(clip)
    for kind in (list, iter, np.array, torch.tensor):
        assert torch.equal(clip.read(kind([59, 0, -30, 30, 29])), frames[[59, 0, 30, 30, 29]])
    assert clip.read().is_contiguous()
    assert clip.read([]).shape == (0, 3, 48, 64)
    with clip:
        clip.read([4]).zero_()
    assert torch.equal(clip[4], frames[4])


def test_parts(clip, frames):
    part = clip[10:50:2][5:]
    assert isinstance(part, ca.LazyClip)
    assert torch.equal(part.read(), frames[20:50:2])
    assert (part.fps, part.timestamps[0]) == (12.5, 0.8)
    assert torch.equal(clip.between(0.1 + 0.1 + 0.4, 1.2).read(), frames[15:30])
    assert torch.equal(part.between(1.5).read(), frames[38:50:2])
    assert len(clip.between(2, 100)) == 10


def test_listed_frames(clip, frames):
    order = [7, 7, -1, 3, 30]
    for kind in (list, np.array, torch.tensor):
        part = clip[kind(order)]
        assert isinstance(part, ca.LazyClip)
        assert torch.equal(part.read(), frames[order])
    assert part.timestamps.tolist() == [0.28, 0.28, 2.36, 0.12, 1.2]
    assert torch.equal(pickle.loads(pickle.dumps(part))[1:][[2, 0]].read(), frames[[3, 7]])
    assert torch.equal(part.between(0.2, 1.3).read(), frames[[7, 7, 30]])
    assert torch.equal(part.at([0.1, 2.3]).read(), frames[[3, 59]])
    aug = ca.Compose([ca.RandomTemporalCrop(4), ca.RandomResizedCrop(24)])
    assert torch.equal(aug(part, seed=1), aug(frames[order], seed=1))


@pytest.mark.parametrize("order", [[0, 0, 1, 5, 5, 5, 9, 9], [9, 0, 9, 3, 2, 1, 1, 0]])
def test_listed_frames_that_are_decoded_in_parts(tmp_path, order):
    frames = [frame.repeat(8, 0).repeat(8, 1) for frame in moving_frames(10, (135, 240))]
    clip = ca.open(write_video(tmp_path / "a.mp4", frames=frames, options={"preset": "ultrafast"}))
    order, aug = np.repeat(order, 2), ca.Resize(32)
    assert torch.equal(aug(clip[order]), aug(clip.read(order)))


def test_frames_at_times(clip, frames):
    assert torch.equal(clip.at([0.41, 0.39, 2.39, -0.01, 0.02]).read(), frames[[10, 10, 59, 0, 0]])
    rounded = torch.arange(60, dtype=torch.float32) / 25
    assert torch.equal(clip.at(rounded, tolerance=0).read(), frames)
    assert torch.equal(clip[20:].at(1.0, tolerance=1e-4).read(), frames[25:26])


def test_pipelines_equal_those_on_decoded_frames(clip, frames):
    aug = ca.Compose([ca.RandomTemporalCrop(6, 3), ca.RandomResizedCrop(24), ca.RandomRotation(20)])
    for seed in range(3):
        assert torch.equal(aug(clip[7:], seed=seed), aug(frames[7:], seed=seed))


def test_pickles_name_only_the_loader(clip, frames):
    stored = pickle.dumps(clip[3:9], protocol=2)
    names = {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    assert [name for name in names if "clipaug" in name] == ["clipaug.io restore_clip"]
    assert torch.equal(pickle.loads(stored).read(), frames[3:9])


def test_the_first_stored_form_still_loads(video, frames, tmp_path):
    np.save(array := str(tmp_path / "a.npy"), frames.permute(0, 2, 3, 1))
    Image.fromarray(np.load(array)[0]).save(picture := str(tmp_path / "a.png"))
    options = {"mask": False, "fps": None}
    stored = {
        "video": {"source": str(video), "stream": None, "upright": True, "threads": 1},
        "array": {"path": array, "timestamps": None, **options},
        "frames": {"sources": [picture], "name": "", "upright": True, "reduce_to": None, **options},
        "part": {"clip": ca.open(video), "frames": range(3)},
    }
    for kind, arguments in stored.items():
        assert torch.equal(ca.io.restore_clip(kind, arguments)[0], frames[0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda clip: clip.read([0, -61]), IndexError, "no frame -61 in 60"),
        (lambda clip: clip.read([0.5]), TypeError, "whole frame numbers"),
        (lambda clip: clip.read(torch.ones(60, dtype=bool)), TypeError, "whole frame numbers"),
        (lambda clip: clip.read(3), TypeError, "whole frame numbers"),
        (lambda clip: clip[1, 2], TypeError, "a list of frame numbers"),
        (lambda clip: clip[[1, 60]], IndexError, "no frame 60 in 60"),
        (lambda clip: clip[[]], IndexError, "at least one frame"),
        (lambda clip: clip[np.ones(60, bool)], TypeError, "whole frame numbers"),
        (lambda clip: clip.at([1, 2.5]), ValueError, "no frame lies at 2.5 s.* 2.36 s"),
        (lambda clip: clip.at([-0.03]), ValueError, "no frame lies at -0.03 s"),
        (lambda clip: clip.at([1.01], 0.005), ValueError, "within 0.005 s of 1.01 s.* at 1 s"),
        (lambda clip: clip.at([float("nan")]), ValueError, "takes seconds"),
        (lambda clip: clip.at("1"), ValueError, "takes seconds"),
        (lambda clip: clip.at([1], -1), ValueError, "tolerance must be"),
        (lambda clip: clip[::-1], ValueError, "backwards"),
        (lambda clip: clip[60:], IndexError, "none of its 60"),
        (lambda clip: clip.between(3, 4), IndexError, "at 0 s to 2.36 s"),
    ],
)
def test_bad_indices(video, call, error, message):
    with pytest.raises(error, match=f"run.mp4: .*{message}"):
        call(ca.open(video))


@pytest.mark.parametrize(
    "options",
    [{"fps": 30}, {"mask": True}, {"threads": 0}, {"stream": "0"}, {"reduce_to": 0.5}],
    ids=str,
)
def test_bad_options(video, options):
    with pytest.raises(ValueError, match=f"open: {next(iter(options))}"):
        ca.open(video, **options)


@pytest.mark.parametrize("source", [None, 3, torch.zeros(2, 3, 4, 4), {"a.png"}, io.StringIO("a")])
def test_bad_sources(source):
    with pytest.raises(TypeError, match="open takes"):
        ca.open(source)


def test_a_short_video_is_padded_or_reported(tmp_path):
    clip = ca.open(write_video(tmp_path / "a.mp4", 3))
    with pytest.raises(ValueError, match=r"RandomTemporalCrop.* the clip has 3"):
        ca.RandomTemporalCrop(16)(clip)
    looped = ca.RandomTemporalCrop(16, if_short="loop")(clip)
    assert torch.equal(looped, clip.read([at % 3 for at in range(16)]))


def test_a_relative_path_outlives_a_change_of_folder(video, frames, monkeypatch, tmp_path):
    monkeypatch.chdir(video.parent)
    clip = ca.open(video.name)
    clip.close()
    monkeypatch.chdir(tmp_path)
    assert torch.equal(clip[9], frames[9])


def test_importing_loads_no_decoder_and_keeps_the_builtin():
    code = "import builtins, sys, clipaug; assert not {'av', 'torchcodec'} & {*sys.modules}\n"
    code += "from clipaug import *; assert open is builtins.open"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(ca.__file__).parents[1])


def test_arrays_are_cropped_in_place(tmp_path):
    np.save(tmp_path / "a.npy", moving_frames(3))
    clip = ArrayClip(str(tmp_path / "a.npy"), timestamps=np.array([0, 0.1, 0.5]))
    (part,) = clip._decode([1], Region(2, 10, 4, 20))
    with open(tmp_path / "a.npy", "r+b") as file:
        file.seek(-3 * 48 * 64 * 3, 2)
        file.write(bytes(3 * 48 * 64 * 3))
    assert not part.any()
    assert (clip.fps, len(pickle.loads(pickle.dumps(clip)).between(0, 0.5))) == (4, 2)


def test_arrays_of_floats_and_ids(tmp_path):
    floats = np.asfortranarray(moving_frames(3) / np.float32(255))
    np.save(tmp_path / "a.npy", floats)
    flipped = ca.RandomHorizontalFlip(1)(ca.open(tmp_path / "a.npy"))
    assert np.array_equal(flipped.permute(0, 2, 3, 1), floats[:, :, ::-1])
    np.save(tmp_path / "a.npy", ids := np.arange(60).reshape(3, 4, 5) + 2**40)
    assert np.array_equal(ca.open(tmp_path / "a.npy", mask=True).read(), ids)
    with pytest.raises(ValueError, match="Open it with fps="):
        ca.open(tmp_path / "a.npy", mask=True).between(0, 1)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 3, 20, 20), np.uint8), "layout="),
        (np.zeros((4, 20, 20), np.uint8), "mask=True"),
        (np.zeros((0, 20, 20, 3), np.uint8), "has shape"),
        (np.zeros((4, 20, 20, 3), object), "holds object"),
    ],
)
def test_arrays_that_are_no_clip(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ca.ReadError, match=f"a.npy: .*{message}"):
        ca.open(tmp_path / "a.npy")
