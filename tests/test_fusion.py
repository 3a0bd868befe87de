"""Fusing, splitting, batching and the choice of layout never change a bit of the picture."""

import random

import pytest
import torch

import clipaug as ca
from clipaug.plan.fusion import fuse
from clipaug.plan.ops import AsLayout, follow_frame
from tests.support import steps
from tests.support.chains import random_plan
from tests.support.clips import MEAN, STD, noise, random_clip, restrided
from tests.support.geometry_steps import crop, flip
from tests.support.steps import assert_same


def split_plan(plan, at):
    """The first `at` ops and the rest. Run one after the other, they give the plan's result."""
    head = ca.Plan(plan.source, plan._ops[:at], plan._layout, plan._keys)
    layouts = [op.layout for op in follow_frame(head._ops, 0)[1] if type(op) is AsLayout]
    layout = layouts[-1] if layouts else plan._layout
    return head, ca.Plan(head.output, plan._ops[at:], layout, plan._keys)


def _in_pillow(rand, spec, most):
    size = rand.randint(2, most), rand.randint(2, most)
    padding = [rand.randint(0, 9) for _ in range(4)]
    return steps.Step(rand.choice([ca.Resize(size), ca.Pad(padding, rand.randint(0, 255))]), None)


def _case(seed, runner):
    rand, most = random.Random(seed), 30 if runner.is_slow else 110
    if runner.backend == "pil":  # a chain that went partly to torch would not compare
        clip = random_clip(rand, most, [torch.uint8], [1, 3])
        return rand, clip, random_plan(rand, clip, most, [flip, crop, _in_pillow])
    while True:
        clip = random_clip(rand, most)
        plan = random_plan(rand, clip, most)
        # Triton hands work with float64, or many channels to combine, to torch as a whole.
        combines = any(name in f"{plan}" for name in ("pick", "ChannelMix", "Occlude", "contrast"))
        to_torch = "float64" in f"{plan}" or (combines and plan.source.channels > 3)
        if runner.backend != "triton" or not to_torch:
            return rand, clip, plan


def test_fused_equals_op_by_op(runner):
    for seed in runner.seeds(600):
        _, clip, plan = _case(seed, runner)
        stepwise, rest = clip, plan
        while rest._ops:
            first, rest = split_plan(rest, 1)
            stepwise = runner.apply(first, stepwise)
        assert_same(runner.apply(plan, clip), stepwise, f"seed {seed}: {plan}")


def test_split_equals_unsplit(runner):
    for seed in runner.seeds(150):
        rand, clip, plan = _case(f"split {seed}", runner)
        head, tail = split_plan(plan, rand.randint(0, len(plan._ops)))
        result = runner.apply(tail, runner.apply(head, clip))
        assert_same(result, runner.apply(plan, clip), f"seed {seed}: {head}\n{tail}")


def test_strides_and_output_layout_change_no_value(runner):
    for seed in runner.seeds(150):
        rand, clip, plan = _case(f"layout {seed}", runner)
        layout = rand.choice(["THWC", "CTHW"])
        moved = ca.Plan(plan.source, (*plan._ops, ca.ToLayout(layout).draw(None, None)), "TCHW")
        result = runner.apply(moved, restrided(rand, clip))
        assert result.is_contiguous()
        result = result.permute([layout.index(axis) for axis in "TCHW"])
        assert_same(result, runner.apply(plan, clip), f"seed {seed}: {moved}")


def test_ragged_batch_equals_its_clips(runner):
    clips = [noise(2, 3, 20, 31), noise(2, 3, 33, 18, seed=1), list(noise(2, 3, 12, 12, seed=2))]
    pipeline = [
        ca.RandomApply([ca.Pad(3, fill=9)]),
        ca.RandomResizedCrop((10, 12)),
        ca.RandomHorizontalFlip(),
        ca.ToDtype(torch.float32, scale=True),
        ca.Normalize(MEAN, STD),
    ]
    for seed in runner.seeds(10):
        singles = [runner(pipeline, clip, seed=(seed, at)) for at, clip in enumerate(clips)]
        assert_same(runner(pipeline, clips, seed=seed), torch.stack(singles))


def test_per_frame_plans_split_and_match_single_frames(runner):
    clip = noise(3, 3, 20, 24)
    per_frame = ca.PerFrame([ca.RandomZoomOut(side_range=(1, 2)), ca.RandomResizedCrop(12)])
    plan = ca.Compose([ca.Resize(16), per_frame, ca.Crop(1, 2, 9, 8)]).sample(clip, seed=3)
    resize, each, last = plan._ops
    frames = [
        runner.apply(ca.Plan(steps.spec_of(clip[:1]), (resize, *chain, last)), frame)
        for frame, chain in zip(clip, each.chains, strict=True)
    ]
    assert_same(runner.apply(plan, clip), torch.stack(frames))
    head, tail = split_plan(plan, 2)
    assert_same(runner.apply(tail, runner.apply(head, clip)), torch.stack(frames))


def test_what_is_cropped_away_never_returns(runner):
    clip = torch.full((1, 3, 20, 20), 255, dtype=torch.uint8)
    clip[..., 5:15, 5:15] = 0
    for later in (ca.Resize(4), ca.Resize(25, "bicubic"), ca.Pad(4), ca.Pad(4, 0, "reflect")):
        assert runner([ca.Crop(5, 5, 10, 10), later], clip).max() == 0


def test_a_crop_of_nothing_but_border(runner):
    pipeline = [ca.Resize(9), ca.Pad(8, fill=(1, 2, 3)), ca.Crop(0, 0, 5, 20)]
    result = runner(pipeline, noise(2, 3, 12, 12))
    assert_same(result, torch.tensor([1, 2, 3]).byte().view(3, 1, 1).expand(2, 3, 5, 20))


@pytest.mark.parametrize(
    ("pipeline", "count"),
    [
        ([ca.RandomHorizontalFlip(1), ca.Resize(50), ca.CenterCrop(20), ca.ToTensor()], 1),
        ([ca.RandomResizedCrop(20), ca.ToTensor(), ca.Normalize(MEAN, STD), ca.Pad(2)], 1),
        ([ca.Resize(50), ca.Resize(20)], 2),
    ],
)
def test_stage_count(pipeline, count):
    plan = ca.Compose(pipeline).sample(noise(2, 3, 64, 64), seed=0)
    assert len(fuse(plan.source, plan._ops)[0].stages) == count


def test_earlier_stages_make_only_what_later_ones_read():
    pipeline = ca.Compose([ca.Resize(200), ca.Resize(100), ca.Crop(40, 40, 10, 10)])
    plan = pipeline.sample(noise(1, 3, 400, 400))
    first = fuse(plan.source, plan._ops)[0].stages[0]
    assert first.y.size <= 24
    assert 150 <= first.region.top < first.region.bottom <= 210
