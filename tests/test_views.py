"""Several views of a clip, and patch masks."""

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.clips import as_array, as_images, noise

CLIP = noise(4, 3, 16, 24)
BATCH = noise(3, 4, 3, 16, 24)
CROP, FLIP, MASK = ca.RandomCrop(8), ca.RandomHorizontalFlip(), ca.TubeMask(0.75, 4)


def assert_same(results, wanted):
    assert type(results) is tuple
    torch.testing.assert_close(results, tuple(wanted), rtol=0, atol=0)


def test_views_draw_for_themselves_and_share_later_draws():
    one, other = ca.Views(CROP, n=2)(CLIP, seed=0)
    assert not torch.equal(one, other)
    one, other = ca.Compose([CROP, ca.Views(ca.Identity(), n=2), ca.RandomCrop(4)])(CLIP)
    assert torch.equal(one, other)
    assert one.data_ptr() != other.data_ptr()


def test_three_crop_follows_the_long_side():
    assert_same(ca.ThreeCrop(16)(CLIP), (CLIP[..., at : at + 16] for at in (0, 4, 8)))
    assert_same(ca.ThreeCrop(14)(CLIP.mT), (CLIP.mT[..., at : at + 14, 1:15] for at in (0, 5, 10)))


def test_pathways():
    assert_same(ca.SlowFastPathways(2)(BATCH), (BATCH[:, [0, 3]], BATCH))


def test_nested_views_come_out_flat_and_each_has_a_plan():
    pipeline = ca.Compose([ca.Resize(12), ca.Views([CROP, ca.Resize(9)]), ca.SlowFastPathways(2)])
    plan, results = pipeline.sample(CLIP, seed=1), pipeline(CLIP, seed=1)
    assert [view.frames for view in plan.views] == [(0, 3), (0, 1, 2, 3)] * 2
    assert_same(results, (ca.apply(view, CLIP) for view in plan.views))
    with pytest.raises(ValueError, match=r"4 views.*plan\.views"):
        _ = plan.output_size


def test_views_keep_the_kind_and_the_sample():
    views = ca.Compose([ca.Resize(12), ca.Views([CROP, ca.ToTensor()])])
    first, second = views(CLIP, seed=0)
    result = views({"video": as_array(CLIP), "label": 1}, seed=0)
    assert np.array_equal(result["video"][0], as_array(first))
    assert torch.equal(result["video"][1], second)
    assert views(as_images(CLIP), seed=0)[0] == as_images(first)


@pytest.mark.parametrize("given", [CLIP, BATCH], ids=["clip", "batch"])
@pytest.mark.parametrize(
    "build",
    [
        lambda step: [step, ca.Views(CROP, n=2), FLIP],
        lambda step: [ca.Resize(12), ca.Views([ca.Compose([step, CROP]), CROP]), FLIP],
        lambda step: [ca.Views(CROP, n=2), step, FLIP],
        lambda step: [ca.SlowFastPathways(2), ca.ThreeCrop(8), step],
        lambda step: [step, CROP, MASK],
        lambda step: [CROP, MASK, step, FLIP],
        lambda step: [MASK, step],
        lambda step: [MASK, ca.Views([step, CROP])],
        lambda step: [MASK, step, ca.Views(CROP, n=2)],
        lambda step: [ca.Views([ca.Compose([MASK, step]), CROP]), FLIP],
        lambda step: [MASK, ca.PerFrame(step)],
        lambda step: [ca.Views(ca.PerFrame(step), n=2), MASK],
    ],
)
def test_callables_before_inside_and_after(build, given):
    called, fused = (ca.Compose(build(step)) for step in (torch.bitwise_not, ca.RandomInvert(1)))
    assert_same(called(given, seed=2), fused(given, seed=2))


def test_a_batch_needs_one_number_of_views():
    with pytest.raises(ValueError, match=r"number of views.*PerBatch"):
        ca.RandomApply([ca.FiveCrop(8)])([CLIP] * 8, seed=0)


def test_a_tube_mask_hides_its_share_at_every_time_step():
    clips, masks = MASK(BATCH, seed=0)
    assert torch.equal(clips, BATCH)
    assert (masks.shape, masks.dtype) == ((3, 2, 4, 6), torch.bool)
    assert (masks.sum((2, 3)) == 18).all()
    assert torch.equal(masks[:, 0], masks[:, 1])
    assert np.array_equal(MASK(as_array(BATCH), seed=0)[1], masks.numpy())


def test_a_block_is_a_rectangle_and_leaves_something_visible():
    for seed in range(20):
        mask = ca.BlockMask(1, 0.25, (1, 1), 2)(CLIP, seed=seed)[1][0]
        assert (mask.sum(), mask.any(0).sum(), mask.any(1).sum()) == (25, 5, 5)
        assert not ca.BlockMask(30, 0.9, patch_size=4)(CLIP, seed=seed)[1].all()


def test_multi_scale_crop():
    clip = torch.empty(1, 3, 256, 340, device="meta")
    crops = {ca.MultiScaleCrop(222).sample(clip, seed=seed)._ops[0] for seed in range(2000)}
    sides = 256, 222, 192, 168  # 224 has snapped to the output size
    pairs = {(sides[a], sides[b]) for a in range(4) for b in range(4) if abs(a - b) <= 1}
    assert {crop.fields()[2:] for crop in crops} == pairs
    places = {(crop.top / 16, crop.left / 37) for crop in crops if crop.fields()[2:] == (192, 192)}
    inner = {(y, x) for y in (1, 3) for x in (1, 3)}
    assert places == inner | {(y, x) for y in (0, 2, 4) for x in (0, 2, 4)}


def test_a_crop_of_random_size_stays_inside_the_frame():
    sizes = {ca.RandomSizeCrop(15, 17).sample(CLIP, seed=seed).output_size for seed in range(99)}
    assert sizes == {(height, width) for height in (15, 16) for width in (15, 16, 17)}
