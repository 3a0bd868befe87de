"""Covering, letterboxes, pixel budgets and patches."""

import random

import pytest
import torch
from torch.nn import functional as F

import clipaug as ca
from tests.support.clips import noise


def _sizes(step, count=200):
    rand = random.Random(0)
    for _ in range(count):
        size = rand.randint(20, 2000), rand.randint(20, 2000)
        yield size, step.sample(torch.zeros(()).expand(2, 3, *size)).output_size


def test_covering_touches_one_side_and_keeps_the_shape():
    for (height, width), (down, across) in _sizes(ca.ResizeToCover((48, 80))):
        assert min(down - 48, across - 80) == 0
        assert min(abs(down - across * height / width), abs(across - down * width / height)) <= 0.5


def test_a_budget_holds_in_multiples():
    for _, (down, across) in _sizes(ca.ResizeToPixels(2 * 400**2, 2 * 100**2, 14, per="clip")):
        assert down % 14 == across % 14 == 0
        assert 100**2 <= down * across <= 400**2


@pytest.mark.parametrize(
    ("dtype", "grey"), [(torch.uint8, 114), (torch.uint16, 29298), (torch.float32, 114 / 255)]
)
def test_a_letterbox_is_centred_on_grey_with_the_odd_pixel_last(dtype, grey):
    boxed = ca.Letterbox(64)(torch.zeros(1, 3, 90, 165, dtype=dtype)).float()  # 35 rows of 64
    assert boxed[0, 0, :, 9].tolist() == pytest.approx([grey] * 14 + [0] * 35 + [grey] * 15)
    small = ca.Letterbox(64, 1, enlarge=False)(torch.zeros(1, 1, 10, 20))
    assert (small == 0).sum() == 200


def test_predictions_go_back_through_a_letterbox():
    clips = [noise(1, 3, 90, 165), noise(1, 3, 333, 100)]
    boxes = [ca.Boxes([[[10, 20, 80, 70]]]), ca.Boxes([[[5, 100, 95, 300]]])]
    (_, moved), plans = ca.Compose([ca.Letterbox(64)], with_plan=True)(clips, boxes)
    torch.testing.assert_close(ca.invert(plans, moved).data, ca.collate(boxes).data)


def _rows_by_convolution(clips, tubelet, size, merge):
    """A convolution's weight is a row's order, so one that picks each value gives the rows."""
    values = clips.shape[2] * tubelet * size[0] * size[1]
    picks = torch.eye(values).view(values, -1, tubelet, *size)
    grid = F.conv3d(clips.float().transpose(1, 2), picks, stride=(tubelet, *size)).movedim(1, -1)
    blocks = [
        grid[:, t, y : y + merge, x : x + merge].flatten(1, 2)
        for t in range(grid.shape[1])
        for y in range(0, grid.shape[2], merge)
        for x in range(0, grid.shape[3], merge)
    ]
    return torch.cat(blocks, 1)


def test_patches_hold_the_frames_values_after_any_last_pass(runner):
    for seed in runner.seeds(30):
        rand = random.Random(seed)
        tubelet, merge = rand.randint(1, 3), rand.randint(1, 2)
        size = rand.choice([(14, 14), (3, 16), (5, 2)])
        sides = [side * merge * rand.randint(1, 3) for side in size]
        steps = [
            ca.Resize(sides),
            rand.choice(
                [
                    ca.ColorJitter(0.3, 0.3),
                    ca.GaussianBlur(3),
                    ca.RandomRotation(20),
                    ca.RandomCrop(sides, 2, padding_mode=rand.choice(["constant", "edge"])),
                    ca.PerFrame(ca.RandomHorizontalFlip()),
                    ca.JPEG(50),
                    ca.Identity(),
                ]
            ),
            ca.ToDtype(rand.choice([torch.float32, torch.float32, torch.uint8])),
        ]
        clips = noise(2, 2 * tubelet, rand.choice([1, 3]), 37, 41, seed=seed)
        rows = runner([*steps, ca.ToPatches(size, tubelet, merge)], clips, seed=seed)
        wanted = _rows_by_convolution(runner(steps, clips, seed=seed), tubelet, size, merge)
        assert rows.is_contiguous()
        assert torch.equal(rows.float(), wanted), steps


@pytest.mark.parametrize("split", ["auto", None])
def test_packed_clips_of_any_shape_lie_end_to_end(split):
    clips = [noise(3, 3, 8, 16), noise(4, 3, 24, 8), noise(1, 3, 8, 8)]
    aug = ca.Compose([ca.ToTensor(), ca.ToPatches(4, 2, 2, packed=True)])
    ((rows, grid),) = ca.ClipLoader(clips, aug, batch_size=3, num_workers=0, split=split)
    assert grid.tolist() == [[2, 2, 4], [2, 6, 2], [1, 2, 2]]
    held = [ca.PadFrames(2, mask=False)(ca.ToTensor()(clip))[None] for clip in clips]
    wanted = torch.cat([_rows_by_convolution(clip, 2, (4, 4), 2)[0] for clip in held])
    torch.testing.assert_close(rows, wanted)


def test_patches_pass_gradients():
    clip = torch.rand(2, 3, 8, 8, requires_grad=True)
    ca.ToPatches(4)(clip)[0].sum().backward()
    assert clip.grad.sum() == clip.grad[0, :, :4, :4].sum() == 48


@pytest.mark.parametrize("steps", [[ca.ToPatches(5)], [ca.ToPatches(4), ca.Resize(6)]], ids=str)
def test_patches_that_do_not_fit_are_refused(steps):
    with pytest.raises(ValueError, match=r"\(2, \d, \d\) is no multiple of \(1, \d, \d\)"):
        ca.Compose(steps)(noise(2, 3, 8, 8))
