"""After random chains, targets still sit on the pixels that they were on."""

import random

import pytest
import torch
from torch.nn import functional as F

import clipaug as ca
from tests.support.scenes import (
    FRAMES,
    HEIGHT,
    WIDTH,
    addressed_clip,
    pixel_centres,
    random_geometry,
)

CLIP = addressed_clip()
SEEDS = range(80)


def _sampled(frame, points):
    grid = points / torch.tensor([frame.shape[2], frame.shape[1]]) * 2 - 1
    return F.grid_sample(frame[None], grid.view(1, 1, -1, 2), align_corners=False)[0, :, 0].T


def _is_real(pixels):
    """Not touched by any border. The last axis is that of channels."""
    return pixels[..., 3] > 0.9999


def _rectangles(rand):
    """Two that move, as boxes (T, 2, 4) and as planes (T, 2, H, W)."""
    boxes, planes = torch.zeros(FRAMES, 2, 4), torch.zeros(FRAMES, 2, HEIGHT, WIDTH)
    for track in range(2):
        left, top, width, height = (
            rand.randint(*ends) for ends in ((0, 30), (0, 20), (10, 24), (10, 22))
        )
        for t in range(FRAMES):
            boxes[t, track] = torch.tensor(
                [left + 2 * t, top + t, left + 2 * t + width, top + t + height]
            )
            planes[t, track, top + t : top + t + height, left + 2 * t : left + 2 * t + width] = 1
    return boxes, planes


def _extent(plane):
    ys, xs = plane.nonzero().T
    return torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]).float()


def _box_misses(drawn, boxes):
    """How far any drawn shape reaches out of its box, and how far a box out of its shape."""
    out, loose = 0.0, 0.0
    for planes, corners, valid in zip(drawn > 0.9, boxes.data, boxes.valid, strict=True):
        for plane, box, is_valid in zip(planes, corners, valid, strict=True):
            if plane.any():
                assert is_valid
                gaps = (_extent(plane) - box) * torch.tensor([-1, -1, 1, 1])
                out, loose = max(out, gaps.max()), max(loose, -gaps.min())
    return out, loose


@pytest.mark.parametrize("seed", SEEDS)
def test_boxes_and_masks_sit_on_the_shape(seed):
    rand = random.Random(seed)
    boxes, planes = _rectangles(rand)
    aug = ca.Compose(random_geometry(rand))
    drawn, moved, mask = aug(planes, ca.Boxes(boxes), ca.Mask(planes.bool()), seed=seed)
    assert _box_misses(drawn, moved)[0] <= 1
    assert mask.data.shape == drawn.shape
    # Each resampling may round an edge to either side.
    inner, outer = -F.max_pool2d(-F.pad(drawn, (1,) * 4), 3, 1), F.max_pool2d(drawn, 3, 1, 1)
    assert mask.data[inner > 0.99].all()
    assert not mask.data[outer < 0.01].any()


@pytest.mark.parametrize(
    "step",
    [
        ca.RandomResizedCrop(60, (0.6, 1)),
        ca.Drift(ca.RandomAffine(30, scale=(0.5, 0.6), interpolation="bilinear")),
        ca.RandomRotation(90, "bilinear", expand=True),
        ca.ElasticTransform(60.0, 6.0),
    ],
    ids=lambda step: type(step).__name__,
)
def test_boxes_are_tight(step):
    boxes, planes = _rectangles(random.Random(1))
    drawn, moved = step(planes, ca.Boxes(boxes), seed=2)
    assert max(_box_misses(drawn, moved)) <= 2.5
    shifted = ca.Boxes(moved.data + 4, valid=moved.valid)
    assert min(_box_misses(drawn, shifted)) > 2.5


def _point_errors(seed, nudge=0.0):
    rand = random.Random(seed)
    generator = torch.Generator().manual_seed(seed)
    points = 2 + torch.rand(FRAMES, 60, 2, generator=generator) * torch.tensor(
        [WIDTH - 4, HEIGHT - 4]
    )
    numbers = ca.Series(torch.arange(FRAMES))
    clip, moved, frames = ca.Compose(random_geometry(rand))(
        CLIP, ca.Keypoints(points), numbers, seed=seed
    )
    errors = []
    for frame, own, visible, source in zip(
        clip, moved.data, moved.visible, frames.data, strict=True
    ):
        found = _sampled(frame, own + nudge)
        real = _is_real(found)
        assert visible[real].float().mean().nan_to_num(1) > 0.9
        assert (found[real, 2] - source).abs().le(1e-2).all()
        errors.append((found[:, :2] - points[source])[real & visible].norm(dim=1))
    return torch.cat(errors)


@pytest.mark.parametrize("seed", SEEDS)
def test_points_sit_on_their_pixels(seed):
    errors = _point_errors(seed)
    assert len(errors) > 10
    # A resize repeats its outermost half pixel, and an elastic field bends between pixels.
    assert errors.quantile(0.9) < 0.05
    assert errors.max() < 0.6


