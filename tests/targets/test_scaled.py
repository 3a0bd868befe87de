"""A clip at a multiple of another's size stays in line with it."""

import pickle
import random
from functools import partial

import pytest
import torch
from torch.utils.data import default_collate

import clipaug as ca
from tests.support.clips import noise
from tests.support.scenes import random_geometry

SMALL = noise(4, 3, 18, 22)


def _repeated(clip, factor):
    return clip.repeat_interleave(factor, -1).repeat_interleave(factor, -2)


def _step_that_copies(rand):
    mode = rand.choice(["constant", "edge", "reflect", "symmetric"])
    crop = ca.RandomCrop((rand.randint(4, 20), rand.randint(4, 20)), 1, True, 9, mode)
    return rand.choice(
        [
            crop,
            ca.Pad([rand.randint(0, 30) for _ in range(4)], 7, mode),
            ca.RandomHorizontalFlip(),
            ca.RandomVerticalFlip(),
            ca.RandomRotate90(transpose=0.5),
            ca.Warp([[1, 0, rand.randint(-3, 3)], [0, 1, 2]], interpolation="nearest"),
            ca.RandomRescale(2, interpolation="nearest-exact"),
            ca.RandomZoomOut(5, (1, 2)),
            ca.PerFrame([crop, ca.RandomHorizontalFlip()]),
            ca.Drift(ca.RandomCrop(4)),
            ca.RandomTemporalCrop(3, if_short="loop"),
            ca.MirrorSequence(),
            ca.RandomErasing(1),
            ca.ColorJitter(0.4, saturation=0.4, hue=0.1),
            ca.PerCamera(ca.RandomCrop(4)),
            ca.PadBatch(5, mask=False),
        ]
    )


def test_repeated_pixels_stay_exactly_those_of_the_small_clip(runner):
    for seed in runner.seeds(60):
        rand = random.Random(seed)
        factor, steps = rand.randint(1, 4), [_step_that_copies(rand) for _ in range(4)]
        aug, given = ca.Compose(steps, backend=runner.backend), runner.place(SMALL)
        small, large = aug(given, ca.Scaled(_repeated(given, factor), factor), seed=seed)
        assert torch.equal(large.data, _repeated(small, factor)), steps
        assert torch.equal(small, aug(given, "alone", seed=seed)[0])


@pytest.mark.parametrize("seed", range(40))
def test_any_geometry_takes_its_points_to_a_multiple_of_the_small_ones(seed):
    rand, points = random.Random(seed), torch.rand(4, 30, 2) * 40
    steps = [
        *random_geometry(rand),
        rand.choice([ca.LensDistortion(p=1), ca.RandomRotation(30, expand=True)]),
    ]
    sample = {
        "small": {"video": noise(4, 3, 48, 64), "points": ca.Keypoints(points)},
        "large": {"video": ca.Scaled(noise(4, 3, 144, 192)), "points": ca.Keypoints(3 * points)},
    }
    small, large = ca.Compose(steps)(sample, seed=seed).values()
    assert large["video"].data.shape[2:] == tuple(3 * side for side in small["video"].shape[2:])
    seen = small["points"].visible & large["points"].visible
    moved = small["points"].data[seen], large["points"].data[seen] / 3
    torch.testing.assert_close(*moved, atol=0.05, rtol=0)


def _darker(clip):
    return clip // 2


@pytest.mark.parametrize("split", [None, "auto", 1])
@pytest.mark.parametrize(
    "middle",
    [
        ca.PerBatch(ca.RandomCrop(7)),
        ca.Lambda(_darker, pixels_only=True),
        ca.PerFrame([ca.Lambda(_darker, pixels_only=True), ca.RandomCrop(8)]),
        ca.CutMix(labels_getter=None),
    ],
    ids=["batch", "function", "frames", "mixing"],
)
def test_pairs_go_through_a_loader(split, middle):
    steps = [ca.RandomCrop(10), middle, ca.RandomCrop(6), ca.ToTensor()]
    clips = [SMALL, SMALL[..., 3:]]
    wrapped = [(clip, ca.Scaled(_repeated(clip, 3), 3)) for clip in clips]
    load = partial(ca.ClipLoader, batch_size=2, num_workers=0, seed=0, split=split)
    ((small, large),) = load(wrapped, ca.Compose(steps))
    assert torch.equal(large.data, _repeated(small, 3))
    bare = [{"gt": _repeated(clip, 3), "lq": clip} for clip in clips]
    (batch,) = load(bare, ca.Compose(steps, keys={"gt": "scaled"}))
    assert torch.equal(batch["gt"], large.data)


def test_only_reaches_one_of_the_two_and_boxes_belong_to_the_main_one():
    aug = ca.Compose([ca.Only("lq", ca.RandomInvert(1)), ca.Crop(2, 4, 8, 8), ca.TubeMask(0.5, 4)])
    boxes, masks = ca.Boxes(torch.tensor([5.0, 5, 9, 9]).expand(4, 1, 4)), noise(4, 36, 44)
    out = aug({"lq": SMALL, "gt": ca.Scaled(_repeated(SMALL, 2)), "b": boxes, "m": ca.Mask(masks)})
    assert torch.equal(out["gt"].data, _repeated(255 - out["lq"][0], 2))
    assert out["b"].data[0].tolist() == [[1, 3, 5, 7]]
    assert torch.equal(out["m"].data, masks[:, 4:20, 8:24])


def test_plans_pickles_and_both_collations():
    aug, pair = ca.RandomCrop(8), (SMALL, ca.Scaled(_repeated(SMALL, 2), 2))
    wanted = aug(pickle.loads(pickle.dumps(pair)), seed=1)[1].data
    for plan in (aug.sample(pair, seed=1), aug.sample(SMALL, seed=1)):
        assert torch.equal(ca.apply(plan, pair)[1].data, wanted)
    for collate in (ca.collate, default_collate):
        assert torch.equal(aug(collate([pair] * 2), seeds=[0, 1])[1].data[1], wanted)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("aug(small, Scaled(noise(4, 3, 72, 90), 4))", r"\[1\] .* 72x90, .* not 4 times the 18x22"),
        ("aug(small, Scaled(noise(4, 3, 27, 33)))", "27x33, .* not a whole multiple of the 18x22"),
        ("aug(small, Scaled(noise(4, 3, 9, 11)))", "wrap the larger one"),
        ("aug(small, Scaled(noise(3, 3, 36, 44)))", "has 3 frames, and .* 4"),
        ("aug(Scaled(small, 2))", "needs a smaller clip beside it"),
        ("aug(small, Scaled('a.mp4', 2))", "is Scaled, and so a clip, but it is a str"),
        ("aug(small, noise(4, 3, 36, 44))", "ca.Scaled"),
        ("Scaled(small, 0.25)", "factor must be an integer from 1"),
        ("Lambda(abs)(small, Scaled(small))", "would no longer line up"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(ValueError, match=message):
        eval(source, {**vars(ca), "noise": noise, "small": SMALL, "aug": ca.RandomCrop(8)})


def test_a_pair_that_lacks_its_wrapper_warns():
    pair = {"lq": torch.zeros(2, 3, 8, 10), "gt": torch.zeros(2, 3, 32, 40)}
    with pytest.warns(UserWarning, match=r"\['gt'\] is 4 times as large.*ca.Scaled"):
        ca.Compose([ca.RandomCrop(4)], keys={"lq": "clip", "gt": "clip"})(pair)
