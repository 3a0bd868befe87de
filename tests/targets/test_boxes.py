"""Boxes and keypoints."""

import pickle

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(3, 3, 20, 20)
RAGGED = [[[2, 2, 6, 6], [12, 12, 18, 16]], [], [[12, 11, 18, 15]]]
IDS = [[7, 9], [], [9]]


def _lists(boxes, field=None):
    return [frame.tolist() for frame in boxes.per_frame(field)]


def _moved(steps, target, clip=CLIP):
    return ca.Compose(steps)(clip, target)[1]


def test_a_flip_treats_points_as_boxes():
    clip, flip = noise(1, 3, 5, 10), ca.RandomHorizontalFlip(1)
    _, boxes, points = flip(clip, ca.Boxes([[[2, 0, 3, 1]]]), ca.Keypoints([[[2.5, 1.0]]]))
    assert (boxes[0].tolist(), points.data.tolist()) == ([[7, 0, 8, 1]], [[[7.5, 1]]])


def test_a_quarter_turn():
    turned = _moved([ca.RandomRotation((90, 90))], ca.Boxes([[2, 4, 6, 10]]))
    assert turned.data.tolist() == [[4, 14, 10, 18]]


def test_ragged_frames_keep_their_fields_in_step():
    scores = [np.array([[0.5, 1], [0.25, 2]]), np.zeros((0, 2)), np.array([[0.75, 3]])]
    boxes = ca.Boxes(RAGGED, ids=IDS, scores=scores)
    moved = _moved([ca.Crop(8, 8, 12, 9), ca.RandomTimeReversal(1)], boxes)
    assert _lists(moved) == [[[4, 3, 9, 7]], [], [[4, 4, 9, 8]]]
    assert _lists(moved, "ids") == [[9], [], [9]]
    assert _lists(moved, "scores") == [[[0.75, 3]], [], [[0.25, 2]]]
    assert moved.ids.tolist() == [[9, -1], [-1, -1], [7, 9]]
    assert moved.visible[moved.valid].tolist() == pytest.approx([5 / 6] * 2)
    assert _lists(boxes) == RAGGED


@pytest.mark.parametrize(("frames", "ids"), [(RAGGED, IDS), ([[], [], []], [[], [], []])])
def test_a_crop_that_misses_every_box(frames, ids):
    moved = _moved([ca.Crop(0, 8, 8, 8), ca.Pad(10)], ca.Boxes(frames, ids=ids))
    assert [tuple(frame.shape) for frame in moved] == [(0, 4)] * 3
    assert [(tuple(own.shape), own.dtype) for own in moved.per_frame("ids")] == [
        ((0,), torch.int64)
    ] * 3


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(
    ("format", "given", "wanted"),
    [
        ("xyxy", [4, 2, 8, 10], [2, 4, 6, 20]),
        ("xywh", [4, 2, 4, 8], [2, 4, 4, 16]),
        ("CXCYWH", [6, 6, 4, 8], [4, 12, 4, 16]),
    ],
)
def test_formats(format, given, wanted, normalized):
    given, wanted = torch.tensor([given]), torch.tensor([wanted]).float()
    if normalized:
        given, wanted = given / 20, wanted / torch.tensor([10, 40, 10, 40])
    steps = [ca.Crop(0, 2, 20, 10), ca.Resize((40, 10))]
    assert torch.allclose(
        _moved(steps, ca.Boxes(given, format, normalized=normalized)).data, wanted
    )


def test_conversion():
    moved = _moved([ca.ConvertBoundingBoxFormat("cxcywh", normalized=True)], ca.Boxes(RAGGED))
    assert (moved.format, moved.normalized) == ("cxcywh", True)
    assert moved[2].tolist()[0] == pytest.approx([0.75, 0.65, 0.3, 0.2])


