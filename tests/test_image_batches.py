"""Batches of images, and cameras that draw for themselves."""

import pytest
import torch
from torchvision import tv_tensors

import clipaug as ca
from tests.support.clips import as_array, as_images, noise

IMAGES, SEEDS = noise(5, 3, 20, 24), [3, 1, 4, 1, 5]
STEPS = [ca.RandomResizedCrop(8), ca.ColorJitter(0.4, 0.4)]


def _one_by_one(steps, *values):
    return [ca.Compose(steps)(*given, seed=s) for *given, s in zip(*values, SEEDS, strict=True)]


def test_each_image_gets_the_draw_that_it_would_alone(runner):
    wanted = [runner(STEPS, image, seed=seed) for image, seed in zip(IMAGES, SEEDS, strict=True)]
    assert torch.equal(runner(STEPS, IMAGES, "BCHW", seeds=SEEDS), torch.stack(wanted))


def test_every_form_of_batch_keeps_its_form():
    wanted, aug = torch.stack(_one_by_one(STEPS, IMAGES)), ca.Compose(STEPS, layout="BCHW")
    assert torch.equal(aug(list(IMAGES), seeds=SEEDS), wanted)
    assert aug(as_images(IMAGES), seeds=SEEDS) == as_images(wanted)
    assert type(aug(tv_tensors.Image(IMAGES))) is tv_tensors.Image
    assert (
        ca.Compose(STEPS, layout="BHWC")(as_array(IMAGES), seeds=SEEDS) == as_array(wanted)
    ).all()
    assert ca.Compose([aug, ca.ToLayout("THWC")])(IMAGES).shape == (5, 8, 8, 3)
    assert aug([IMAGES[0], noise(3, 9, 30)]).shape == (2, 3, 8, 8)
    assert aug(IMAGES[0]).shape == (3, 8, 8)
    assert aug(IMAGES[None]).shape == (1, 5, 3, 8, 8)
    assert "5 of 3x8x8" in str(ca.explain(aug, IMAGES))


def test_targets_and_functions_see_images():
    masks, boxes = noise(5, 2, 20, 24), torch.tensor([2.0, 3, 15, 18]).expand(5, 5, 4)
    steps = [*STEPS, ca.Lambda(lambda image: image.flip(0), pixels_only=True), ca.RandomCrop(6)]
    batch = ca.Compose(steps, layout="BCHW")(IMAGES, ca.Mask(masks), ca.Boxes(boxes), seeds=SEEDS)
    wanted = ca.collate(_one_by_one(steps, IMAGES, map(ca.Mask, masks), map(ca.Boxes, boxes)))
    for ours, theirs in zip(batch, wanted, strict=True):
        torch.testing.assert_close(ours.data, theirs.data)


@pytest.mark.parametrize("split", ["auto", None])
def test_a_loader_of_images_gives_each_its_draw(split):
    aug = ca.Compose(STEPS, layout="BCHW")
    dataset = torch.utils.data.TensorDataset(IMAGES, torch.arange(5))
    ((images, labels),) = ca.ClipLoader(dataset, aug, batch_size=5, seed=2, split=split)
    assert torch.equal(images, aug(IMAGES, seeds=[(2, 0, at, 0) for at in range(5)]))
    assert labels.tolist() == [*range(5)]


def test_images_are_mixed_with_each_other():
    aug = ca.Compose([ca.MixUp(num_classes=5)], layout="BCHW")
    images, labels = aug(IMAGES / 255, torch.arange(5), seed=0)
    torch.testing.assert_close(images, torch.einsum("ij,jchw->ichw", labels, IMAGES / 255))


def test_cameras_share_their_crop_and_draw_their_own_colours():
    crop, keys = ca.RandomCrop(8), dict.fromkeys("abc", "clip")
    aug = ca.Compose([crop, ca.PerCamera(ca.ColorJitter(0.4))], keys=keys)
    plans = aug.sample(dict.fromkeys("abc", IMAGES), seed=1)
    assert len(set(plans.values())) == 3
    assert all(torch.equal(plan.matrix, plans["a"].matrix) for plan in plans.values())
    aug.keys = {"c": "clip", "b": "clip"}
    assert aug.sample(dict.fromkeys("cb", IMAGES), seed=1) == {key: plans[key] for key in "bc"}
    samples = [dict.fromkeys("bc", IMAGES)] * 2
    for split in ("auto", 1, None):
        (batch,) = ca.ClipLoader(samples, aug, batch_size=2, seed=0, num_workers=0, split=split)
        assert torch.equal(batch["c"][1], aug(samples[1], seed=(0, 0, 1, 0))["c"])


@pytest.mark.parametrize("split", ["auto", 0, None])
def test_in_a_loader_a_sample_with_four_axes_is_a_clip(split):
    clips, aug = torch.rand(2, 4, 3, 84, 84), ca.recipes.drq()
    (batch,) = ca.ClipLoader(list(clips), aug, batch_size=2, num_workers=0, split=split, seed=0)
    assert torch.equal(batch, aug(clips, seeds=[(0, 0, at, 0) for at in range(2)]))


def test_stacked_frames_with_channels_last_are_refused():
    with pytest.raises(ValueError, match="BHWC"):
        ca.recipes.drq()(torch.zeros(2, 84, 84, 9).numpy())


def test_lerobot_draws_for_each_image():
    images = torch.rand(3, 8, 8).expand(6, -1, -1, -1)
    assert len(ca.recipes.lerobot(layout="BCHW")(images, seed=0).unique(dim=0)) == 6
