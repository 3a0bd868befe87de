"""Rows, labels, `keys=`, several clips, views, callables, and draws that look at targets."""

import pickle
from collections import namedtuple
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import kornia.augmentation as K
import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(4, 3, 20, 24)
MASK = CLIP[:, 0].long()
FLIP, REVERSE = ca.RandomHorizontalFlip(1), ca.RandomTimeReversal(1)
BOX = [[[2.0, 2, 6, 6]]] * 4


def test_a_series_follows_in_time_only():
    actions = torch.arange(28).view(4, 7)
    sample = CLIP, ca.Series(actions), ca.Series(list("abcd")), ca.Keep(MASK)
    _, moved, names, kept = ca.Compose([FLIP, ca.CenterTemporalCrop(2, 2), REVERSE])(sample)
    assert torch.equal(moved.data, actions[[2, 0]])
    assert names.data == ["c", "a"]
    assert kept.data is MASK


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [
        ([], 86),
        ([FLIP], 87),
        ([FLIP, FLIP], 86),
        ([REVERSE], 5),
        ([ca.RandomVerticalFlip(1)], 86),
        ([ca.CenterTemporalCrop(2)], 86),
    ],
)
def test_labels_that_change(steps, wanted):
    label = partial(ca.Label, hflip={86: 87, 87: 86}, reverse=[(5, 86)])
    aug = ca.Compose(steps, keys={1: label})
    assert aug(CLIP, 86)[1] == wanted
    assert aug(CLIP, torch.eye(90)[86])[1].argmax() == wanted
    assert aug(CLIP.expand(2, -1, -1, -1, -1), torch.tensor([86, 3]))[1].tolist() == [wanted, 3]


def test_labels_change_clip_by_clip_and_are_then_mixed():
    batch, flip = CLIP.expand(8, -1, -1, -1, -1), ca.RandomHorizontalFlip()
    label = ca.Label(torch.zeros(8, dtype=torch.long), hflip=[(0, 1)])
    clips, moved = ca.Compose([flip])(batch, label, seed=0)
    assert moved.data.tolist() == [int(not torch.equal(clip, CLIP)) for clip in clips]
    assert 0 < moved.data.sum() < 8
    mixed = ca.Compose([flip, ca.MixUp(num_classes=2)])(batch, label, seed=0)[1]
    assert mixed[:, 1].sum() == pytest.approx(moved.data.sum())


def test_keys_give_back_what_came_in():
    keys = {
        "m": "mask",
        "b": partial(ca.Boxes, format="xywh"),
        "p": "keypoints",
        "a": "series",
        "k": "keep",
    }
    frames = [np.array([[2.0, 2, 4, 4], [20, 2, 4, 4]]), np.zeros((0, 4))] * 2
    sample = {
        "v": CLIP,
        "more": {"m": MASK.numpy(), "k": MASK},
        "b": frames,
        "p": torch.ones(4, 1, 2),
        "a": [1, 2, 3, 4],
    }
    aug = ca.Compose([ca.Crop(0, 0, 20, 10), FLIP, REVERSE], keys=keys)
    twin = eval(repr(aug), {**vars(ca), "partial": partial})
    plan = pickle.loads(pickle.dumps(aug.sample(sample)))
    for out in (aug(sample), twin(sample), ca.apply(plan, sample)):
        assert np.array_equal(out["more"]["m"], out["v"][:, 0])
        assert [frame.tolist() for frame in out["b"]] == [[], [[4, 2, 4, 4], [0, 0, 0, 0]]] * 2
        assert (out["p"][0].tolist(), out["a"]) == ([[9, 1]], [4, 3, 2, 1])
        assert out["more"]["k"] is MASK


def test_keys_know_a_named_tuple_s_fields():
    pair = namedtuple("Pair", "video masks")(CLIP, MASK)
    out = ca.Compose([FLIP], keys={"masks": "mask"})(pair)
    assert torch.equal(out.masks, MASK.flip(-1))


