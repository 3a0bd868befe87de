"""kornia's augmentations as steps."""

import kornia.augmentation as K
import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import as_array, noise

STILL = noise(1, 3, 32, 32).expand(3, -1, -1, -1)


@pytest.mark.parametrize(
    "step",
    [
        K.RandomClahe((1.0, 40.0), (2, 2), p=1),
        K.RandomMotionBlur(5, 90.0, 0.5, p=1),
        K.RandomRain((5, 20), (2, 8), (-3, 3), p=1),
        K.RandomSnow((0.2, 0.8), (1.5, 3.0), p=1),
        K.RandomPlanckianJitter(p=1),
        K.RandomPlasmaShadow(p=1),
        K.RandomSaltAndPepperNoise(p=1),
    ],
    ids=lambda each: type(each).__name__,
)
def test_one_seeded_draw_for_each_clip(step):
    pipeline, state = ca.Compose([step, ca.RandomHorizontalFlip(0)]), torch.get_rng_state()
    result = pipeline([STILL] * 4, seed=1)
    assert torch.equal(torch.get_rng_state(), state)
    assert (result.shape, result.dtype) == ((4, *STILL.shape), torch.uint8)
    assert (result == result[:, :1]).all()
    assert not (result == result[0]).all()
    assert np.array_equal(pipeline(as_array(STILL), seed=(1, 2)), as_array(result[2]))


def test_its_probability_is_drawn_for_each_clip():
    result = ca.Compose([K.RandomInvert(p=0.5)])([STILL] * 12, seed=0)
    inverted = [torch.equal(clip, 255 - STILL) for clip in result]
    assert [not torch.equal(clip, STILL) for clip in result] == inverted
    assert 0 < sum(inverted) < 12


def test_scopes():
    blur = K.RandomMotionBlur(5, 90.0, 0.5, p=1)
    frames, clips = ca.PerFrame(blur)(STILL, seed=0), ca.PerBatch(blur)([STILL] * 3)
    assert not (frames == frames[0]).all()
    assert (clips == clips[0]).all()


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (K.RandomMixUpV2(p=1.0), "RandomMixUpV2 mixes.*ca.MixUp"),
        (K.RandomCutMixV2(use_correct_lambda=True), "RandomCutMixV2 mixes"),
        (K.RandomMosaic(), "RandomMosaic mixes"),
        (K.RandomTransplantation(), "RandomTransplantation mixes"),
        (K.AugmentationSequential(K.ImageSequential(K.RandomMixUpV2())), "RandomMixUpV2 mixes"),
        (torch.nn.Sequential(K.RandomMixUpV2()), "RandomMixUpV2 mixes"),
        (v2.Compose([K.RandomMixUpV2()]), "RandomMixUpV2 mixes"),
        (K.RandomDepthicalFlip3D(), "channels for depth"),
        (K.RandomRotation3D(30.0), "channels for depth"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_steps_that_need_more_than_a_frame_are_refused(step, words):
    with pytest.raises(TypeError, match=f"^Compose: .*{words}"):
        ca.Compose([step])
    with pytest.raises(TypeError, match=f"^Lambda: .*{words}"):
        ca.Lambda(step)


def test_their_relatives_that_need_only_a_frame_run():
    assert torch.equal(ca.Compose([K.RandomHorizontalFlip3D(p=1)])(STILL), STILL.flip(-1))
    shuffled = ca.Compose([K.RandomJigsaw((2, 2), p=1)])(STILL, seed=0)
    assert not torch.equal(shuffled, STILL)
    assert torch.equal(shuffled.flatten().sort().values, STILL.flatten().sort().values)
