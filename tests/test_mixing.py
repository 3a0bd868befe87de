"""MixUp and CutMix."""

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.clips import as_array, noise

LABELS = torch.arange(4)
# Clip i is white in channel i, so the mean of a mixed clip is its soft label.
BATCH = torch.eye(4).view(4, 1, 4, 1, 1).repeat(1, 2, 1, 12, 10)
MIXUP, CUTMIX = ca.MixUp(num_classes=4), ca.CutMix(num_classes=4)
CHOICE = ca.RandomChoice([MIXUP, CUTMIX])


@pytest.mark.parametrize(
    "steps",
    [
        [MIXUP],
        [CUTMIX],
        [CHOICE],
        [ca.RandomCrop(8), CUTMIX, ca.RandomHorizontalFlip()],
        [ca.RandomApply([ca.Compose([CHOICE])])],
        [ca.RandomOrder([ca.RandomVerticalFlip(), MIXUP])],
        [CUTMIX, MIXUP],
        [abs, CUTMIX, abs, ca.RandomTimeReversal()],
        [CUTMIX, abs, MIXUP, abs],
        [MIXUP, ca.PerFrame(ca.RandomHorizontalFlip())],
    ],
)
def test_labels_are_mixed_as_the_pixels_are(steps):
    weights = set()
    for seed in range(6):
        clips, labels = ca.Compose(steps)(BATCH, LABELS, seed=seed)
        if labels is not LABELS:
            torch.testing.assert_close(labels, clips.mean((1, 3, 4)))
            weights.add(labels[0, 0].item())
    assert len(weights) > 1


@pytest.mark.parametrize(("partner", "indices"), [("roll", [3, 0, 1, 2]), ("flip", [3, 2, 1, 0])])
def test_partner_and_smoothing(partner, indices):
    mixup = ca.MixUp(num_classes=4, partner=partner, label_smoothing=0.2)
    batch = noise(4, 2, 3, 6, 6)
    clips, labels = mixup(batch, LABELS, seed=0)
    weight, smooth = (labels[0, 0] - 0.05) / 0.8, torch.eye(4) * 0.8 + 0.05
    torch.testing.assert_close(labels, weight * smooth + (1 - weight) * smooth[indices])
    assert (clips - (weight * batch + (1 - weight) * batch[indices])).abs().max() <= 0.501


def test_a_choice_of_mixing_is_the_batchs_but_its_other_steps_are_each_clips():
    pipeline = ca.RandomApply([ca.RandomCrop(4), CHOICE], p=1)
    weights = set()
    for seed in range(8):
        crops, mixes = zip(*(plan._ops for plan in pipeline.sample(BATCH, seed=seed)), strict=True)
        assert len(set(mixes)) == 1 < len(set(crops))
        weights.add(mixes[0].weight == 0)
    assert weights == {True, False}


def test_kinds_of_sample():
    clips, labels = CUTMIX(BATCH, LABELS, seed=1)
    wanted = {"video": clips, "label": labels}
    samples = [{"video": clip, "label": index} for index, clip in enumerate(BATCH)]
    for given in ({"video": BATCH, "label": LABELS}, samples):
        torch.testing.assert_close(CUTMIX(given, seed=1), wanted)
    pairs = [tuple(sample.values()) for sample in samples]
    for given in ([BATCH, LABELS], (BATCH, torch.eye(4)), (list(BATCH), LABELS), pairs):
        torch.testing.assert_close(list(CUTMIX(given, seed=1)), [clips, labels])
    arrays = CUTMIX(as_array(BATCH), LABELS.numpy(), seed=1)
    assert np.array_equal(arrays[0], as_array(clips))
    assert np.array_equal(arrays[1], labels.numpy())


def test_labels_getter():
    by_key = ca.CutMix(num_classes=4, labels_getter=lambda sample: sample["y"])
    clips, labels = CUTMIX(BATCH, LABELS, seed=1)
    assert torch.equal(by_key({"x": BATCH, "y": LABELS}, seed=1)["y"], labels)
    assert torch.equal(ca.CutMix(labels_getter=None)(BATCH, seed=1), clips)


def test_replay():
    pipeline = ca.Compose([ca.RandomCrop(8), CHOICE, ca.RandomCrop(6)])
    replayed = ca.apply(pipeline.sample(BATCH, seed=1), (BATCH, LABELS))
    torch.testing.assert_close(replayed, pipeline(BATCH, LABELS, seed=1), rtol=0, atol=0)


@pytest.mark.parametrize("later", [ca.Identity(), abs])
@pytest.mark.parametrize("mixes_first", [True, False])
def test_views_are_mixed_alike(mixes_first, later):
    steps = [MIXUP, ca.SlowFastPathways(2)]
    pipeline = ca.Compose([*steps[:: 1 if mixes_first else -1], later])
    if later is abs and not mixes_first:
        with pytest.raises(ValueError, match="Mix before"):
            pipeline(BATCH, LABELS, seed=0)
        return
    views, labels = pipeline(BATCH, LABELS, seed=0)
    for view in views:
        torch.testing.assert_close(labels, view.mean((1, 3, 4)))


@pytest.mark.parametrize(
    ("transform", "sample", "words"),
    [
        (MIXUP, (BATCH[0], 1), "MixUp mixes the clips of a batch.*after collation"),
        (ca.RandomApply([CUTMIX], p=0), BATCH[0], "CutMix mixes"),
        (MIXUP, BATCH, "no labels.*labels_getter"),
        (ca.MixUp(), (BATCH, LABELS), "num_classes"),
        (MIXUP, (BATCH, LABELS + 1), "1 to 4.*0 to 3"),
        (MIXUP, (BATCH, LABELS[1:]), r"\(4,\).*\(3,\)"),
        (MIXUP, (BATCH, torch.ones(4, 5)), "num_classes is 4.*5"),
        (MIXUP, ([BATCH[0], BATCH[1, ..., 1:]], LABELS[:2]), "cannot be stacked"),
        (ca.Views(MIXUP, n=2), (BATCH, LABELS), "views.*labels"),
    ],
)
def test_refusals(transform, sample, words):
    with pytest.raises(ValueError, match=words):
        transform(sample, seed=0)


@pytest.mark.parametrize("kind", [ca.MixUp, ca.CutMix])
@pytest.mark.parametrize(
    "labels",
    [
        torch.tensor([[4, 30], [3, 7]]),  # (verb, noun)
        np.array([[4, 30], [3, 7]], np.uint16),
        torch.tensor([[3], [7]]),
        torch.tensor([[0, 1, -1], [1, -1, -1]]),  # padded lists of classes
    ],
)
def test_rows_of_class_numbers_are_refused(kind, labels):
    for classes in (None, labels.shape[1]):
        with pytest.raises(ValueError, match=r"must be 0 or 1.*one-hot"):
            kind(num_classes=classes)(BATCH[:2], labels, seed=0)


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool])
def test_multi_hot_integers_are_mixed(dtype):
    hot = torch.eye(4) + torch.eye(4).flip(0)
    assert torch.equal(MIXUP(BATCH, hot.to(dtype), seed=0)[1], MIXUP(BATCH, hot, seed=0)[1])