def test_clips_of_one_sample_share_their_draw():
    steps = [ca.RandomResizedCrop(8), ca.RandAugment(), ca.RandomTemporalCrop(2)]
    aug = ca.Compose(steps, keys={"left": "clip", "right": "clip"})
    for clip in (CLIP, CLIP.expand(3, -1, -1, -1, -1)):
        sample = {"left": clip, "right": clip.clone(), "depth": ca.Map(clip[..., 0, :, :])}
        out = aug(sample)
        assert torch.equal(out["left"], out["right"])
        replayed = ca.apply(aug.sample(sample, seed=4), sample)
        assert torch.equal(replayed["right"], aug(sample, seed=4)["right"])


def test_only_some_clips_of_different_sizes():
    wrist = noise(4, 3, 10, 10)
    sample = {
        "top": {"rgb": CLIP, "boxes": ca.Boxes(BOX)},
        "wrist": {"rgb": wrist, "boxes": ca.Boxes(BOX)},
        "mask": ca.Mask(wrist[:, 0]),
        "actions": ca.Series(range(4)),
    }
    aug = ca.Compose([ca.Only("wrist", [FLIP, ca.Pad(1)]), REVERSE], keys={"rgb": "clip"})
    out = aug(sample)
    assert torch.equal(out["top"]["rgb"], CLIP.flip(0))
    assert torch.equal(out["mask"].data, out["wrist"]["rgb"][:, 0])
    assert [out[key]["boxes"][0].tolist() for key in ("top", "wrist")] == [BOX[0], [[5, 3, 9, 7]]]
    assert out["actions"].data.tolist() == [3, 2, 1, 0]


def test_collated_views_take_one_call():
    views = ca.collate([(ca.Views(ca.RandomCrop(8), n=2)(CLIP), 1)] * 3)
    (first, second), _ = ca.Compose([ca.Resize(4)], keys={0: "clip"})(views)
    assert first.shape == second.shape == (3, 4, 3, 4, 4)


@pytest.mark.parametrize("last", [ca.Identity(), ca.Lambda(torch.clone, pixels_only=True)])
def test_each_view_has_its_targets(last):
    aug = ca.Compose([FLIP, ca.Views(ca.RandomCrop(9), n=3), last, ca.RandomTemporalCrop(2)])
    clips, masks = aug(CLIP, ca.Mask(MASK))
    assert [torch.equal(c[:, 0], m.data) for c, m in zip(clips, masks, strict=True)] == [True] * 3


@pytest.mark.parametrize(
    "step", [ca.Lambda(torch.clone, pixels_only=True), K.RandomBrightness((1, 1))]
)
def test_targets_pass_a_callable_that_moves_nothing(step):
    aug = ca.Compose([ca.RandomCrop(15), ca.PerFrame([ca.RandomCrop(12), step]), step, FLIP])
    clip, mask = aug(CLIP, ca.Mask(MASK))
    assert torch.equal(clip[:, 0], mask.data)


class CropToFirstBox(ca.Transform):
    def draw(self, rng, spec):
        left, top, right, bottom = spec.targets["boxes"][0][0].int().tolist()
        return ca.Crop(top, left, bottom - top, right - left)


def test_a_draw_sees_targets_as_they_are_at_its_place():
    boxes = ca.Boxes([[[2 + t, 2, 4, 4]] for t in range(4)], "xywh")
    out = ca.Compose([FLIP, ca.PerFrame(CropToFirstBox())])({"video": CLIP, "boxes": boxes})
    assert out["boxes"].data.tolist() == [[[0, 0, 4, 4]]] * 4
    assert torch.equal(out["video"][3], CLIP[3, :, 2:6, 5:9].flip(-1))


