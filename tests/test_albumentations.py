"""albumentations' steps in a pipeline."""

import importlib

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import clipaug as ca
from tests.loader.common import Calling
from tests.support.clips import as_array, as_images, noise
from tests.support.videos import write_video

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
CLIP = noise(1, 3, 16, 16).expand(2, -1, -1, -1)


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # its import would ask the network
    return importlib.import_module("albumentations")


@pytest.fixture
def step(library):
    steps = [library.RandomBrightnessContrast(p=1), library.RGBShift(p=1)]
    return ca.Compose([library.Compose(steps, seed=1)])


@pytest.mark.parametrize("ours", [True, False], ids=["ClipLoader", "DataLoader"])
def test_workers_and_epochs_differ(step, ours):
    loader = (
        ca.ClipLoader([CLIP] * 4, step, num_workers=2, worker_type="processes")
        if ours
        else DataLoader(Calling(lambda _: step(CLIP), 4), num_workers=2)
    )
    clips = [batch[0] for _ in range(2) for batch in loader]
    assert len({clip.numpy().tobytes() for clip in clips}) == 8
    assert all(torch.equal(*clip) for clip in clips)  # one draw for both frames


def test_every_kind_of_clip_gives_the_same_for_a_seed(step, tmp_path):
    video = ca.open(write_video(tmp_path / "a.mp4", 2))
    wanted = step(frames := video.read(), seed=1)
    assert wanted.shape == frames.shape
    assert not torch.equal(wanted, frames)
    assert torch.equal(step(video, seed=1), wanted)
    for clip in (as_array(frames), as_images(frames)):
        assert np.array_equal(step(clip, seed=1), as_array(wanted))
    assert (step(frames.half() / 255, seed=1) * 255 - wanted).abs().max() < 3


def test_a_seed_gives_the_same_in_a_worker(step):
    (result,) = DataLoader(Calling(lambda _: step(CLIP, seed=3), 1), None, num_workers=1)
    assert torch.equal(result, step(CLIP, seed=3))


def test_only_its_pixel_steps_may_stand_beside_targets(library, step):
    mask = ca.Mask(CLIP[:, 0])
    assert torch.equal(step(CLIP, mask)[1].data, mask.data)
    assert torch.equal(ca.Compose([library.InvertImg(p=1)])(CLIP[0]), 255 - CLIP[0])
    flip = ca.Compose([library.Compose([library.HorizontalFlip(p=1)])])
    assert torch.equal(flip(CLIP), CLIP.flip(-1))
    with pytest.raises(ValueError, match="might move pixels"):
        flip(CLIP, mask)


def test_steps_that_change_the_axes(library):
    assert ca.Compose([library.ToGray(1, p=1)])(CLIP[..., :9]).shape == (2, 1, 16, 9)
    with pytest.raises(ValueError, match="Leave ToTensorV2 out"):
        ca.Compose([library.ToTensorV2()])(CLIP)
    with pytest.raises(ValueError, match=r"use ca\.Normalize"):
        ca.Compose([library.Normalize()])(CLIP)
