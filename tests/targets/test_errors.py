"""Nothing that should have moved passes through, and a target that does not fit is named."""

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(4, 3, 40, 48)
BATCH, MASK, BOXES = (
    CLIP.expand(2, -1, -1, -1, -1),
    CLIP[:, 0],
    torch.tensor([1.0, 1, 9, 9]).repeat(4, 2, 1),
)
TV_BOXES = tv_tensors.BoundingBoxes(BOXES[0], format="XYXY", canvas_size=(40, 48))
RESIZE, REVERSE = ca.Resize(20), ca.RandomTimeReversal(0)
TWO = {"a": "clip", "b": "clip"}


class Lines(tv_tensors.TVTensor):
    pass


class Annotation:
    def __init__(self):
        self.boxes = ca.Boxes(BOXES)


def _assert_says(error, words):
    assert all(word in str(error.value) for word in words.split(" | ")), error.value


@pytest.mark.parametrize(
    ("step", "extra", "words"),
    [
        (RESIZE, MASK, "What is the second one | keys={'x': \"mask\"}"),
        (RESIZE, CLIP.clone(), "What is the second one"),
        (RESIZE, torch.zeros(4, 64, 64), "What is the second one"),
        (RESIZE, ca.Mask(MASK[:3]), "(3, 40, 48) | 4 frames"),
        (RESIZE, tv_tensors.Mask(MASK[..., :30]), "40x30 | 40x48"),
        (RESIZE, ca.Map(MASK[:, :20]), "20x48 | 40x48"),
        (RESIZE, ca.Boxes(BOXES[:2]), "(2, 2, 4) | 4 frames"),
        (RESIZE, ca.Boxes(BOXES.expand(4, -1, -1, -1)), "too many"),
        (RESIZE, ca.Keypoints(BOXES[:3, :, :2]), "4 frames"),
        (RESIZE, ca.Series(range(5)), "(5,) | 4 frames"),
        (RESIZE, ca.Flow(CLIP[:2, :2].float()), "3 steps"),
        (RESIZE, tv_tensors.BoundingBoxes(BOXES[0], format="XYXY", canvas_size=(9, 9)), "9x9"),
        (
            RESIZE,
            tv_tensors.BoundingBoxes(torch.ones(1, 5), format="XYWHR", canvas_size=(40, 48)),
            "XYWHR",
        ),
        (RESIZE, torch.ones(3).as_subclass(Lines), "Lines | ca.Keep"),
        (REVERSE, torch.zeros(4, 7), "a row for each | ca.Series"),
        (REVERSE, [[0.5, 2]] * 4, "a row for each | ca.Series"),
        (REVERSE, [{"boxes": TV_BOXES}] * 4, "a row for each | one ca.Boxes"),
        (ca.PerFrame(ca.RandomCrop(9)), TV_BOXES, "no time axis | ca.Boxes"),
        (ca.PerFrame(ca.RandomHorizontalFlip()), ca.Label(0, hflip=[(0, 1)]), "one by one"),
        (ca.Pad(1), ca.Mask(MASK, fill=-1), "-1 | uint8"),
        (ca.CenterTemporalCrop(2), ca.Boxes(BOXES[:, 0]), "as many rows | data[:, None]"),
        (RESIZE, ca.Series([{"boxes": TV_BOXES}] * 4), "inside a Series"),
        (RESIZE, ca.Series([{"bbox": [1, 1, 9, 9]}] * 4), "coordinates"),
        (RESIZE, Annotation(), "Annotation | dataclass"),
        (RESIZE, ca.Map(MASK[..., None]), "its last axes"),
        (RESIZE, {"bbox": [1, 1, 9, 9]}, "ca.Boxes"),
        (RESIZE, {"boxes": torch.ones(4, 2, 6)}, "ca.Boxes"),
        (RESIZE, {"keypoints": torch.ones(2, 51)}, "ca.Keypoints"),
        (RESIZE, {"mask": MASK[0, ::2, ::2]}, "What is the second one"),
        (ca.AugMix(), ca.Mask(MASK), "AugMix"),
        (ca.Lambda(torch.clone), ca.Boxes(BOXES), "Lambda(clone) | pixels_only=True"),
        (ca.SanitizeBoundingBoxes(), TV_BOXES, "no labels | labels_getter"),
        (ca.SanitizeBoundingBoxes(per="track"), ca.Boxes(list(BOXES)), "ids="),
    ],
)
def test_the_key_is_named(step, extra, words):
    with pytest.raises(ValueError, match=r"input\['x'\]") as error:
        step({"video": CLIP, "x": extra}, seed=0)
    _assert_says(error, words)