def test_half_a_pixel_would_be_noticed():
    assert all(_point_errors(seed, 0.5).median() > 0.2 for seed in range(10))


def _world(x, y, frame):
    """Where a point of `frame` was on frame 0. The scene drifts and grows."""
    return (x - 1.5 * frame) / 1.02**frame, (y + 0.7 * frame) / 1.02**frame


def _moving_clip_and_flow():
    x, y = pixel_centres(HEIGHT, WIDTH)
    clip, flow = CLIP.clone(), []
    for t in range(FRAMES):
        clip[t, 0], clip[t, 1] = start = _world(x, y, t)
        grown = [each * 1.02 ** (t + 1) for each in start]
        flow.append(torch.stack([grown[0] + 1.5 * (t + 1) - x, grown[1] - 0.7 * (t + 1) - y]))
    return clip, torch.stack(flow[:-1])


def _flow_errors(clip, flow):
    """How far the scene's point at the head of each vector is from that at its tail."""
    errors = []
    for first, second, vectors, valid in zip(clip, clip[1:], flow.data, flow.valid, strict=False):
        heads = torch.stack(pixel_centres(*valid.shape)) + vectors
        there, here = _sampled(second, heads.flatten(1).T), first.flatten(1).T
        real = _is_real(there) & _is_real(here) & valid.flatten()
        errors.append((there - here)[real, :2].norm(dim=1))
    return torch.cat(errors)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_flow_still_leads_to_the_next_frame(seed, sparse):
    clip, vectors = _moving_clip_and_flow()
    valid = torch.rand(vectors[:, 0].shape, generator=torch.Generator().manual_seed(seed)) < 0.9
    flow = ca.Flow(vectors.where(valid[:, None], 1e3), valid, sparse=sparse)
    errors = _flow_errors(*ca.Compose(random_geometry(random.Random(seed)))(clip, flow, seed=seed))
    assert len(errors) > 100
    assert errors.quantile(0.9) < 0.1
    assert errors.max() < 1


def test_flow_that_only_moved_like_a_picture_would_be_noticed():
    clip, vectors = _moving_clip_and_flow()
    for step in (ca.RandomHorizontalFlip(1), ca.Resize((96, 128)), ca.RandomRotation((40, 40))):
        assert _flow_errors(step(clip), ca.Flow(step(vectors))).median() > 0.5


@pytest.mark.parametrize("seed", SEEDS)
def test_the_inverse_returns_source_coordinates(seed):
    rand = random.Random(seed)
    boxes, planes = _rectangles(rand)
    points = boxes.view(FRAMES, 4, 2)
    sample = {"points": ca.Keypoints(points, pairs=[(0, 3)]), "mask": ca.Mask(planes.long() * 7)}
    plan = ca.Compose(random_geometry(rand, elastic=False)).sample(CLIP, seed=seed)
    back, frames = ca.invert(plan, ca.apply(plan, sample)), list(plan.frames)
    assert (back["points"].data - points[frames]).abs().max() < 2e-3

    shown = ca.invert(plan, ca.Mask(torch.ones(len(frames), *plan.output_size))).data.bool()
    wrong = (back["mask"].data != planes[frames] * 7) & shown[:, None]
    edges = F.max_pool2d(planes, 7, 1, 3) != -F.max_pool2d(-F.pad(planes, (3,) * 4), 7, 1)
    near_border = F.max_pool2d(F.pad(~shown * 1.0, (3,) * 4, value=1), 7, 1).bool()
    assert not (wrong & ~edges[frames] & ~near_border[:, None]).any()
    assert not back["mask"].data.transpose(0, 1)[:, ~shown].any()


def test_the_inverse_of_boxes_and_of_a_batch():
    boxes = _rectangles(random.Random(0))[0]
    aug = ca.Compose([ca.RandomHorizontalFlip(), ca.RandomResize(70, 90), ca.PadBatch(mask=False)])
    plans = aug.sample([CLIP, CLIP[..., :60], CLIP], seed=1)
    given = ca.collate([ca.Boxes(boxes, ids=[4, 9])] * 3)
    back = ca.invert(plans, ca.apply(plans, given))
    assert torch.allclose(back.data[0], boxes, atol=1e-3)
    assert torch.equal(back.ids, given.ids)
    masks = ca.invert(plans, {"m": torch.ones(3, FRAMES, *plans[0].output_size)}, keys={"m": "map"})
    assert [tuple(own.shape) for own in masks["m"]] == [(5, 48, 64), (5, 48, 60), (5, 48, 64)]


@pytest.mark.parametrize("step", [ca.ElasticTransform(), ca.AugMix()], ids=["elastic", "AugMix"])
def test_what_cannot_be_undone_says_so(step):
    plan = step.sample(CLIP[:, :3], seed=0)
    with pytest.raises(ValueError, match=r"invert: .* cannot be undone"):
        ca.invert(plan, ca.Mask(CLIP[:, 0]))
