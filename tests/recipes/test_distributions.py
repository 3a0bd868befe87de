"""Recipes draw the published numbers. Each check is shown to reject its near miss."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy import stats

import clipaug as ca
from clipaug.plan import ops
from clipaug.plan.ops import all_ops
from tests.support.clips import MEAN, STD
from tests.support.draws import assert_even, assert_rate, assert_spans, ops_of
from tests.support.recipes import RECOGNITION

COUNT = 1500


def _video(frames=300, size=(1000, 1000)):
    return torch.zeros((), dtype=torch.uint8).expand(frames, 3, *size)


@cache
def _plans(name, size=(1000, 1000), view=0):
    recipe = getattr(ca.recipes, name)()
    return [recipe.sample(_video(size=size), seed=seed).views[view] for seed in range(COUNT)]


def _all(kind, plans):
    return [op for plan in plans for op in ops_of(kind, plan)]


def _amounts(name, chain):
    steps = [step for op in all_ops(chain) if type(op) is ops.Colours for step in op.steps]
    return [step[-1 if name == "grey" else 1] for step in steps if step[0] == name]


def _assert_jitter(chains, *spreads):
    for name, spread in zip(("brightness", "contrast", "saturation", "hue"), spreads, strict=False):
        centre = name != "hue"
        amounts = [each for chain in chains for each in _amounts(name, chain)]
        assert_even(amounts, centre - spread, centre + spread)


@pytest.mark.parametrize(
    ("name", "stride", "span"),
    [
        ("slowfast", 2, 62),
        ("x3d", 5, 75),
        ("mvit", 4, 60),
        ("videomae", 4.2, 63),
        ("videomae_pretrain", 4, 60),
        ("videomae_pretrain_ssv2", 2, 30),
        ("vjepa2", 7.5, 113),
        ("video_resnet", 2, 30),
        ("cvrl", 2, 30),
        ("sam2", 1, 7),
        ("raft", 1, 1),
    ],
)
def test_frames(name, stride, span):
    frames = np.array([plan.frames for plan in _plans(name, view=-1)])
    assert set(frames[:, -1] - frames[:, 0]) == {span}
    assert np.abs(np.diff(frames) - stride).max() < 1
    assert_even(frames[:, 0] + 0.5, 0, 300 - span)


@pytest.mark.parametrize("name", RECOGNITION)
def test_flips(name):
    flips = [ops_of(ops.Flip, plan) for plan in _plans(name)]
    never = name.startswith(("videomae_pretrain", "videomae_ssv2"))
    assert_rate([any(op.horizontal for op in own) for own in flips], 0 if never else 0.5)
    assert_rate([any(not op.horizontal for op in own) for own in flips], 0.1 * (name == "raft"))


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("name", RECOGNITION)
def test_normalising_and_antialiasing(name, train):
    wanted = {
        **dict.fromkeys(["slowfast", "x3d", "mvit"], ((0.45,) * 3, (0.225,) * 3)),
        "video_resnet": ((0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989)),
        "raft": ((0.5,), (0.5,)),
    }.get(name, (MEAN, STD))
    plan = getattr(ca.recipes, name)(train).sample(_video(4), seed=0).views[0]
    assert ops_of(ops.Normalize, plan) == ([] if name == "cvrl" else [ops.Normalize(*wanted)])
    smooths = name.startswith(("sam2", "motip")) or (train and "pretrain" in name)
    assert all(op.antialias == smooths for op in ops_of(ops.Resize, plan))


@pytest.mark.parametrize(
    ("name", "short_side", "lefts"),
    [
        ("slowfast", 256, [0, 0, 128, 128, 256, 256]),
        ("x3d", 256, [0, 128, 256]),
        ("cvrl", 256, [0, 128, 256]),
        ("mvit", 256, [144]),
        ("videomae", 224, [0, 112, 224]),
        ("videomae_ssv2", 224, [0, 112, 224]),
        ("videomae_pretrain", 224, [112]),
        ("vjepa2", 292, [164]),
    ],
)
def test_evaluation_views(name, short_side, lefts):
    views = getattr(ca.recipes, name)(False).sample(_video(size=(500, 1000))).views
    assert {op.fields()[:2] for op in _all(ops.Resize, views)} == {(short_side, 2 * short_side)}
    assert [op.left for op in _all(ops.Crop, views)] == lefts
    assert all(abs(view.frames[0] + view.frames[-1] - 299) <= 1 for view in views)


@pytest.mark.parametrize(
    ("name", "crops", "short_side", "size"),
    [
        ("x3d", 1, 256, 224),
        ("x3d", 3, 256, 256),
        ("slowfast", 1, 256, 256),
        ("mvit", 1, 256, 224),
        ("mvit", 3, 224, 224),
        ("videomae", 1, 224, 224),
    ],
)
def test_evaluation_sizes_for_each_number_of_crops(name, crops, short_side, size):
    views = getattr(ca.recipes, name)(False, crops=crops).sample(_video(size=(500, 1000))).views
    assert {op.height for op in _all(ops.Resize, views)} == {short_side}
    assert {(op.height, op.width) for op in _all(ops.Crop, views)} == {(size, size)}


@pytest.mark.parametrize("name", ["slowfast", "x3d"])
def test_scale_jitter(name):
    assert {op.height for op in _all(ops.Resize, _plans(name))} == set(range(256, 321))


def test_the_slow_pathway():
    slow, fast = ca.recipes.slowfast().sample(_video()).views
    assert [fast.frames.index(frame) for frame in slow.frames] == [0, 4, 8, 13, 17, 22, 26, 31]


@pytest.mark.parametrize(
    ("name", "least", "ratios"),
    [
        ("mvit", 0.08, (3 / 4, 4 / 3)),
        ("videomae", 0.08, (3 / 4, 4 / 3)),
        ("videomae_ssv2", 0.08, (3 / 4, 4 / 3)),
        ("vjepa2", 0.3, (0.75, 1.35)),
        ("cvrl", 0.3, (0.5, 2)),
    ],
)
def test_resized_crops(name, least, ratios):
    crops = _all(ops.Crop, _plans(name))
    assert_spans([op.height * op.width / 1e6 for op in crops], least, 1)
    assert_spans([op.width / op.height for op in crops], *ratios)


@pytest.mark.parametrize("name", ["mvit", "videomae", "videomae_ssv2"])
def test_randaugment_and_erasing(name):
    plans = _plans(name)
    assert_rate([ops_of(ops.Equalize, plan) for plan in plans], 1 - (1 - 0.5 / 15) ** 4)
    turns = [abs(op.degrees) for op in _all(ops.Affine, plans) if op.degrees]
    assert (np.mean(turns), np.std(turns)) == pytest.approx((21, 1.5), abs=0.4)
    assert_rate([ops_of(ops.Noise, plan) for plan in plans], 0.25)
    erased = _all(ops.Noise, plans)
    assert {op.fields()[:2] for op in erased} == {(0, 1)}
    assert_spans([op.box[2] * op.box[3] / 224**2 for op in erased], 0.02, 1 / 3)


def test_mvits_views_share_only_their_frames():
    first, second = _plans("mvit"), _plans("mvit", view=-1)
    assert all(a.frames == b.frames and a != b for a, b in zip(first, second, strict=True))


def test_ssv2_takes_a_frame_from_each_segment():
    frames = np.array([plan.frames for plan in _plans("videomae_ssv2")])
    edges = 300 * np.arange(17) // 16
    assert (frames.min(0) == edges[:-1]).all()
    assert (frames.max(0) == edges[1:] - 1).all()


def test_mixing():
    mix, batch = ca.recipes.mixing(5), torch.zeros(2, 3, 2, 32, 32)
    drawn = _all(ops.Mix, [mix.sample(batch, seed=seed)[0] for seed in range(COUNT)])
    assert_rate([op.weight for op in drawn], 0.5)
    weights = [op.weight for op in drawn if op.weight]
    assert stats.kstest(weights, "beta", (0.8, 0.8)).pvalue > 1e-3
    assert stats.kstest(weights, "beta", (0.4, 0.4)).pvalue < 1e-3


def test_masks():
    plans = _plans("videomae_pretrain")
    assert {sum(op.hidden) for op in _all(ops.PatchMask, plans)} == {8 * 176}
    assert {op.height for op in _all(ops.Crop, plans)} == {1000, 875, 750, 660}
    small, large = zip(*(ops_of(ops.PatchMask, plan) for plan in _plans("vjepa2")), strict=True)
    for masks, block in ((small, ca.BlockMask(8, 0.15)), (large, ca.BlockMask(2, 0.7))):
        alone = [block.sample(_video(16, (256, 256)), seed=seed) for seed in range(300)]
        hidden = [[sum(op.hidden) for op in own] for own in (masks, _all(ops.PatchMask, alone))]
        assert stats.ks_2samp(*hidden, method="asymp").pvalue > 1e-3


def test_cvrl():
    first, second = _plans("cvrl"), _plans("cvrl", view=-1)
    gaps = [abs(a.frames[0] - b.frames[0]) for a, b in zip(first, second, strict=True)]
    assert stats.kstest(gaps, "triang", (0, 0, 270)).pvalue > 1e-3
    assert stats.kstest(gaps, "uniform", (0, 270)).pvalue < 1e-3
    for plans, blurs, solarizes in ((first, 1, 0), (second, 0.1, 0.2)):
        assert_rate([_amounts("hue", plan._ops) for plan in plans], 0.8)
        _assert_jitter([plan._ops for plan in plans], 0.8, 0.8, 0.8, 0.2)
        assert_rate([_amounts("grey", plan._ops) for plan in plans], 0.2)
        assert_rate([ops_of(ops.Blur, plan) for plan in plans], blurs)
        assert_rate([ops_of(ops.Solarize, plan) for plan in plans], solarizes)
    assert {op.taps for op in _all(ops.Blur, first)} == {(23, 23)}
    assert_even([op.sigma[0] for op in _all(ops.Blur, first)], 0.1, 2)


def test_sam2():
    plans = _plans("sam2")
    warps = _all(ops.Affine, plans)
    assert_even([op.degrees for op in warps], -25, 25)
    assert_even([op.shear[0] for op in warps], -20, 20)
    assert {(op.shear[1], op.fill) for op in warps} == {(0, (123, 116, 103))}
    assert_rate([_amounts("grey", plan._ops) for plan in plans], 0.05)
    _assert_jitter([ops_of(ops.Colours, plan)[:1] for plan in plans], 0.1, 0.03, 0.03)
    _assert_jitter([op.chains[5] for op in _all(ops.EachFrame, plans)], 0.1, 0.05, 0.05)


def test_motip():
    plans = _plans("motip", (900, 1800))
    for stride in (1, 2, 3, 4):
        assert_rate([plan.frames[1] - plan.frames[0] == stride for plan in plans], 0.25)
    assert_rate([ops_of(ops.Crop, plan) for plan in plans], 0.5)
    cropped = [plan for plan in plans if ops_of(ops.Crop, plan)]
    assert {ops_of(ops.Resize, plan)[0].height for plan in cropped} == {400, 500, 600}
    assert_even([op.width for op in _all(ops.Crop, cropped)], 384, 600)
    assert {min(plan.output_size) for plan in cropped} == set(range(480, 801, 32))
    assert max(max(plan.output_size) for plan in plans) == 1440
    _assert_jitter([plan._ops for plan in plans], 0.4, 0.4, 0.4, 0.2)


def test_motip_still():
    plans = _plans("motip_still")
    assert_rate([plan.frames[0] for plan in plans], 0.5)
    assert_even([1 - op.chains[1][0].width / 1000 for op in _all(ops.EachFrame, plans)], 0, 0.06)


def test_raft():
    plans = _plans("raft", (2000, 2000))
    assert_rate([len(_amounts("hue", plan._ops)) == 2 for plan in plans], 0.2)
    _assert_jitter([plan._ops for plan in plans], 0.4, 0.4, 0.4, 0.5 / 3.14)
    assert_rate([ops_of(ops.Occlude, plan) for plan in plans], 0.5)
    hidden = _all(ops.Occlude, plans)
    assert_rate([len(op.boxes) == 2 for op in hidden], 0.5)
    assert {box[2] for op in hidden for box in op.boxes if box[0] < 1900} == set(range(50, 100))
    down, across = np.log2([np.divide(op.fields()[:2], 2000) for op in _all(ops.Resize, plans)]).T
    scaled, stretched = (down != 0) | (across != 0), down != across
    assert_rate(scaled, 0.8)
    assert_rate(stretched[scaled], 0.8)
    assert_even(down[scaled & ~stretched], -0.2, 0.6)
    assert stats.kstest((down - across)[stretched], "triang", (0.5, -0.4, 0.8)).pvalue > 1e-3
    assert min(op.height for op in _all(ops.Resize, _plans("raft", (400, 1000)))) == 376
