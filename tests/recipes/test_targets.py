"""Real masks and tracks, and flow, stay on their pictures. Painting them is the witness."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

import clipaug as ca
from tests.support.clips import MEAN, STD, noise

SEEDS = range(12)


def _levels(result):
    return result[:, 1] * STD[1] + MEAN[1]


@pytest.fixture(scope="module")
def bike(media):
    """The frames, and the first one's mask for each. Its ids are spread so that blends show."""
    mask = torch.from_numpy(np.array(Image.open(media / "bike_masks/00000.png")))
    return ca.open(media / "bike"), (mask * 100).expand(4, -1, -1)


def _ids(mask):
    return set(np.flatnonzero(np.bincount(mask.numpy().ravel())))


def test_sam2_invents_and_loses_no_id(bike):
    frames, masks = bike
    for seed in SEEDS:
        result, moved = ca.recipes.sam2(num_frames=2)(frames, ca.Mask(masks), seed=seed)
        assert (result.shape, moved.data.shape) == ((2, 3, 1024, 1024), (2, 1024, 1024))
        assert _ids(moved.data[0]) == _ids(moved.data[1]) == {0, 100, 200}
    smooth = ca.Map(masks, interpolation="bilinear")
    assert len(_ids(ca.recipes.sam2(num_frames=1)(frames, smooth, seed=0)[1].data)) > 3


def _strays(result, mask):
    """Pixels whose paint and id differ, but for those beside an edge, where paint blends."""
    levels, ids = _levels(result)[0].numpy(), mask[0].numpy()
    seen = np.select([levels < 0.22, levels > 0.7], [100, 200])
    is_inner = ndimage.maximum_filter(ids, 7) == ndimage.minimum_filter(ids, 7)
    return (is_inner & (seen != ids)).sum()