@pytest.mark.parametrize(
    ("step", "sample", "words"),
    [
        (RESIZE, {"v": CLIP, "gt_boxes": BOXES}, "['gt_boxes'] | ca.Boxes"),
        (RESIZE, {"v": CLIP, "bboxes": list(BOXES.numpy())}, "['bboxes'] | ca.Boxes"),
        (RESIZE, {"v": CLIP, "boxes": BOXES.tolist()}, "['boxes'] | ca.Boxes"),
        (RESIZE, {"v": CLIP, "keypoints": torch.ones(4, 17, 3)}, "['keypoints'] | ca.Keypoints"),
        (RESIZE, (BATCH, ca.Mask(MASK)), "[1] | 2 clips"),
        (RESIZE, (BATCH, TV_BOXES), "[1] | list with one for each"),
        (RESIZE, ca.Mask(MASK), "found no frames"),
        (ca.Compose([], keys={"mask": "mask"}), {"v": CLIP, "y": 1}, "'mask' | lacks"),
        (ca.Compose([], keys={"y": "boxes"}), {"v": CLIP, "y": MASK}, "['y'] | (T, N, 4)"),
        (ca.Compose([], keys=TWO), {"a": CLIP, "b": BATCH}, "['b'] is a batch of 2"),
        (ca.Compose([], keys=TWO), {"a": CLIP, "b": "run.mp4"}, "['b'] | str"),
        (ca.Only("c", RESIZE), {"a": CLIP}, "Only names 'c' | ['a']"),
        (
            ca.Compose([ca.Only("a", RESIZE)], keys=TWO),
            {"a": CLIP, "b": CLIP, "m": ca.Mask(MASK)},
            "['m'] | ['a'] or to input['b']",
        ),
        (ca.MixUp(labels_getter=None), (BATCH, ca.Mask(BATCH[:, :, 0])), "[1] | mixed"),
        (
            ca.Lambda(lambda c: c[1:], pixels_only=True),
            (CLIP, ca.Series(range(4))),
            "cannot follow",
        ),
        (
            ca.Compose([ca.RandomTemporalCrop(2)], keys=TWO),
            {"a": CLIP, "b": CLIP[1:]},
            "4 frames | ['b'] 3 | in step",
        ),
        (ca.RandomIoUCrop(), CLIP, "RandomIoUCrop: needs boxes"),
        (ca.Compose([ca.PadBatch(), RESIZE]), BATCH, "after PadBatch | mask=False"),
        (ca.Compose([ca.ThreeCrop(9), ca.PadBatch()]), BATCH, "cannot pad views"),
        (ca.KeepObjects(torch.clone), CLIP, "cannot be drawn again"),
    ],
)
def test_bad_samples(step, sample, words):
    with pytest.raises(ValueError, match=r"^\w+: ") as error:
        step(sample)
    _assert_says(error, words)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("Boxes(BOXES, 'ltrb')", "format | xyxy"),
        ("Boxes(BOXES[..., :3])", "(T, N, 4) | (4, 2, 3)"),
        ("Boxes([[[5, 5, 2, 2]]])", "negative size | format="),
        ("Boxes(list(BOXES), ids=[[1, 2], [1], [1, 2], [1, 2]])", "frame 1 has 2 boxes but 1 ids"),
        ("Boxes(list(BOXES), ids=[1, 2])", "ids | 4 frames"),
        ("Boxes(BOXES, ids=[1, 2, 3])", "ids | (4, 2) | (3,)"),
        ("Boxes(BOXES, names=['cat', 'dog'])", "names | numbers"),
        ("Boxes(BOXES, visible=[1, 1])", "visible is taken"),
        ("Boxes(BOXES, normalized=True)", "9 is no share"),
        ("Boxes(BOXES, normalised=True)", "no option normalised="),
        ("Boxes(BOXES, keypoints=BOXES)", "never moves | ca.Keypoints"),
        ("Boxes([[1, 1, 9, 9], []])", "also for one"),
        ("Boxes([TV_BOXES], 'xywh')", "XYXY | format="),
        ("Keypoints(np.ones((4, 17, 3)))", "rows[..., :2]"),
        ("Keypoints(np.ones((4, 2, 2)), np.ones(4))", "visible | (4, 2)"),
        ("Keypoints(np.ones((4, 2, 2)), pairs=[(0, 2)])", "pairs | 0 to 1"),
        ("Keypoints(np.ones((4, 3, 2)), pairs=[(0, 1), (0, 2)])", "two partners"),
        ("Flow(np.ones((3, 40, 48, 2)))", "(T - 1, 2, H, W) | come last"),
        ("Flow(np.ones((3, 2, 4, 4)), sparse=True)", "valid="),
        ("Mask(MASK, fill=(1, 2, 3))", "one number"),
        ("Map(MASK.long(), interpolation='bilinear')", "bilinear | int64"),
        ("Label(1, hflip=[('left', 'right')])", "names or numbers"),
        ("Compose([], keys={'m': 'masks'})", "keys['m'] | 'mask'"),
        ("Only([], RESIZE)", "Only: keys"),
        ("PadBatch(0)", "PadBatch: multiple"),
        ("KeepObjects(RESIZE, keep='some')", "keep | 'any'"),
        ("KeepObjects(REVERSE)", "whole clip"),
        ("RandomIoUCrop(0.5, 0.4)", "max_scale | 0.5 to 1"),
        ("SanitizeBoundingBoxes(min_visible=2)", "min_visible | 0 to 1"),
    ],
)
def test_bad_arguments(source, words):
    with pytest.raises((ValueError, TypeError)) as error:
        eval(source, {**vars(ca), **globals(), "np": np})
    _assert_says(error, words)
