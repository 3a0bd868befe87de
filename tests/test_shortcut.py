"""A call whose draw has come up before gives what the full way gives."""

import random

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.engine import call, shortcut
from clipaug.plan.spec import DTYPES
from tests.support.catalogue import EXAMPLES, clip_for
from tests.support.clips import noise, restrided


@pytest.fixture
def full_ways(monkeypatch):
    """The calls that took no shortcut."""
    taken, result = [], call._result
    monkeypatch.setattr(call, "_result", lambda *given: taken.append(1) or result(*given))
    return taken


def assert_as_full_way(transform, clip, seed):
    (wanted,) = transform((clip,), seed=seed)
    torch.testing.assert_close(transform(clip, seed=seed), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda t: type(t).__name__)
def test_every_transform(transform):
    if isinstance(transform, ca.Only | ca.RandomIoUCrop | ca.MixUp | ca.CutMix):
        with pytest.raises(ValueError, match=r"Only names|needs boxes|mixes the clips"):
            transform(clip_for(transform))
        return
    aug, clip = ca.Compose([transform, ca.ToImage()]), clip_for(transform)
    for seed in (0, 1, 2) * 3:
        assert_as_full_way(aug, clip := clip.flip(2), seed)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", [None, "THWC", "CTHW"])
def test_crops_anywhere_in_any_memory(dtype, layout, full_ways):
    steps = [ca.RandomCrop(7), ca.CenterTemporalCrop(3, 2), ca.Resize(5), ca.Pad(1)]
    aug, shape = ca.Compose(steps, layout=layout), (6, 12, 11, 9)
    for seed in range(30):
        clip = restrided(random.Random(seed % 3), noise(*shape, dtype=dtype, seed=seed))
        assert_as_full_way(aug, clip, seed)
    assert len(full_ways) <= 30 + 3 * 2


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_resized_crops_of_any_size_share_a_run(interpolation, full_ways):
    crop = ca.RandomResizedCrop(6, interpolation=interpolation)
    aug = ca.Compose([crop, ca.RandomHorizontalFlip(), ca.Pad(1), ca.ToTensor()])
    clip = noise(2, 3, 12, 14)
    sizes = [aug.sample(clip, seed=seed)._ops[0][2:] for seed in range(100)]
    assert len(set(sizes)) > 30
    assert (6, 6) in sizes  # which is not resized at all
    for seed in range(100):
        assert_as_full_way(aug, clip, seed)
    assert len(full_ways) <= 100 + 2 * 2 * 2


def test_arrays_in_any_memory(full_ways):
    aug = ca.Compose([ca.RandomResizedCrop(3, scale=(0.5, 1)), ca.ToTensor()])
    array = noise(2, 12, 14, 3, dtype=torch.uint16).numpy()
    unaligned = np.frombuffer(b"0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    read_in_place = [array, array[::-1, ::-1], array[:, :, ::-2, ::-1]]
    for seed in range(10):
        for clip in (*read_in_place, array.astype(">u2"), unaligned):
            assert_as_full_way(aug, clip, seed)
    assert len(full_ways) == 50 + 20 + 3 * 2
    assert all(type(ca.CenterCrop(4)(array)) is np.ndarray for _ in range(4))


def test_edits_in_place_take_effect():
    clip, crop, scale = noise(2, 3, 12, 14), ca.RandomResizedCrop(6), ca.Normalize([0], [1])
    aug = ca.Compose([crop, ca.ToTensor(), scale])
    for given in (clip, torch.stack([clip] * 3)):
        crop.size, scale.std, aug.transforms[3:] = (6, 6), [1], []
        before = [aug(given, seed=0) for _ in range(3)][-1]
        scale.std[0] = 0.5
        assert torch.equal(aug(given, seed=0), before * 2)
        aug.transforms.append(ca.RandomHorizontalFlip(1))
        assert torch.equal(aug(given, seed=0), before.flip(-1) * 2)
        crop.size = 4, 5
        assert aug(given, seed=0).shape[-2:] == (4, 5)


def test_ops_that_are_equal_as_tuples_are_told_apart(full_ways):
    clip = noise(2, 3, 8, 8)
    for step in [ca.RandomHorizontalFlip(1), ca.RandomPosterize(1, 1), ca.RandomSolarize(1, 1)] * 4:
        assert_as_full_way(step, clip, 0)
    assert len(full_ways) == 12 + 3 * 2


def test_the_generator_advances_alike_and_each_step_draws_once(full_ways):
    class Counted(ca.Transform):
        draws = 0

        def draw(self, rng, spec):
            self.draws += 1
            return rng.choice(
                [ca.RandomCrop(4), ca.RandomResizedCrop(4), [torch.clone, ca.Resize(4)]]
            )

    step, clip = Counted(), noise(2, 3, 8, 8)
    torch.manual_seed(0)
    wanted = [step((clip,))[0] for _ in range(30)]
    torch.manual_seed(0)
    assert all(torch.equal(step(clip), each) for each in wanted)
    assert step.draws == 60
    assert len(full_ways) < 60


def test_errors_warnings_gradients_and_overrides_are_not_passed_by(monkeypatch):
    clip, invert = noise(2, 3, 8, 8, dtype=torch.float32), ca.RandomSolarize(0.5, 1)
    for _ in range(3):
        invert(clip), ca.CenterCrop(4)(clip)
    with pytest.warns(UserWarning, match="past 1"):
        invert(clip * 255)
    with pytest.raises(ValueError, match=r"^RandomCrop: cannot take"):
        ca.RandomCrop(9)(clip)
    assert ca.CenterCrop(4)(clip.clone().requires_grad_()).requires_grad
    monkeypatch.setenv("CLIPAUG_BACKEND", "fastest")
    with pytest.raises(ValueError, match="CLIPAUG_BACKEND"):
        ca.CenterCrop(4)(clip)


def test_what_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(shortcut, "_MOST_KEPT", 10)
    for side in list(range(1, 40)) * 3:
        ca.Pad(side)(noise(1, 1, 2, side))
    assert max(map(len, (shortcut._shapes, shortcut._runs, shortcut._seen))) <= 11