def _corner_objects():
    ids = torch.zeros(4, 20, 24, dtype=torch.int64)
    ids[:, 6:8, 6:8], ids[:2, 12:14, 14:16], ids[2:, :2, :2] = 3, 900, 900
    planes = torch.stack([ids == 3, ids == 900], 1)
    boxes = [[[6, 6, 8, 8], [14, 12, 16, 14] if t < 2 else [0, 0, 2, 2]] for t in range(4)]
    points = torch.tensor(boxes)[:, :, None, :2] + 1
    return [ca.Mask(ids), ca.Mask(planes), ca.Boxes(boxes), ca.Keypoints(points)]


def test_a_flip_that_swaps_a_pair_of_points_loses_neither():
    def plan(step, visible):
        points = ca.Keypoints([[[2, 2], [12, 12]]] * 4, [visible] * 4, pairs=[(0, 1)])
        return ca.KeepObjects(step).sample(CLIP, points, seed=0)

    flip, crop = ca.RandomHorizontalFlip(1), ca.Crop(0, 0, 8, 8)
    assert plan(flip, [1, 0]) == flip.sample(CLIP, seed=0)
    assert plan([crop, flip], [1, 1]) == ca.Identity().sample(CLIP)


@pytest.mark.parametrize("target", _corner_objects(), ids=["ids", "planes", "boxes", "points"])
def test_keeping_objects(target):
    def places(**options):
        step = ca.KeepObjects(ca.RandomCrop(10), **options)
        plans = [step.sample(CLIP, target, seed=seed) for seed in range(40)]
        return [plan._ops[0].fields()[:2] if plan._ops else None for plan in plans]

    assert set(places()) == {None}  # no crop holds all of them on all frames
    both = {place for place in places(tries=200, frames="first")}
    assert len(both) > 3
    assert all(3 <= top <= 7 and 5 <= left <= 7 for top, left in both)
    assert all(top <= 7 and left <= 7 for top, left in places(tries=200, keep="any"))
    assert 0 < places(tries=1, keep="any").count(None) < 40


def test_explain_lists_targets_and_who_looks_at_them():
    text = str(ca.explain(ca.RandomIoUCrop(), {"video": CLIP, "boxes": ca.Boxes(BOX)}))
    assert "input['boxes']: Boxes(shape=(4, 1, 4)" in text
    assert "RandomIoUCrop looks at them" in text


def test_namespaces_and_dicts_under_a_key():
    sample = {
        "video": CLIP,
        "more": SimpleNamespace(mask=ca.Mask(MASK)),
        "action": {"arm": torch.arange(4)},
    }
    out = ca.Compose([FLIP, REVERSE], keys={"action": "series"})(sample)
    assert torch.equal(out["more"].mask.data, MASK.flip(0, 2))
    assert out["action"]["arm"].tolist() == [3, 2, 1, 0]
    assert torch.equal(sample["more"].mask.data, MASK)


@pytest.mark.parametrize("key", [None, (0, 1), 0.5])
def test_a_number_passes_through_under_any_key(key):
    assert FLIP({"video": CLIP, "scores": {key: 0.9}})["scores"] == {key: 0.9}


@pytest.mark.parametrize("value", [Fraction(30000, 1001), np.array("name")])
def test_kept_values_that_make_no_tensor_collate_to_a_list(value):
    assert [kept.data for kept in ca.collate([ca.Keep(value)] * 2)] == [value] * 2


def test_box_options_may_be_numpy_flags():
    boxes = ca.Boxes(BOX, normalized=np.False_, clip=np.False_)
    assert repr(boxes) == repr(ca.Boxes(BOX, clip=False))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64])
def test_each_mask_of_a_batch_keeps_its_own_fill(dtype):
    masks = [ca.Mask(MASK.to(dtype), fill=0), ca.Mask(MASK.to(dtype))]
    pad = ca.Pad(1, fill={torch.Tensor: 0, ca.Mask: 255})
    _, padded = pad(torch.stack([CLIP, CLIP]), masks)
    assert padded.data[:, 0, 0, 0].tolist() == [0, 255]
