"""Boxes and points of a batch move together, to the very values that each clip's get alone."""

import pytest
import torch

import clipaug as ca
from clipaug.targets import points as point_motion
from tests.support.clips import noise

CLIPS, FRAMES = 8, 4
CROP = [ca.RandomResizedCrop(12), ca.RandomHorizontalFlip()]
TOGETHER = {
    "crop": CROP,
    "pad": [ca.RandomZoomOut(), ca.RandomVerticalFlip(), ca.RandomCrop(16), ca.ClampKeyPoints()],
    "time": [CROP[0], ca.RandomTemporalCrop(3), ca.RandomTimeReversal(), CROP[1]],
    "sanitise": [*CROP, ca.SanitizeBoundingBoxes(3), ca.ConvertBoundingBoxFormat("cxcywh")],
    "some warped": [ca.RandomApply([ca.RandomRotation(20)], 0.3), *CROP],
}
ALONE = {
    "per track": [*CROP, ca.SanitizeBoundingBoxes(3, per="track")],
    "per frame": [ca.PerFrame(CROP)],
}


def sample(number):
    corners = noise(FRAMES, 3, 4, 1, seed=number)[..., 0] / 255
    points = noise(FRAMES, 2, 3, 2, seed=number) / 9
    ids = torch.arange(3).expand(FRAMES, 3)
    return {
        "video": noise(FRAMES, 3, 20, 24),
        "boxes": ca.Boxes(corners * 14 + 1, "xywh", ids=ids),
        "shares": ca.Boxes(corners * 0.7, "xywh", normalized=True, clip=False),
        "joints": ca.Keypoints(points, pairs=[(0, 2)]),
        "points": ca.Keypoints(points[:, 0]),
    }


@pytest.mark.parametrize("name", TOGETHER | ALONE)
def test_as_each_clip_alone(name, monkeypatch):
    groups, long_route = [], point_motion._merged_geometry
    monkeypatch.setattr(
        point_motion, "_merged_geometry", lambda *a: groups.append(1) or long_route(*a)
    )
    aug, samples = ca.Compose((TOGETHER | ALONE)[name]), [*map(sample, range(CLIPS))]
    batch = aug(ca.collate(samples), seed=1)
    assert bool(groups) == (name in TOGETHER)
    wanted = ca.collate([aug(own, seed=(1, index)) for index, own in enumerate(samples)])
    for key in ("boxes", "shares", "joints", "points"):
        assert repr(batch[key]) == repr(wanted[key])
        for field in ("data", "visible", "valid", "ids"):
            if hasattr(wanted[key], field):
                assert torch.equal(getattr(batch[key], field), getattr(wanted[key], field)), key
