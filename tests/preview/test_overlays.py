"""Targets and outlines are painted where they lie."""

import pytest
import torch
from torchvision import tv_tensors

import clipaug as ca
from clipaug.tools.preview.overlays import _LEFT, _RIGHT, _UNKNOWN, colour_of, colour_of_draw
from tests.preview.common import extent, panels, pixels, show, where

BLACK = torch.zeros(3, 3, 48, 80, dtype=torch.uint8)
FLIP = ca.RandomHorizontalFlip(1)
BOX = torch.tensor([10.0, 20, 30, 40])


def _drawn(*targets, pipeline=FLIP, strip=0):
    """The draw's frames, at twice their size."""
    return pixels(panels(show(pipeline, (BLACK, *targets), 1, height=96))[1], strip)


@pytest.mark.parametrize(
    ("boxes", "last"),
    [
        (ca.Boxes(BOX.expand(3, 1, 4)), ca.Identity()),
        (ca.Boxes(BOX[None]), ca.ConvertBoundingBoxFormat("cxcywh", normalized=True)),
        (tv_tensors.BoundingBoxes(BOX, format="xyxy", canvas_size=(48, 80)), ca.Identity()),
    ],
)
def test_boxes(boxes, last):
    for frame in _drawn(boxes, pipeline=ca.Compose([FLIP, last])):
        assert extent(where(frame, colour_of(1))) == pytest.approx([100, 40, 140, 80], abs=1)


def test_a_track_keeps_its_colour_and_gets_a_tag():
    one, other = BOX.tolist(), [50, 20, 70, 40]
    frames = _drawn(ca.Boxes([[one, other], [], [other]], ids=[[7, 9], [], [9]]))
    assert extent(where(frames[0], colour_of(7))) == pytest.approx([100, 27, 140, 80], abs=1)
    assert not frames[1].any()
    assert torch.equal(where(frames[0], colour_of(9)), where(frames[2], colour_of(9)))
    assert not len(where(frames[2], colour_of(7)))


@pytest.mark.parametrize("as_planes", [False, True])
def test_masks(as_planes):
    ids = torch.zeros(3, 48, 80, dtype=torch.int64)
    ids[:, 20:40, 10:30] = 2
    mask = ca.Mask(torch.stack([ids == 1, ids == 2], 1) if as_planes else ids)
    frame = _drawn(mask)[0]
    assert extent(frame.any(0).nonzero().flip(1)) == [100, 40, 140, 80]
    assert frame[:, 60, 120].tolist() == pytest.approx([0.4 * own for own in colour_of(2)], abs=1)


def test_a_masks_fill_stays_clear():
    assert not _drawn(ca.Mask(BLACK[:, 0], fill=255), pipeline=ca.Pad(9)).any()


def test_left_and_right_change_places_and_hidden_points_are_left_out():
    data = torch.tensor([[10.0, 10], [30, 10], [40, 30]]).expand(3, 3, 2)
    frame = _drawn(ca.Keypoints(data, torch.tensor([[1, 1, 0]] * 3), pairs=[(0, 1)]))[0]
    for colour, x in ((_LEFT, 100), (_RIGHT, 140)):
        assert where(frame, colour).float().mean(0).tolist() == pytest.approx([x, 20], abs=1)
    assert not frame[:, 40:].any()


def test_flow_is_coloured_by_direction():
    rightwards = torch.tensor([3.0, 0])[:, None, None].expand(2, 2, 48, 80)
    flow = ca.Flow(rightwards, (torch.arange(80) < 60).expand(2, 48, 80))
    kept, flipped = (_drawn(flow, pipeline=own, strip=1) for own in (ca.Identity(), FLIP))
    assert kept[:, :, 0, 50].tolist() == [pytest.approx([255, 40, 40], abs=6)] * 3
    assert flipped[0, :, 0, 50].tolist() == pytest.approx([40, 255, 255], abs=6)
    assert extent(where(flipped[0], _UNKNOWN, 0)) == pytest.approx([0, 0, 40, 96], abs=1)


def test_maps_and_labels():
    depth = ca.Map(torch.linspace(2, 9, 80).expand(3, 48, 80))
    source, draw = panels(show(FLIP, (BLACK, depth, ca.Label(3, hflip=[(3, 4)])), 1))
    assert pixels(draw, 1)[0, 0, 0, [0, -1]].tolist() == [255, 0]
    assert (source.detail, draw.detail) == ("3 x 48 x 80, class 3", "3 x 48 x 80, class 4")


def _outlined(pipeline, **options):
    return pixels(panels(show(pipeline, BLACK, **{"height": 96, "outline": True, **options}))[0])


def test_each_draw_is_outlined_in_its_colour():
    aug = ca.Compose([FLIP, ca.RandomResizedCrop(16, (0.2, 0.3)), ca.Pad(5)])
    for seed in (0, 1):
        whole = ca.Boxes(torch.tensor([[5.0, 5, 21, 21]]))
        expected = 2 * ca.invert(aug.sample(BLACK, seed=seed), whole).data[0]
        found = extent(where(_outlined(aug)[0], colour_of_draw(seed)))
        assert found == pytest.approx(expected.tolist(), abs=2)


def test_no_draw_has_the_colour_of_an_object():
    draws, ids = (torch.tensor([*map(own, range(12))]) for own in (colour_of_draw, colour_of))
    assert (draws[:, None] - ids).abs().amax(2).min() >= 60


def test_an_outline_drifts():
    aug = ca.Drift(ca.RandomCrop(20))
    lefts = (-2 * aug.sample(BLACK, seed=1).matrix[:, 0, 2]).tolist()
    found = [extent(where(frame, colour_of_draw(0)))[0] for frame in _outlined(aug, n=1, seed=1)]
    assert found == pytest.approx(lefts, abs=2)
    assert abs(lefts[0] - lefts[-1]) > 10


def test_when_there_is_no_outline():
    crop = ca.RandomCrop(20)
    assert not _outlined(ca.Compose([FLIP, ca.Resize(20)])).any()
    assert not _outlined(crop, outline=False).any()
    assert not _outlined(ca.Compose([torch.fliplr, crop])).any()
    assert _outlined(ca.Compose([ca.Lambda(torch.clone, pixels_only=True), crop])).any()