def test_overhang_is_cut_or_left():
    steps, box = [ca.Crop(0, 0, 10, 10), ca.Pad(5)], [[-2, 6, 6, 14]]
    assert _moved(steps, ca.Boxes(box)).data.tolist() == [[5, 11, 11, 15]]
    whole = _moved(steps, ca.Boxes(box, clip=False))
    assert (whole.data.tolist(), whole.visible.tolist()) == ([[3, 11, 11, 19]], [0.375])
    cut = _moved([*steps, ca.ClampBoundingBoxes()], ca.Boxes(box, clip=False))
    assert cut.data.tolist() == [[5, 11, 11, 15]]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({}, [[7, 9], [], [9]]),
        ({"min_size": 3}, [[7], [], [9]]),
        ({"min_area": 17}, [[], [], [9]]),
        ({"min_visible": 0.6}, [[7], [], [9]]),
        ({"min_visible": 0.6, "per": "track"}, [[7], [], []]),
    ],
)
def test_sanitising(options, ids):
    crop, sanitize = ca.Crop(0, 0, 14, 20), ca.SanitizeBoundingBoxes(**options)
    assert _lists(_moved([crop, sanitize], ca.Boxes(RAGGED, ids=IDS)), "ids") == ids
    assert _lists(sanitize(crop(CLIP, ca.Boxes(RAGGED, ids=IDS)))[1], "ids") == ids


def test_a_padded_column_is_a_track():
    data = torch.tensor([[0.0, 0, 4, 4], [5, 5, 9, 9], [2, 2, 8, 8]]).repeat(3, 1, 1)
    data[2, 1] += 10
    valid = torch.ones(3, 3, dtype=torch.bool)
    valid[1, 2] = False  # absent, which is not lost
    steps = [ca.Crop(0, 0, 12, 12), ca.SanitizeBoundingBoxes(per="track")]
    moved = _moved(steps, ca.Boxes(data, valid=valid, labels=[3, 4, 5]))
    assert _lists(moved, "labels") == [[3, 5], [3], [3, 5]]


def test_pairs_swap_in_a_mirror():
    wrists = ca.Keypoints([[[2, 1], [7, 2], [5, 3]]], [[2, 1, 2]], pairs=[(0, 1)])
    clip, across, down = noise(1, 3, 5, 10), ca.RandomHorizontalFlip(1), ca.RandomVerticalFlip(1)
    moved = _moved([across], wrists, clip)
    assert moved.data.tolist() == [[[3, 2], [8, 1], [5, 3]]]
    assert moved.visible.tolist() == [[1, 2, 2]]
    # Two mirrors are a half turn, which keeps left and right.
    assert _moved([across, down], wrists, clip).data.tolist() == [[[8, 4], [3, 3], [5, 2]]]


def test_a_point_that_was_cropped_away_stays_hidden():
    people = [np.array([[[2.0, 2], [15, 15]]]), np.zeros((0, 2, 2)), np.full((2, 2, 2), 3.0)]
    moved = _moved([ca.Crop(0, 0, 10, 10), ca.Pad(10)], ca.Keypoints(people))
    assert moved.data[0, 0].tolist() == [[12, 12], [25, 25]]
    assert moved.visible.sum(-1).tolist() == [[1, 0], [0, 0], [2, 2]]


def test_containers_move_and_pickle():
    boxes = pickle.loads(pickle.dumps(ca.Boxes(RAGGED, ids=IDS)))
    assert _lists(boxes, "ids") == IDS
    assert b"clipaug.targets" not in pickle.dumps(boxes)
    there = boxes.to("meta")
    assert {own.device.type for own in (there.data, there.valid, there.ids, there.visible)} == {
        "meta"
    }
    assert (
        repr(boxes) == "Boxes(shape=(3, 2, 4), dtype=torch.float32, format='xyxy', fields=['ids'])"
    )


def test_slices_gaps_strays_and_half_precision():
    boxes = ca.Boxes([RAGGED[0], None, [[9, 9, 8, 12], *RAGGED[2]]], ids=[[7, 9], None, [1, 9]])
    assert _lists(_moved([], boxes)[1:], "ids") == [[], [9]]
    coarse = ca.Boxes(torch.tensor([[1.5, 2.25, 3, 4]], dtype=torch.bfloat16))
    assert _moved([ca.Resize(2020)], coarse).data.tolist() == [[151.5, 227.25, 303, 404]]
    with pytest.warns(UserWarning, match="normalized=True"):
        ca.Boxes([[0.1, 0.1, 0.5, 0.5]])
