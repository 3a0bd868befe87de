"""A pipeline in two halves gives what it gives whole."""

import pickle
import random

import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import clipaug as ca
from tests.support.catalogue import EXAMPLES, clip_for, sample_for
from tests.support.clips import MEAN, STD, as_array, as_images, noise
from tests.support.scenes import random_geometry

FINISH = [ca.ToDtype(torch.float32, scale=True), ca.Normalize(MEAN, STD)]
AUG = ca.Compose([ca.RandomResizedCrop(24, (0.2, 1)), ca.RandomHorizontalFlip(), *FINISH])
CLIPS = [noise(4, 3, 20 + 9 * n, 50 - 7 * n, seed=n) for n in range(4)]
SEEDS = [(3, n) for n in range(4)]


def in_halves(aug, samples, at="auto", collate=ca.collate):
    in_worker, on_device = pickle.loads(pickle.dumps(aug.split(at)))
    started = [in_worker(own, seed=seed) for own, seed in zip(samples, SEEDS, strict=True)]
    return on_device(pickle.loads(pickle.dumps(collate(started))))


def assert_same(ours, wanted):
    torch.testing.assert_close(ours, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda t: type(t).__name__)
def test_every_transform(transform):
    clip = clip_for(transform)
    samples = [
        sample_for(transform, own) for own in (clip, clip.flip(0), clip.flip(1), clip.flip(2))
    ]
    last = (
        ca.Resize((20, 20))
        if not isinstance(transform, ca.TubeMask | ca.BlockMask | ca.ToPatches)
        else ca.Identity()
    )
    aug = ca.Compose([transform, last, ca.ToImage()])
    assert_same(in_halves(aug, samples)[:2], aug(samples, seeds=SEEDS)[:2])


@pytest.mark.parametrize("seed", range(20))
def test_random_chains_with_targets(seed):
    steps = [*random_geometry(random.Random(seed)), ca.RandomTemporalCrop(2), ca.ColorJitter(0.3)]
    steps += [ca.PerBatch(ca.RandomVerticalFlip()), ca.RandomHorizontalFlip(), ca.PadBatch(8)]
    samples = [(c, ca.Mask(c[:, 0]), ca.Boxes([[[2, 2, 15, 15]]] * 4)) for c in CLIPS]
    aug = ca.Compose(steps)
    ours, wanted = in_halves(aug, samples), aug(samples, seeds=SEEDS)
    assert_same((ours[0], ours[1].data), (wanted[0], wanted[1].data))
    torch.testing.assert_close(ours[2].data, wanted[2].data)


@pytest.mark.parametrize("at", ["auto", 0, 1, 3, 4])
@pytest.mark.parametrize("kind", [torch.clone, as_array, as_images])
def test_any_place_and_any_kind(at, kind):
    clips = list(map(kind, CLIPS))
    assert_same(in_halves(AUG, clips, at, default_collate), AUG(clips, seeds=SEEDS))


@pytest.mark.parametrize(
    "steps",
    [
        [
            AUG,
            ca.RandomChoice([ca.MixUp(num_classes=4), ca.CutMix(num_classes=4)]),
            ca.RandomErasing(1),
        ],
        [ca.Views(AUG, n=2), ca.ToLayout("CTHW"), ca.MixUp(num_classes=4)],
        [ca.Views([AUG, ca.Compose([ca.Resize((9, 9)), torch.clone])]), ca.RandomVerticalFlip()],
        [ca.RandomCrop(20), torch.clone, AUG, ca.TubeMask(0.5, 8), ca.PerBatch(ca.RandomInvert(0))],
        [ca.PerBatch(ca.Resize((30, 30))), torch.clone, AUG],
    ],
)
def test_views_callables_and_steps_for_the_batch(steps):
    aug, samples = ca.Compose(steps), [{"video": clip, "label": n} for n, clip in enumerate(CLIPS)]
    assert_same(in_halves(aug, samples), aug(samples, seeds=SEEDS))


def test_the_fewest_bytes_cross():
    def crossing(aug, clip, at="auto"):
        return len(aug.split(at)[0](clip, seed=0).data)

    large, small = noise(2, 3, 90, 160), noise(2, 3, 10, 10)
    assert crossing(AUG, large) == 2 * 3 * 24 * 24
    assert crossing(AUG, small) < small.numel()
    assert crossing(AUG, large, 0) == large.numel()
    assert crossing(AUG, large, 4) == 4 * 2 * 3 * 24 * 24
    assert crossing(ca.Compose([ca.Resize(20), ca.JPEG(50)]), small) == 2 * 3 * 20 * 20


class Started(torch.utils.data.Dataset):
    def __len__(self):
        return len(CLIPS)

    def __getitem__(self, index):
        return AUG.split()[0](CLIPS[index], index, seed=SEEDS[index])


def test_through_a_data_loader():
    ((clips, labels),) = DataLoader(Started(), 4, num_workers=1, collate_fn=ca.collate)
    assert clips.to("meta").data.is_meta
    assert_same(AUG.split()[1](clips, labels), (AUG(CLIPS, seeds=SEEDS), torch.arange(4)))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: AUG.split(5), "from 0 to 4"),
        (lambda: AUG.split("end"), "auto"),
        (lambda: ca.Compose([AUG, ca.MixUp()]).split(2), "MixUp needs the whole batch.*at=1"),
        (lambda: AUG.split()[0](CLIPS), "one sample at a time"),
        (lambda: AUG.split()[0](CLIPS[0][0]), "got an image"),
        (lambda: AUG.split()[1](CLIPS[0]), "holds none of that"),
        (lambda: AUG(AUG.split()[0](CLIPS[0])), "goes to its second half"),
        (lambda: in_halves(ca.RandomVerticalFlip(), CLIPS), "cannot be stacked.*PadBatch"),
    ],
)
def test_mistakes(mistake, words):
    with pytest.raises((ValueError, TypeError), match=words):
        mistake()


@pytest.mark.parametrize(
    "other",
    [
        ca.Compose([ca.CenterCrop(24), *FINISH]).split(),
        ca.Compose([*AUG.transforms[:3], ca.Normalize(STD, MEAN)]).split(),
        AUG.split(1),
    ],
    ids=["other steps", "other arguments", "other place"],
)
def test_halves_of_two_splits_are_refused(other):
    in_worker, on_device = AUG.split()
    for batch in ([other[0](CLIPS[0])], [in_worker(CLIPS[0]), other[0](CLIPS[0])]):
        with pytest.raises(ValueError, match="another pipeline, or of a split at another place"):
            on_device(ca.collate(batch))


def test_the_same_pipeline_may_be_built_twice():
    def halves():
        return ca.Compose([lambda clip: clip, ca.RandomResizedCrop(24), *FINISH]).split()

    assert halves()[1](ca.collate([halves()[0](CLIPS[0])])).shape == (1, 4, 3, 24, 24)


def test_a_last_function_need_not_give_a_clip():
    aug = ca.Compose([AUG, torch.mean])
    assert_same(in_halves(aug, CLIPS), aug(CLIPS, seeds=SEEDS))


def test_halves_follow_steps_that_are_added_later():
    aug = ca.Compose([ca.RandomResizedCrop(16)])
    in_worker, on_device = aug.split()
    for step in (lambda clip: 255 - clip, ca.PerBatch(ca.RandomCrop(8))):
        aug.transforms.append(step)
        batch = ca.collate([in_worker(c, seed=s) for c, s in zip(CLIPS, SEEDS, strict=True)])
        assert_same(on_device(batch), aug(CLIPS, seeds=SEEDS))
