"""A user's function of a whole batch."""

import pytest
import torch

import clipaug as ca
from tests.support.clips import as_array, noise
from tests.support.steps import assert_same

BATCH = noise(4, 2, 3, 12, 16)


def spy(calls):
    def inverted(clips, seeds):
        calls.append((tuple(clips.shape), seeds))
        return 255 - clips

    return ca.OnBatch(inverted, pixels_only=True)


def test_it_is_called_once_in_one_layout_with_a_seed_for_each_clip():
    aug = ca.Compose([ca.CenterCrop(8), spy(calls := []), ca.RandomHorizontalFlip(1)])
    result = aug([as_array(clip) for clip in BATCH], seed=1)
    assert (result == (255 - BATCH[..., 2:10, 4:12].flip(-1)).movedim(2, -1).numpy()).all()
    assert aug(BATCH[2], seed=(1, 2)).shape == (2, 3, 8, 8)
    assert aug(BATCH[0, 0]).shape == (3, 8, 8)
    (shape, seeds), alone, image = calls
    assert (shape, len(set(seeds))) == ((4, 2, 3, 8, 8), 4)
    assert (alone, image[0]) == (((1, 2, 3, 8, 8), seeds[2:3]), (1, 1, 3, 8, 8))


def test_clips_that_skip_it_or_differ_in_shape_are_kept_apart():
    result = ca.RandomApply([spy(calls := [])])(BATCH.repeat(3, 1, 1, 1, 1), seed=0)
    changed = (result != BATCH.repeat(3, 1, 1, 1, 1)).flatten(1).any(1).sum()
    assert [shape[0] for shape, _ in calls] == [changed]
    assert 0 < changed < 12
    ca.Compose([spy(calls := []), ca.Resize((4, 4))])([BATCH[0], BATCH[1, ..., :9], BATCH[2]])
    assert [shape[::4] for shape, _ in calls] == [(2, 16), (1, 9)]


def test_it_runs_after_mixing_and_in_views_and_scopes():
    mix, labels = ca.CutMix(num_classes=4), torch.arange(4)
    mixed = ca.Compose([mix, spy(calls := [])])(BATCH, labels, seed=0)
    assert_same(mixed[0], 255 - ca.Compose([mix])(BATCH, labels, seed=0)[0])
    assert len(calls) == 1
    assert_same(ca.Views(spy([]), n=2)(BATCH), (255 - BATCH,) * 2)
    assert_same(ca.PerFrame(spy([]))(BATCH), 255 - BATCH)
    ca.PerBatch(spy(calls := []))(BATCH)
    assert len(set(calls[0][1])) == 1


def test_torchs_generator_is_seeded_and_put_back():
    step = ca.OnBatch(lambda clips, seeds: torch.rand(clips.shape))
    state, first = torch.get_rng_state(), step(BATCH, seed=1)
    assert_same(step(BATCH, seed=1), first)
    assert not torch.equal(step(BATCH, seed=2), first)
    assert torch.equal(torch.get_rng_state(), state)


def test_targets_follow_a_point_map():
    def cut(clips, seeds):
        parts = zip(clips, seeds, strict=True)
        return torch.stack([clip[..., seed % 5 : seed % 5 + 8] for clip, seed in parts])

    def came_from(grid, seed):
        grid[..., 0] = ((grid[..., 0] + 1) * 4 + seed % 5) / 8 - 1
        return grid

    batch = torch.arange(16, dtype=torch.uint8).expand(4, 2, 1, 12, 16)
    points = ca.Keypoints(torch.tensor([6.5, 3]).expand(4, 2, 1, 2))
    aug = ca.Compose([ca.OnBatch(cut, came_from), ca.RandomHorizontalFlip()])
    clips, mask, points = aug(batch, ca.Mask(batch[:, :, 0]), points, seed=0)
    assert_same(mask.data, clips[:, :, 0])
    assert clips[range(4), 0, 0, 3, points.data[:, 0, 0, 0].long()].tolist() == [6] * 4
    assert len(points.data[..., 0].unique()) > 1
    with pytest.raises(ValueError, match=r"OnBatch\(cut\) might move pixels.*point_map"):
        ca.OnBatch(cut)(batch, ca.Mask(batch[:, :, 0]))
    with pytest.raises(ValueError, match="targets cannot follow"):
        ca.OnBatch(cut, pixels_only=True)(batch, ca.Mask(batch[:, :, 0]))


@pytest.mark.parametrize("wrong", [lambda x: None, lambda x: x[0], lambda x: x[:3], torch.sum])
def test_a_result_that_is_no_batch_is_refused(wrong):
    with pytest.raises(ValueError, match=r"must return a tensor \(4, T, C, H, W\)"):
        ca.OnBatch(lambda clips, seeds: wrong(clips))(BATCH)


def test_functions_of_the_wrong_form_are_refused():
    with pytest.raises(TypeError, match=r"OnBatch: function must be a function of \(clips, seeds"):
        ca.OnBatch(lambda clips: clips)
    step = ca.OnBatch(lambda clips, seeds: clips, lambda grid, seed: grid[:5])
    with pytest.raises(ValueError, match=r"point_map's result must be .* \(12, 16, 2\)"):
        step(BATCH, ca.Mask(BATCH[:, :, 0]))
