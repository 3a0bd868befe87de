"""A call that hands back the geometry that it drew."""

import pytest
import torch

import clipaug as ca
from tests.support.clips import noise

CLIPS = noise(4, 6, 3, 20, 24)
MOVES = [ca.RandomTemporalCrop(3), ca.RandomCrop(12), ca.RandomHorizontalFlip()]
PIPELINES = {
    "plain": [*MOVES, ca.ToTensor()],
    "drawn after the split": [*MOVES, ca.PerBatch(ca.RandomCrop(9)), ca.RandomVerticalFlip()],
    "views": [ca.Views(ca.Compose(MOVES), 2), ca.PerBatch(ca.RandomCrop(9))],
    "a function": [ca.RandomCrop(15), ca.Lambda(torch.clone, pixels_only=True), *MOVES],
}


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize(("split", "workers"), [(None, 0), ("auto", 0), ("auto", 1)])
def test_a_loaders_plans_give_its_clips_again(name, split, workers):
    aug = ca.Compose(PIPELINES[name], with_plan=True)
    dataset = [{"video": clip, "label": at} for at, clip in enumerate(CLIPS)]
    ((batch, plans),) = ca.ClipLoader(dataset, aug, batch_size=4, num_workers=workers, split=split)
    source = CLIPS / 255 if name == "plain" else CLIPS
    torch.testing.assert_close(ca.apply(plans, source), batch["video"])
    assert batch["label"].tolist() == [0, 1, 2, 3]


def test_it_is_the_geometry_of_what_sample_draws():
    aug = ca.Compose([ca.Compose([*MOVES, ca.RandomRotation(30), ca.JPEG(9)], with_plan=True)])
    (_, plan), wanted = aug(CLIPS[0], seed=4), aug.sample(CLIPS[0], seed=4)
    assert plan.frames == wanted.frames
    assert torch.equal(plan.matrix, wanted.matrix)
    assert "Jpeg" not in repr(plan)


def test_several_clips_give_a_dict_also_through_a_split():
    steps = [ca.Only("a", MOVES), ca.PerBatch(ca.RandomCrop(9))]
    aug = ca.Compose(steps, keys={"a": "clip", "b": "clip"}, with_plan=True)
    dataset = [{"a": clip, "b": clip} for clip in CLIPS]
    ((batch, plans),) = ca.ClipLoader(dataset, aug, batch_size=4, num_workers=0)
    assert all(torch.equal(ca.apply(plans[key], CLIPS, keys={}), batch[key]) for key in "ab")


def test_a_function_that_may_move_pixels_is_refused():
    with pytest.raises(ValueError, match="might move pixels, and the plan would not follow"):
        ca.Compose([torch.clone], with_plan=True)(CLIPS)