@pytest.mark.parametrize("train", [True, False])
def test_sam2_keeps_masks_on_their_objects(bike, train):
    masks = bike[1][:1]
    painted = torch.tensor([116, 0, 255], dtype=torch.uint8)[masks.long() // 100].expand(3, -1, -1)
    for seed in SEEDS if train else [0]:
        recipe = ca.recipes.sam2(train, num_frames=1)
        result, moved = recipe(painted[None], ca.Mask(masks), seed=seed)
        assert _strays(result, moved.data) == 0
    assert _strays(result, moved.data.roll(5, -1)) > 100


def _warped_share(recipe, targets):
    clip = noise(1, 3, 60, 80).expand(2, -1, -1, -1)
    plans = [recipe.sample(clip, targets, seed=seed) for seed in range(60)]
    return np.mean([plan.matrix[0, 1, 0] != 0 for plan in plans])


def test_sam2_skips_a_warp_that_empties_a_first_mask():
    recipe, masks = ca.recipes.sam2(num_frames=None, size=64), torch.zeros(2, 60, 80).byte()
    masks[1, :3, :3] = 7
    assert _warped_share(recipe, ca.Mask(masks)) == 1
    assert 0 < _warped_share(recipe, ca.Mask(masks.flip(0))) < 0.6


@pytest.fixture(scope="module")
def campus(media):
    """The tracks, and for each frame a picture with a bit for each of them."""
    rows = np.loadtxt(media / "TUD-Campus_gt.txt", delimiter=",")[:, :6].round().astype(int)
    bits = np.zeros((71, 480, 640), np.uint8)
    for frame, track, x, y, width, height in rows:
        bits[frame - 1, max(y, 0) : y + height, max(x, 0) : x + width] |= 1 << int(track - 1)
    by_frame = [torch.from_numpy(rows[rows[:, 0] == frame + 1]) for frame in range(71)]
    return [own[:, 2:] for own in by_frame], [own[:, 1] for own in by_frame], torch.from_numpy(bits)


def _worst_miss(boxes, bits):
    """In pixels. A track that has only a box, or only paint, misses by its thickness."""
    rows, columns = (np.bitwise_or.reduce(bits.numpy(), axis) for axis in (2, 1))
    worst = 0
    for frame, (own, ids) in enumerate(zip(boxes.per_frame(), boxes.per_frame("ids"), strict=True)):
        said = dict(zip(ids.tolist(), own.numpy(), strict=True))
        assert len(said) == len(ids)
        assert set(said) <= set(range(1, 9))
        for track in range(1, 9):
            xs, ys = (np.flatnonzero(line[frame] >> track - 1 & 1) for line in (columns, rows))
            if len(xs) and track in said:
                x, y, width, height = said[track]
                misses = x - xs[0], y - ys[0], x + width - xs[-1] - 1, y + height - ys[-1] - 1
                worst = max(worst, *map(abs, misses))
            else:
                worst = max(worst, min(said.get(track, (0, 0, len(xs), len(ys)))[2:]))
    return worst


def _tracked(recipe, boxes, ids, bits, seed):
    white = (bits != 0).byte().mul_(255).unsqueeze(-3).expand(*bits.shape[:-2], 3, -1, -1)
    result, boxes, bits = recipe(white, ca.Boxes(boxes, "xywh", ids=ids), ca.Mask(bits), seed=seed)
    assert boxes.valid.any(1).all()
    last = result[-1, 1, ::4, ::4]
    is_white = last > (last.min() + last.max()) / 2
    assert (
        last.min() == last.max()
        or (is_white != (bits.data[-1, ::4, ::4] != 0)).float().mean() < 0.02
    )
    return boxes, bits.data


def test_motip_keeps_each_box_on_its_track(campus):
    for seed in SEEDS:
        recipe = ca.recipes.motip(num_frames=6 if seed else 30)
        boxes, bits = _tracked(recipe, *campus, seed)
        assert _worst_miss(boxes, bits) <= 2
    assert _worst_miss(boxes, bits.roll(1, 0)) > 2
    boxes.fields["ids"] = boxes.ids % 8 + 1
    assert _worst_miss(boxes, bits) > 20


def test_motip_keeps_each_box_on_a_moving_still(campus):
    for seed in SEEDS:
        recipe = ca.recipes.motip_still(num_frames=6 if seed else 30)
        boxes, bits = _tracked(recipe, *(own[5 * seed] for own in campus), seed)
        assert _worst_miss(boxes, bits) <= 3
    assert _worst_miss(boxes, bits.flip(0)) > 3


def test_motip_abandons_a_crop_that_empties_a_frame():
    clip, recipe = noise(2, 3, 48, 96), ca.recipes.motip(num_frames=None)
    left, right = [[0, 20, 9, 29]], [[87, 20, 96, 29]]

    def is_ever_cropped(*frames):
        plans = [recipe.sample(clip, ca.Boxes(list(frames)), seed=seed) for seed in range(60)]
        return any("Crop" in repr(plan) for plan in plans)

    assert is_ever_cropped([[40, 20, 50, 29]], [[40, 20, 50, 29], *left])
    assert not is_ever_cropped(left, right)


def _warping_error(pair, flow):
    """Between the first frame and the second, fetched along the flow."""
    height, width = pair.shape[2:]
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    ends = torch.stack([(x + 0.5 + flow[0]) / width, (y + 0.5 + flow[1]) / height], -1) * 2 - 1
    fetched = torch.nn.functional.grid_sample(pair[1:], ends[None], align_corners=False)[0]
    return (fetched - pair[0]).abs().mean(0)[(ends.abs() < 0.98).all(-1)].median()


def test_raft_keeps_flow_true():
    picture = ca.Resize((166, 309))(noise(3, 20, 36))
    pair = torch.stack([picture[:, 6:, 9:], picture[:, :160, :300]])
    flow = ca.Flow(torch.tensor([9.0, 6.0]).view(2, 1, 1).expand(2, 160, 300))
    recipe = ca.recipes.raft(size=(128, 256))
    recipe.transforms[1].p = [1, 0]  # one jitter for both frames, so that they can be compared
    for seed in SEEDS:
        result, moved = recipe(pair, flow, seed=seed)
        assert moved.data.shape == (2, 128, 256)
        assert moved.valid.all()
        error = _warping_error(result, moved.data)
        assert error < 0.01
        assert _warping_error(result, moved.data * 1.2) > 0.01


def test_raft_moves_sparse_vectors_whole():
    valid = noise(80, 120) < 12
    flow = ca.Flow(torch.ones(2, 80, 120) * valid, valid, sparse=True)
    for seed in SEEDS:
        _, moved = ca.recipes.raft(size=(64, 96))(noise(2, 3, 80, 120), flow, seed=seed)
        assert 0.005 < moved.valid.float().mean() < 0.09
        assert len(moved.data[0][moved.valid].unique()) == 1
